"""Masking in a request the secrets that were found only after its turns had been logged."""

from itertools import chain

from msgspec.structs import replace

from notebook_chat.conversation.events import HistorySummary, MessageEvent
from notebook_chat.conversation.history import History
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.messages import Message
from notebook_chat.text.secrets import Secrets, mask_known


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
    same = (e for e in log.record.summaries if (e.text, e.covers) == (text, summary.covers))
    return next(same, None) or log.append(replace(summary, text=text))


class Remasker:
    """Reads each logged message once, and again whenever more secrets are known."""

    def __init__(self) -> None:
        self._basis: object = None
        self._clean: set[int] = set()  # events, by `seq`

    def history(self, log: Log, history: History, secrets: Secrets) -> History:
        if not secrets.count:
            return history
        if self._basis != (basis := (log.record, secrets.count, secrets.unmasked)):
            self._basis, self._clean = basis, set()

        def checked(event: MessageEvent) -> MessageEvent:
            message = remasked(event.message, secrets)
            if message is event.message and event.seq:
                self._clean.add(event.seq)
            return log.record.versions[event.version].event_as(event, message)

        clean = self._clean
        passages = [
            [e if e.seq in clean else checked(e) for e in each] for each in history.passages
        ]
        return replace(history, passages=passages, system=mask_known(history.system, secrets))
