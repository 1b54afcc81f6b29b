"""Finding a notebook's main log. Its path is only a hint: its cells are the evidence."""

from collections.abc import Set
from pathlib import Path

from msgspec import Struct

from notebook_chat.conversation.files import LOG_FOLDER
from notebook_chat.notebook.cell import LINK, has_magic, is_lasting
from notebook_chat.notebook.saved import SavedNotebook, read_saved
from notebook_chat.notebook.shelf import Glance, glances


class Finding(Struct, frozen=True):
    log: Path | None = None
    fork: bool = False  # the log is another notebook's, or in another folder
    note: str = ""


def find_log(
    path: Path | None, folder: Path, started_in: Path, saved: SavedNotebook | None, ran: Set[str]
) -> Finding:
    """`folder` is the notebook's; `ran` holds the ids of the cells that this kernel has run."""
    nearby = glances(folder / LOG_FOLDER)
    logs = [seen for seen in nearby if seen.bound]
    name = path.name if path else ""
    namesakes = [seen for seen in logs if _notebook(seen).name == name]
    for seen in namesakes:
        if _evidence(seen, saved, ran) or _unsaved_but_known(seen, saved, ran):
            return Finding(seen.path)

    # After a move, the kernel goes on starting in the old folder for a while.
    left_behind = glances(started_in / LOG_FOLDER) if started_in != folder else []
    matches = [
        (evidence, seen)
        for seen in logs + left_behind
        if seen.bound and (evidence := _evidence(seen, saved, ran))
    ]
    if matches:
        best = max(matches, key=lambda match: (match[0], match[1].modified))[1]
        original = read_saved(folder / _notebook(best).name if best in logs else _notebook(best))
        if _evidence(best, original, set()):
            note = f"This notebook is a copy of {_notebook(best).name}, and so is its conversation."
            return Finding(best.path, fork=True, note=note)
        return Finding(best.path, fork=best not in logs)

    if saved and any(has_magic(cell.source, LINK) for cell in saved.cells):
        return Finding()  # its own lines say where its conversation is
    shown = {stamp.origin for stamp in saved.stamps} if saved else set()
    candidates = [*(seen for seen in nearby if seen.origin in shown), *namesakes]
    if earlier := next((seen for seen in candidates if seen.turns), None):
        hint = f"To go on with an earlier one instead: %chat open {earlier.path.stem}"
    elif shown:
        hint = f"If the earlier one is in another {LOG_FOLDER} folder: %chat open PATH_TO_ITS_LOG"
    else:
        return Finding()
    return Finding(note=f"This is a new conversation. {hint}")


def _notebook(seen: Glance) -> Path:
    return Path(seen.bound.notebook if seen.bound else "")


def _evidence(seen: Glance, saved: SavedNotebook | None, ran: Set[str]) -> int:
    """How much of a notebook is in a log."""
    runs = seen.runs.values()
    listed = saved.positions if saved else {}
    score = sum(run.cell in ran or run.cell in listed for run in runs)
    if saved:
        score += sum((s.origin == seen.origin) + (s.log == seen.id) for s in saved.stamps)
        # The same prompt in another notebook is no proof, so text counts only under one name.
        if not score and saved is read_saved(_notebook(seen)):
            digests = set(saved.digests)
            by_text = (r for r in runs if r.kind == "turn" and not (listed and is_lasting(r.cell)))
            score = sum(run.source in digests for run in by_text)
    return score


def _unsaved_but_known(seen: Glance, saved: SavedNotebook | None, ran: Set[str]) -> bool:
    """The notebook has not been saved with a chat cell yet, but this kernel ran the same cells."""
    known = set(seen.bound.cells if seen.bound else ())
    if saved and any(cell.source for cell in saved.cells) and known.isdisjoint(saved.positions):
        return False
    return not known.isdisjoint(ran)
