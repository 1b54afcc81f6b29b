"""Making what users write fit to log and send: valid text, with no secret in it."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from notebook_chat.agent.settings import Settings
from notebook_chat.agent.tools import Tool
from notebook_chat.conversation.messages import Message, ToolSpec
from notebook_chat.conversation.turns import Version
from notebook_chat.errors import ChatError
from notebook_chat.providers.registry import Providers
from notebook_chat.text.plain import clean, text_digest
from notebook_chat.text.secret_names import is_words
from notebook_chat.text.secrets import Secrets, is_distinctive, labels_in, mask, unlabelled

if TYPE_CHECKING:
    from notebook_chat.values.secret_namespace import NamespaceSearch


class SecretFinder:
    """Finds the secrets that a kernel or script holds, and keeps all that it has found."""

    def __init__(self, settings: Settings, providers: Providers) -> None:
        self._settings, self._providers = settings, providers
        self.found = Secrets()
        self._environment: dict[str, str] = {}
        self._namespace: NamespaceSearch | None = None
        self._cells_read = 0

    def search(self, variables: Mapping[str, object]) -> Secrets:
        from notebook_chat.values.secret_namespace import NamespaceSearch
        from notebook_chat.values.secret_search import search_value

        secrets, before = self.found, self._environment
        secrets.unmasked = {name.lower() for name in self._settings.unmasked}
        self._environment = dict(os.environ)
        for name, value in sorted(self._environment.items() - before.items()):
            search_value(name, value, secrets)
        self._namespace = self._namespace or NamespaceSearch(secrets)
        self._namespace.search(variables, self._new_code(variables))
        for key in filter(is_distinctive, set(self._providers.keys()) - secrets.always):
            secrets.add(key, "provider key")
            secrets.always.add(key)
        return secrets

    def _new_code(self, variables: Mapping[str, object]) -> str:
        """The cells that have run since the last search, and the one that is running."""
        cells = variables.get("_ih")  # a notebook's input history
        if type(cells) is not list:
            return ""
        new, self._cells_read = cells[max(self._cells_read - 1, 0) :], len(cells)
        # A chat cell's prompt changes no variable.
        return "\n".join(c for c in new if type(c) is str and "run_cell_magic('chat'" not in c[:40])


def masked(message: Message, secrets: Secrets) -> Message:
    texts = [message.text, *(text for a in message.attachments for text in (a.text, a.origin))]
    known = secrets.count
    texts = [mask(clean(text), secrets)[0] for text in texts]
    if secrets.count > known and texts[1:]:  # a later text may show what an earlier one holds
        texts = [mask(text, secrets)[0] for text in texts]
    if secrets.sent:
        texts = [secrets.sent.get(unlabelled(text), text) for text in texts]
    attachments = tuple(
        replace(each, text=text, origin=origin)
        for each, text, origin in zip(message.attachments, texts[1::2], texts[2::2], strict=True)
    )
    found = (label for text in (texts[0], *texts[1::2]) for label in labels_in(text))
    labels = tuple(dict.fromkeys((*message.masked, *found)))
    return replace(message, text=texts[0], attachments=attachments, masked=labels)


def with_earlier(secrets: Secrets, version: Version | None, prompt: str) -> Secrets:
    """The secrets as they apply to a prompt that was asked before, perhaps in another kernel.

    What was masked then is masked now. If the prompt is unchanged, its markers also keep their
    labels, and a plain word that it sent stays a word, so that the cell can replay.
    """
    opening = [event.message for event in version.opening] if version else []
    message = next((each for each in opening if each.source == "prompt"), None)
    if version is None or message is None:
        return secrets
    edited = version.prompt != text_digest(prompt)
    sent = [] if edited else [message.text, *(each.text for each in message.attachments)]
    in_the_clear = {value for text in sent for _, _, value in secrets.values_in(unlabelled(text))}
    words = {v for v in in_the_clear - secrets.always if is_words(v) or v.isdecimal()}
    view = secrets.amended({}, words)
    if message.masked and unlabelled(mask(clean(prompt), view)[0]) != unlabelled(message.text):
        from notebook_chat.text.earlier_secrets import masked_earlier

        view = secrets.amended(masked_earlier(message.text, prompt, edited=edited), words)
    view.sent = {unlabelled(text): text for text in sent if message.masked}
    return view


def masked_tools(tools: Iterable[Tool], secrets: Secrets) -> tuple[ToolSpec, ...]:
    def safe(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: safe(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(safe, value))
        return mask(clean(value), secrets)[0] if isinstance(value, str) else value

    specs = (tool.spec for tool in tools)
    return tuple(ToolSpec(s.name, safe(s.description), safe(s.parameters)) for s in specs)


def mask_error(error: ChatError, secrets: Secrets, last_line: str = "") -> None:
    error.args = (mask(clean(f"{error}\n{last_line}".rstrip()), secrets)[0],)
