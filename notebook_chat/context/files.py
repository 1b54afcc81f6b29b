"""The start of a text file, an image, a notebook's cells, or a folder's names."""

import locale
import os
import stat
from itertools import islice
from pathlib import Path

from notebook_chat.context.cells import describe_notebook
from notebook_chat.conversation.images import check_bytes
from notebook_chat.conversation.messages import MAX_ATTACHED_BYTES
from notebook_chat.errors import ChatError
from notebook_chat.notebook.saved import read_saved
from notebook_chat.text.secrets import Secrets, mask, mask_head
from notebook_chat.values.content import Content

_IMAGE_ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff")
_MOST_ENTRIES = 1000

# What Windows, spreadsheets and editors write. Rarer encodings only cause wrong guesses.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "gb18030", "cp932", "cp949"),
    locale.getpreferredencoding(False),
)
# Colours, progress bars, field separators and Ctrl-Z do not make a file binary.
_CONTROLS_IN_TEXT = bytes.maketrans(b"\x1b\x08\x01\x1f\x1a", b"     ")


def read_path(path: str, secrets: Secrets) -> Content:
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            return _folder(path)
        if not stat.S_ISREG(status.st_mode):
            raise ChatError(
                f"{path} is a pipe or a device, and reading it might never end.\n"
                "Save what it gives to a file, and mention that."
            )
        if path.lower().endswith(".ipynb"):
            return _notebook(path)
        with open(path, "rb") as file:
            if path.lower().endswith(_IMAGE_ENDINGS):
                check_bytes(status.st_size, path)
                return Content(image=file.read())
            data = file.read(MAX_ATTACHED_BYTES + 1)
    except OSError as error:
        raise ChatError(
            f"Cannot read {path}: {error.strerror}.\nFix that, or take the mention out."
        ) from None
    (note, text), name = _decode(data, path), os.path.basename(path)
    if len(data) <= MAX_ATTACHED_BYTES:
        return Content(note + mask(text, secrets, name)[0] or "(The file is empty.)")
    # The end is left out, so that a secret that lies across the cut is still recognised.
    head = note + mask_head(text, len(text) - 1000, secrets, name)
    return Content(f"(The start of a file of {status.st_size:,} bytes.)\n{head}...", clipped=True)


def _decode(data: bytes, path: str) -> tuple[str, str]:
    """A note of any encoding but UTF-8, and the text."""
    import chardet

    sample = data.translate(_CONTROLS_IN_TEXT)
    found = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if found is None:
        raise ChatError(
            f"{path} is a binary file.\n"
            "Load it into a variable and mention that, or save it as text."
        )
    guess = "" if found.startswith(("utf", "ascii")) else f"(Not UTF-8; read as {found}.)\n"
    return guess, data.decode(found, "replace").replace("\r\n", "\n").replace("\r", "\n")


def _notebook(path: str) -> Content:
    """A notebook's cells. A damaged one is refused, since its raw text would give away outputs."""
    if saved := read_saved(Path(path).absolute()):
        return describe_notebook(saved.cells)
    raise ChatError(
        f"{path} cannot be read as a notebook.\n"
        "Save it again from Jupyter, or read its text into a variable and mention that."
    )


def _folder(path: str) -> Content:
    with os.scandir(path) as entries:
        visible = (entry for entry in entries if not entry.name.startswith("."))
        names = sorted(e.name + "/" * e.is_dir() for e in islice(visible, _MOST_ENTRIES + 1))
    if len(names) > _MOST_ENTRIES:
        title = f"A folder of over {_MOST_ENTRIES:,} entries, among them:"
        return Content("\n".join([title, *names[:_MOST_ENTRIES]]), clipped=True)
    return Content("\n".join([f"A folder of {len(names):,} entries:", *names]))
