"""Carrying out an erasure in every file that holds its turn.

It goes in the folder's ledger first. From then on no log of that folder sends or copies the text,
and if this process is killed, the next one to write finishes the work.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from msgspec import Struct

from notebook_chat.conversation import events as ev
from notebook_chat.conversation.blanking import erased_by
from notebook_chat.conversation.erasures import Ledger
from notebook_chat.conversation.files import DRAFT, drafts_of, first_line
from notebook_chat.conversation.images import blob_folder
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.reader import log_id
from notebook_chat.conversation.writer import InUse
from notebook_chat.errors import ChatError


class PurgeReport(Struct):
    """What a purge did in files other than the logs that it was given."""

    erased: list[Path] = []
    left: dict[Path, str] = {}  # logs that still have the text, and why
    exports: list[Path] = []

    def notes(self, turn: int) -> list[str]:
        return [
            *(f"Turn {turn} is also erased from {path}." for path in self.erased),
            *(
                f"The export {path} still has turn {turn}: delete it, or export again."
                for path in self.exports
            ),
        ]

    def failure(self) -> str:
        lines = [f"{path} still has it, as {why}." for path, why in self.left.items()]
        return "\n".join([*lines, "Put that right and purge again, or delete the file."])


def purge(logs: Sequence[Log], erasure: ev.Erasure) -> PurgeReport:
    """Erases a turn from `logs`, which this process has open, and from the files near them.

    A purge that is done already writes nothing.
    """
    holding = [log for log in logs if erased_by(log.contents, erasure)]
    ledgers = [log.ledger for log in logs]
    for log in logs:
        log.ledger.attempt(erasure)
    try:
        for ledger in {each.folders[0]: each for each in ledgers}.values() if holding else ():
            ledger.begin(erasure)
    except OSError as error:
        raise ChatError(
            f"Nothing is erased, as nothing can be written: {error.strerror}."
        ) from None
    for log in logs:
        log.erase(erasure)
    for log in logs:
        if log.outdated:
            log.flush(sync=True)

    report = PurgeReport()
    for path in _logs_near(logs):
        _erase_from(path, erasure, report)
    for export in (each for ledger in ledgers for each in ledger.exports()):
        if not export.versions.isdisjoint(erasure.versions):
            path = Path(export.path)
            _remove(drafts_of(path), report)
            if os.path.exists(path) and path not in report.exports:
                report.exports.append(path)
    for ledger in () if report.left else ledgers:
        ledger.finish(erasure)
    return report


def _logs_near(logs: Sequence[Log]) -> list[Path]:
    """The files in which a copy of these logs, or of one of their turns, may be."""
    earlier = [
        Path(event.parent)
        for log in logs
        for event in log.contents.events
        if isinstance(event, ev.SessionFork)
    ]
    paths = {*earlier, *(path for log in logs for path in log.paths)}
    for folders in [Ledger(path).folders for path in paths]:
        for folder in (*folders, folders[0].parent):
            with suppress(OSError):
                paths.update(folder.glob("*.jsonl"), folder.glob(f"{DRAFT}*"))
    resolved = {Path(os.path.realpath(path)) for path in paths if os.path.isfile(path)}
    return sorted(resolved - {log.path for log in logs})


def _erase_from(path: Path, erasure: ev.Erasure, report: PurgeReport) -> None:
    try:
        status = path.stat()
        if status.st_size and not log_id(first_line(path)):
            return
        data = path.read_bytes()
    except OSError:
        return  # another user's, or just deleted
    if any(prompt.encode() in data for prompt in erasure.prompts):
        try:
            with closing(Log(path)) as log:
                log.erase(erasure)
                if log.outdated and path.name.startswith(DRAFT):
                    path.unlink(missing_ok=True)
                elif log.outdated:
                    log.write_in_place()
                    # The file keeps its time, as a notebook goes on with the newest of its logs.
                    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
                    report.erased.append(path)
                    return
        except InUse:
            report.left[path] = "another kernel or program is using it"
        except ChatError:
            report.left[path] = "it is damaged, or of a later format"
        except OSError as error:
            report.left[path] = f"it cannot be written: {error.strerror}"
        if path in report.left:
            with suppress(OSError):
                Ledger(path).begin(erasure)  # tells whoever has it open
            return
    # A fork's images are written before its events, so a kill can leave them unclaimed.
    unclaimed = [f"{image}*" for image in erasure.images if image.encode() not in data]
    for pattern in (*unclaimed, *([] if data else [f"{DRAFT}*"])):
        _remove(blob_folder(path).glob(pattern), report)


def _remove(paths: Iterable[Path], report: PurgeReport) -> None:
    for path in paths:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            report.left[path] = f"it cannot be deleted: {error.strerror}"
