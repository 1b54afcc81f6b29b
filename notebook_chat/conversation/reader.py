"""From the bytes of a log to its contents, and from format 1 to the present one."""

import codecs
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from notebook_chat.conversation import events as ev
from notebook_chat.conversation.contents import LogContents
from notebook_chat.errors import ChatError

decode_event = msgspec.json.Decoder(ev.AnyEvent).decode
DAMAGE = (ValueError, LookupError, RecursionError)

_OPENING = b'{"type":"session/start"'
_EVENT = b'{"type":"'
# A brace, or a string that may lack its end.
_TOKEN = re.compile(rb'[{}]|"[^"\\]*(?:\\.[^"\\]*)*"?')


class _FirstLine(msgspec.Struct):
    """What line 1 holds in every format."""

    type: str
    format: int
    id: str = ""


def read_contents(data: bytes, path: Path) -> tuple[LogContents, bytes]:
    """Parses a log. Also gives the end of `data` that a kill or power cut left unfinished."""
    text = data.removeprefix(codecs.BOM_UTF8)
    whole = text.rstrip(b"\0") or text  # a power cut can leave zeros
    last = max(whole.rfind(b"\n"), whole.rfind(b"\r")) + 1
    if _is_cut_short(whole[last:], _EVENT if last else _OPENING):
        whole = whole[:last]
    lines, contents = whole.splitlines(), LogContents()
    if lines:
        _check_format(lines[0], path)
    for number, line in enumerate(lines, 1):
        try:
            if line and not line.isspace():
                event = decode_event(line)
                if event.seq != len(contents.events):
                    raise ValueError(
                        f"event {len(contents.events)} should be here, not {event.seq}"
                    )
                if not event.seq and not isinstance(event, ev.SessionStart):
                    raise ValueError("the log does not begin with session/start")
                if isinstance(event, ev.SessionUpgrade):
                    _check_known(event.format, number, path)
                contents.apply(event)
        except DAMAGE as error:
            raise ChatError(
                f"{path} is damaged at line {number}: {str(error)[:200]}\n"
                "The file is as it was. Restore it, or cut it before that line, or use %chat new."
            ) from None
    return contents, text[len(whole) :]


def log_id(first_line: bytes) -> str:
    """The id in a log's first line. Empty if it is no such line."""
    first = _decode_first(first_line.removeprefix(codecs.BOM_UTF8))
    return first.id if first else ""


def _is_cut_short(line: bytes, opening: bytes) -> bool:
    """Whether it is the start of a line of ours. Any other text is not ours to cut off."""
    if not opening.startswith(line[: len(opening)]):
        return False
    depth = 0
    for token in _TOKEN.finditer(line):
        depth += {b"{": 1, b"}": -1}.get(token[0], 0)
        if not depth:
            return False
    return True


def _decode_first(line: bytes) -> _FirstLine | None:
    try:
        first = msgspec.json.decode(line, type=_FirstLine)
    except DAMAGE:
        return None
    return first if first.type == "session/start" else None


def _check_format(line: bytes, path: Path) -> None:
    if (first := _decode_first(line)) is None:
        raise ChatError(f"{path} is not a notebook_chat log: line 1 is not session/start.")
    _check_known(first.format, 1, path)


def _check_known(version: int, line: int, path: Path) -> None:
    if not 1 <= version <= ev.FORMAT:
        raise ChatError(
            f"{path} has log format {version} (line {line}), and this notebook_chat reads formats "
            f"up to {ev.FORMAT}.\nThe file is as it was. Upgrade notebook_chat to open it."
        )


def upgrade(events: Sequence[ev.Event]) -> ev.SessionUpgrade:
    """The event that carries a format 1 log on into the present format."""
    kernels: dict[ev.EntryId, int] = {}  # in notebook order: the `session/open` it last ran under
    left_out: set[ev.EntryId] = set()
    headless: list[int] = []
    kernel = 0
    for event in events:
        if isinstance(event, ev.SessionOpen):
            kernel = event.seq
            headless += [kernel] * event.headless
        elif isinstance(event, ev.CellRun) and event.kind != ev.LINK:
            if kernel in headless[-1:] and kernels.get(event.entry) != kernel:
                kernels.pop(event.entry, None)  # a headless run's order is the order it runs in
            kernels[event.entry] = kernel
            left_out.discard(event.entry)
        elif isinstance(event, ev.CellOrder):
            kernels = {name: kernels[name] for name in event.entries if name in kernels} | kernels
        elif isinstance(event, ev.CellSaved):
            left_out.difference_update(event.entries)
        elif isinstance(event, ev.CellRemove):
            left_out.add(event.entry)
    outdated = set(headless[:-1])  # each such run is the whole notebook anew
    shown = (name for name, last in kernels.items() if last not in outdated)
    return ev.SessionUpgrade(ev.FORMAT, [name for name in shown if name not in left_out])
