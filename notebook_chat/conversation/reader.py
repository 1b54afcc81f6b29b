"""From the bytes of a log to its record."""

import codecs
from pathlib import Path

import msgspec

from notebook_chat.conversation.events import FORMAT, AnyEvent, SessionStart, SessionUpgrade
from notebook_chat.conversation.record import Record
from notebook_chat.errors import ChatError

decode_event = msgspec.json.Decoder(AnyEvent).decode
DAMAGE = (ValueError, LookupError, RecursionError)

_OPENING = b'{"type":"session/start"'


class _FirstLine(msgspec.Struct):
    """What line 1 holds in every format."""

    type: str
    format: int


def read_record(data: bytes, path: Path) -> tuple[Record, int]:
    """The record, and how many bytes it came from: a torn last line is left out."""
    lines = data.removeprefix(codecs.BOM_UTF8).split(b"\n")
    record = Record()
    if len(lines) == 1 and _OPENING.startswith(lines[0][: len(_OPENING)]) and _torn(lines[0]):
        return record, 0
    _check_format(lines[0], path)
    whole = len(data) - len(lines.pop()) if _torn(lines[-1]) else len(data)
    for number, line in enumerate(lines, 1):
        try:
            if line and not line.isspace():
                event = decode_event(line)
                if event.seq != len(record.events):
                    raise ValueError(f"event {len(record.events)} should be here, not {event.seq}")
                if not event.seq and not isinstance(event, SessionStart):
                    raise ValueError("the log does not begin with session/start")
                if isinstance(event, SessionUpgrade):
                    _check_known(event.format, number, path)
                record.apply(event)
        except DAMAGE as error:
            raise ChatError(
                f"{path} is damaged at line {number}: {str(error)[:200]}\n"
                "The file is as it was. Restore it, or cut it before that line, or use %chat new."
            ) from None
    return record, whole


def _torn(line: bytes) -> bool:
    try:
        msgspec.json.decode(line, type=msgspec.Raw)
    except DAMAGE:
        return True
    return False


def _check_format(line: bytes, path: Path) -> None:
    try:
        first = msgspec.json.decode(line, type=_FirstLine)
    except DAMAGE:
        first = None
    if first is None or first.type != "session/start":
        raise ChatError(f"{path} is not a notebook_chat log: line 1 is not session/start.")
    _check_known(first.format, 1, path)


def _check_known(version: int, line: int, path: Path) -> None:
    if not 1 <= version <= FORMAT:
        raise ChatError(
            f"{path} has log format {version} (line {line}), and this notebook_chat reads formats "
            f"up to {FORMAT}.\nThe file is as it was. Upgrade notebook_chat to open it."
        )
