"""The start of a text file, an image, a notebook's cells, or a folder's names."""

import os
import re
import stat
from itertools import islice
from pathlib import Path

from notebook_chat.context.cells import describe_notebook
from notebook_chat.conversation.images import check_bytes
from notebook_chat.conversation.messages import MAX_ATTACHED_BYTES, MAX_KEPT_BYTES
from notebook_chat.errors import ChatError
from notebook_chat.notebook.saved import read_saved
from notebook_chat.text.secrets import Secrets, mask, mask_head
from notebook_chat.values.content import Content

_IMAGE_ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff")
_MOST_ENTRIES = 1000
_MOST_READ = MAX_KEPT_BYTES - 1000
_SAMPLE_BYTES = 100_000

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
            data = file.read(_MOST_READ + 1)
    except OSError as error:
        raise ChatError(
            f"Cannot read {path}: {error.strerror}.\nFix that, or take the mention out."
        ) from None
    if not data:
        return Content("(The file is empty.)")
    (note, text), name = _decode(data, path), os.path.basename(path)
    if is_cut := len(data) > _MOST_READ:
        # The end is left out, so that a secret that lies across the cut is still recognised.
        note = f"(The start of a file of {status.st_size:,} bytes.)\n{note}"
        text = f"{mask_head(text, len(text) - 1000, secrets, name)}..."
    else:
        is_long = len(data) > MAX_ATTACHED_BYTES
        note = f"(A file of {status.st_size:,} bytes.)\n" * is_long + note
        text = mask(text, secrets, name)[0]
    return Content(note + text, clipped=is_cut, heading=note.count("\n"))


def _decode(data: bytes, path: str) -> tuple[str, str]:
    """A note of any encoding but UTF-8, and the text."""
    import chardet

    # The sample is where a long file first leaves ASCII, as nothing before tells its encoding.
    first = re.search(rb"[\0\x80-\xff]", data)
    start = first.start() // 4000 * 4000 if first else 0
    found = chardet.detect(data[start : start + _SAMPLE_BYTES].translate(_CONTROLS_IN_TEXT))
    if (name := found["encoding"]) is None:
        raise ChatError(
            f"{path} is a binary file, or its encoding cannot be told.\n"
            "Load it into a variable and mention that, or save it as UTF-8 text."
        )
    guess = "" if name.lower().startswith(("utf", "ascii")) else f"(Not UTF-8; read as {name}.)\n"
    return guess, data.decode(name, "replace").replace("\r\n", "\n").replace("\r", "\n")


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
