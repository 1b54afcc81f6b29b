"""Finding the secrets of a kernel or script, and masking them in what was logged before."""

import os
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING

from msgspec.structs import replace

from notebook_chat.agent.host import Host
from notebook_chat.agent.settings import Settings
from notebook_chat.client.registry import Providers
from notebook_chat.conversation.events import HistorySummary, MessageEvent
from notebook_chat.conversation.history import History
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.messages import Message
from notebook_chat.text.secrets import (
    Secrets,
    is_distinctive,
    mask_known,
)

if TYPE_CHECKING:
    from notebook_chat.values.secret_search import NamespaceSearch

_SEQ = attrgetter("seq")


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
            each if clean.issuperset(map(_SEQ, each)) else list(map(checked, each))
            for each in history.passages
        ]
        return replace(history, passages=passages, system=mask_known(history.system, secrets))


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
