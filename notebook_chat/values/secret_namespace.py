"""Searching a namespace for secrets again and again, at a small cost each time."""

import re
from collections.abc import Mapping

from notebook_chat.text.secret_names import name_rank
from notebook_chat.text.secrets import Secrets
from notebook_chat.values.secret_search import MOST_ITEMS, search_value

_CHANGED_ITEMS = 240_000  # shared among the variables that may have changed
_LEAST_ITEMS = 200
_ROUTINE_ITEMS = 1500  # of the others, which take turns
_LONGEST_CODE = 20_000


class NamespaceSearch:
    """Reads in full what is new or was named by code that ran, and a little of the rest.

    A change inside a value shows only when the value is read, and the code that makes such a
    change nearly always names the variable.
    """

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._ids: dict[str, int] = {}  # not the values, which must be free to go
        self._waiting: list[str] = []

    def search(self, variables: Mapping[str, object], code: str) -> None:
        """`code` is what has run since the last search."""
        values = {name: value for name, value in list(variables.items()) if type(name) is str}
        before, self._ids = self._ids, dict(zip(values, map(id, values.values()), strict=True))
        changed = {name for name, address in self._ids.items() if before.get(name) != address}
        changed.update(values.keys() & re.findall(r"\w+", code[-_LONGEST_CODE:]))
        share = min(max(_CHANGED_ITEMS // max(len(changed), 1), _LEAST_ITEMS), MOST_ITEMS)
        # The first name under which a value is found is its label, so the order is fixed.
        for name in sorted(changed, key=lambda name: (not name_rank(name), name[:1] == "_", name)):
            search_value(name, values[name], self._secrets, share)
        left, unread = _ROUTINE_ITEMS, len(values)
        while left > 0 and unread:
            self._waiting = self._waiting or list(values)
            name, unread = self._waiting.pop(), unread - 1
            if name in values and name not in changed:
                left -= 4 + search_value(name, values[name], self._secrets, _ROUTINE_ITEMS // 3)
