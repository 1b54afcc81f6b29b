"""Which call a fragment of a Chat Completions stream belongs to.

Its `index` should say. But servers give all calls one index, or none, or each fragment a new one,
and they leave out or repeat ids and names.
"""

from notebook_chat.client.protocols.decoding import Draft, StreamDecoder
from notebook_chat.client.protocols.encoding import as_object
from notebook_chat.client.request import Json


class CallFragments:
    def __init__(self, decoder: StreamDecoder) -> None:
        self._decoder = decoder
        self._keys: dict[Draft, int] = {}
        self._by_index: dict[int | None, Draft] = {}
        self._by_id: dict[str | None, Draft] = {}
        self._latest: Draft | None = None
        self._announced = ""  # the last name, until arguments follow it

    def add(self, fragment: Json) -> Draft:
        index, id = fragment.get("index"), fragment.get("id") or None
        function = fragment.get("function") or {}
        name, arguments = function.get("name") or "", function.get("arguments")
        call = self._continued(index, id, name, arguments)
        key = self._keys[call] if call else len(self._decoder.drafts)
        if call is None and not id:
            name = name or self._announced
        added = self._decoder.add_call(key, id, name, arguments)
        if call is None:
            self._keys[added] = key
            self._latest = self._by_index[index] = added
        if added.id:
            self._by_id[added.id] = added
        self._announced = "" if arguments else name or self._announced
        return added

    def _continued(
        self, index: int | None, id: str | None, name: str, arguments: object
    ) -> Draft | None:
        """The call that this fragment adds to, or None if it begins one."""
        call = at_index = self._by_index.get(index)
        if id and not (call and call.id == id):
            call = self._by_id.get(id, call)
            if call and not at_index and name and not (arguments or call.pieces):
                return None  # two calls are announced with one id
        is_sequel = not name and (arguments or not id)
        if is_sequel and (not call or (call is not self._latest and _is_whole(call))):
            call = self._latest
        if not call or (name and call.name and (name != call.name or (id and id != call.id))):
            return None
        opens = isinstance(arguments, dict) or str(arguments).lstrip().startswith("{")
        # One id at one index is one call, which must not run twice if a server repeats it.
        may_be_next = (name or self._announced) and not (call.id and call is at_index)
        return None if opens and may_be_next and _is_whole(call) else call


def _is_whole(call: Draft) -> bool:
    return as_object("".join(call.pieces)) is not None
