"""FoundLog the erasures that concern a notebook, so that no cell brings erased text back."""

from collections.abc import Iterable
from itertools import chain

from notebook_chat.conversation import events as ev
from notebook_chat.conversation.blanking import format1_erasure
from notebook_chat.conversation.erasures import Erasures, Ledger, prompt_digests
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.turns import Turn
from notebook_chat.notebook.cell import Cell, Page
from notebook_chat.notebook.log_index import log_infos
from notebook_chat.notebook.records import OutputRecord
from notebook_chat.text.plain import text_digest


def erasure_for(record: OutputRecord, erasures: Erasures) -> ev.Erasure | None:
    """The erasure, if any, whose text is in the record or in its output."""
    if not erasures:  # each chat cell asks this of every reply on the page
        return None
    by_number = erasures.by_turn.get(record.turn) if record.format == 1 else None
    found = chain(
        [by_number if by_number and by_number.origin == record.origin else None],
        (erasures.of_version(answer.began, record.prompt) for answer in record.answers),
        (erasures.of_context(e.context) for e in record.lines if e.kind == "compact" and e.text),
        (each for first, last in record.shows for each in erasures if first <= each.turn <= last),
    )
    return next(filter(None, found), None)


def shows_erased_reply(cell: Cell, logs: Iterable[Log]) -> bool:
    """Whether the cell still shows a reply that one of these logs has erased."""
    reply = cell.reply
    return reply is not None and any(erasure_for(reply, log.contents.erasures) for log in logs)


def erasures_of(logs: Iterable[Log]) -> list[ev.Erasure]:
    return [erasure for log in logs for erasure in log.contents.erasures]


def share_erasures(log: Log, logs: Iterable[Log], pages: Iterable[Page]) -> None:
    """Applies to `log` what the notebook's other logs and its cells say is erased.

    Call it before the log reads the cells, or it would copy an erased turn from a record.
    """
    known = {*erasures_of(logs), *_erasures_shown(pages, log.ledger)}
    for erasure in sorted(known, key=lambda each: each.time):
        if erasure not in log.contents.erasures:
            log.erase(erasure)


def recognise_erasures(log: Log, cell: Cell | None, prompt: str, *, headless: bool) -> None:
    """Applies the erasures that only a prompt can show to be this notebook's."""
    if cell and (erasure := _purged_in_format1(log, cell, prompt)):
        log.erase(erasure)
    for erasure in _erasures_near(log, prompt) if headless else ():
        log.erase(erasure)


def _erasures_shown(pages: Iterable[Page], ledger: Ledger) -> list[ev.Erasure]:
    """The erasures that the cells' records hold, and the folder's whose turn a cell shows."""
    cells = [cell for page in pages for cell in page.cells]
    records = [record for cell in cells if cell.raw_records for record in cell.records]
    found = [record.erasure for record in records]
    found += (line.erasure for record in records for line in record.lines)
    if ledger.erasures:
        nearby = Erasures(ledger.erasures.values())
        found += (erasure_for(record, nearby) for record in records if record.answers)
        for cell in cells:
            erasure = nearby.of_prompt(cell.prompt) if cell.prompt else None
            found.append(erasure if erasure and cell.id in erasure.cells else None)
    return list(filter(None, found))


def _erasures_near(log: Log, prompt: str) -> list[ev.Erasure]:
    """The erasures of the folder's logs that have been asked this prompt.

    A headless run may not be told which notebook it is, so its prompts are the evidence.
    """
    unknown = [each for each in log.ledger.erasures.values() if each not in log.contents.erasures]
    digests = prompt_digests(prompt)
    origins = {
        info.origin
        for info in (log_infos(log.ledger.folders[0]) if unknown else ())
        if any(run.kind == "turn" and run.text == digests[0] for run in info.runs.values())
    }
    return [each for each in unknown if each.origin in origins or set(digests) & set(each.prompts)]


def _purged_in_format1(log: Log, cell: Cell, prompt: str) -> ev.Erasure | None:
    """The erasure for the cell's turn, if format 1 purged that.

    Whether the prompt has changed since cannot be told, so it is taken to be the purged one.
    """
    contents = log.contents
    own = list(contents.cells.get(cell.id, {}).values())
    by_number = (contents.turns.get(e.turn) for e in cell.records if e.origin == log.start.origin)
    for turn in (*own, *by_number):
        if not isinstance(turn, Turn) or turn.number in contents.erasures.by_turn:
            continue
        if not turn.run.text and contents.erasures.has_emptied(turn):
            is_another = any(entry.run.text == text_digest(prompt) for entry in own)
            return None if is_another else format1_erasure(contents, turn, prompt)
    return None
