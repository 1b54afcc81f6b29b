"""Making what users write fit to log and send: valid text, with no secret in it."""

import os
from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from notebook_chat.agent.host import Host
from notebook_chat.agent.settings import Settings
from notebook_chat.client.registry import Providers
from notebook_chat.conversation.events import HistorySummary, MessageEvent
from notebook_chat.conversation.history import History
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.messages import Message, ToolSpec
from notebook_chat.conversation.turns import Version
from notebook_chat.errors import ChatError
from notebook_chat.text.plain import clean, text_digest
from notebook_chat.text.secrets import (
    Secrets,
    is_distinctive,
    labels_in,
    mask,
    mask_known,
    masked_earlier,
    unlabelled,
)
from notebook_chat.text.secrets.names import is_words
from notebook_chat.tools.tool import Tool

if TYPE_CHECKING:
    from notebook_chat.values.secret_search import NamespaceSearch


class SecretFinder:
    """Finds the secrets that a kernel or script holds, and keeps all that it has found."""

    def __init__(self, settings: Settings, providers: Providers, host: Host) -> None:
        self._settings, self._providers, self._host = settings, providers, host
        self.found = Secrets()
        self._environment: dict[str, str] = {}
        self._namespace: NamespaceSearch | None = None
        self._basis: object = None
        self._clean: set[int] = set()  # logged messages that hold none of those found, by `seq`

    def search(self) -> Secrets:
        """Looks through the environment and the variables, and gives all that is known."""
        from notebook_chat.values.secret_search import NamespaceSearch, search_value

        secrets, before = self.found, self._environment
        secrets.unmasked = {name.lower() for name in self._settings.unmasked}
        self._environment = dict(os.environ)
        for name, value in sorted(self._environment.items() - before.items()):
            search_value(name, value, secrets)
        self._namespace = self._namespace or NamespaceSearch(secrets)
        self._namespace.search(self._host.variables(), self._host.take_new_code())
        for key in filter(is_distinctive, set(self._providers.keys()) - secrets.always):
            secrets.add(key, "provider key")
            secrets.always.add(key)
        return secrets

    def remasked(self, log: Log, history: History) -> History:
        """The history with the secrets masked that were found after its turns were logged."""
        secrets = self.found
        if not secrets.count:
            return history
        if self._basis != (basis := (log.contents, secrets.count, secrets.unmasked)):
            self._basis, self._clean = basis, set()

        def checked(event: MessageEvent) -> MessageEvent:
            message = remasked(event.message, secrets)
            if message is event.message and event.seq:
                self._clean.add(event.seq)
            return log.contents.versions[event.version].event_as(event, message)

        clean = self._clean
        passages = [
            [e if e.seq in clean else checked(e) for e in each] for each in history.passages
        ]
        return replace(history, passages=passages, system=mask_known(history.system, secrets))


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


def remasked(message: Message, secrets: Secrets) -> Message:
    """The message itself, unless it holds a known secret."""
    texts = chain(
        (message.text, message.reasoning),
        (each.text for each in message.attachments),
        (call.arguments for call in message.calls),
    )
    if all(mask_known(text, secrets) == text for text in texts):
        return message
    return replace(
        message,
        text=mask_known(message.text, secrets),
        attachments=tuple(
            replace(a, text=mask_known(a.text, secrets)) for a in message.attachments
        ),
        calls=tuple(replace(c, arguments=mask_known(c.arguments, secrets)) for c in message.calls),
        reasoning="",
        state=None,  # a signature does not hold for another text
    )


def remasked_summary(log: Log, summary: HistorySummary, secrets: Secrets) -> HistorySummary:
    text = mask_known(summary.text, secrets)
    if text == summary.text:
        return summary
    same = (e for e in log.contents.summaries if (e.text, e.covers) == (text, summary.covers))
    return next(same, None) or log.append(replace(summary, text=text))
