"""Owner-only files and folders, written so that a kill leaves no half of one."""

import hashlib
import os
import tempfile
from pathlib import Path

LOG_FOLDER = ".notebook_chat"
DRAFT = ".draft-"


def make_folder(folder: Path) -> None:
    """Makes a folder. A log folder is owner-only, and git ignores it."""
    if folder.name != LOG_FOLDER:
        folder.mkdir(parents=True, exist_ok=True)
        return
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (folder / ".gitignore").exists():
        replace_file(folder / ".gitignore", b"*\n")


def spare_folder(folder: Path) -> Path:
    """Where the logs of a read-only folder go."""
    from jupyter_core.paths import jupyter_data_dir

    name = hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
    return Path(jupyter_data_dir(), "notebook_chat", name, LOG_FOLDER)


def rows_folder(log: Path) -> Path:
    """Where the rows that a conversation has asked are cached."""
    return log.with_suffix(".rows")


def replace_file(path: Path, data: bytes) -> None:
    """Writes a file whole or not at all, through a draft beside it."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=_draft_prefix(path))
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    except BaseException:
        Path(draft).unlink(missing_ok=True)
        raise
    sync_folder(path.parent)


def drafts_of(path: Path) -> list[Path]:
    """What kills have left of attempts to replace the file."""
    return list(path.parent.glob(f"{_draft_prefix(path)}*"))


def _draft_prefix(path: Path) -> str:
    return f"{DRAFT}{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:8]}-"


def first_line(path: Path) -> bytes:
    """The first line of a file, up to 1,000 bytes. Empty if it cannot be read."""
    try:
        with path.open("rb") as file:
            return next(iter(file.read(1000).splitlines()), b"")
    except OSError:
        return b""


def sync_folder(folder: Path) -> None:
    """Makes a new name in the folder survive a power cut. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
