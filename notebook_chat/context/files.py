"""The start of a text file, a document, an image, a notebook's cells, or a folder's names."""

import codecs
import glob
import os
import re
import stat
import unicodedata
from itertools import islice
from pathlib import Path

from notebook_chat.context.cells import describe_notebook
from notebook_chat.context.documents import MAX_DOCUMENT_BYTES, document_kind, read_document
from notebook_chat.context.table_files import TABLE_ENDINGS, read_table
from notebook_chat.conversation.images import check_bytes
from notebook_chat.conversation.messages import MAX_ATTACHED_BYTES, MAX_KEPT_BYTES
from notebook_chat.errors import ChatError
from notebook_chat.notebook.saved import read_saved
from notebook_chat.text.plain import clean
from notebook_chat.text.secrets import Secrets, mask, mask_head
from notebook_chat.values.content import Content

_IMAGE_ENDINGS = (".png", ".jpg", ".jpeg", ".jfif", ".gif", ".webp", ".bmp", ".tif", ".tiff")
_MOST_ENTRIES = 1000
_MOST_READ = MAX_KEPT_BYTES - 1000
_SAMPLE_BYTES = 100_000
_SPACE = "[ \u00a0\u202f]"

# Colours, progress bars, field separators and Ctrl-Z do not make a file binary.
_CONTROLS_IN_TEXT = bytes.maketrans(b"\x1b\x08\x01\x1f\x1a", b"     ")


def find_path(typed: str) -> str:
    """The path that exists and looks like the typed one, or "".

    macOS names files with decomposed accents and narrow spaces, which a keyboard does not type.
    """
    if "\0" in typed:
        return ""
    if os.path.exists(path := os.path.expanduser(typed)):
        return path
    forms = dict.fromkeys(unicodedata.normalize(form, glob.escape(path)) for form in ("NFC", "NFD"))
    found = (each for form in forms for each in glob.glob(re.sub(_SPACE, _SPACE, clean(form))))
    return min(filter(os.path.exists, found), default="")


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
        if path.lower().endswith(TABLE_ENDINGS):
            return read_table(path, secrets, _decode)
        with open(path, "rb") as file:
            if path.lower().endswith(_IMAGE_ENDINGS):
                check_bytes(status.st_size, path)
                return Content(image=file.read())
            data = file.read(_MOST_READ + 1)
            if data and (kind := document_kind(data, path)):
                return read_document(data + file.read(MAX_DOCUMENT_BYTES), kind, path, secrets)
    except OSError as error:
        raise ChatError(
            f"Cannot read {path}: {error.strerror}.\nFix that, or take the mention out."
        ) from None
    if not data:
        return Content("(The file is empty.)")
    if re.match(rb"\x80[\2-\5]", data) or path.lower().endswith((".pkl", ".pickle")):
        raise ChatError(
            f"{path} is a pickle, and loading one runs its code.\n"
            "If you trust it, load it into a variable and mention that."
        )
    (told, text), name = _decode(data, path), os.path.basename(path)
    # The model hears only of a guess. More would change the text that a replay is matched on.
    note = "".join(re.findall(r"\(Not UTF-8; read as (?!utf).*\n", told))
    if is_cut := len(data) > _MOST_READ:
        # The end is left out, so that a secret that lies across the cut is still recognised.
        note = f"(The start of a file of {status.st_size:,} bytes.)\n{note}"
        text = f"{mask_head(text, len(text) - 1000, secrets, name)}..."
    else:
        is_long = len(data) > MAX_ATTACHED_BYTES
        note = f"(A file of {status.st_size:,} bytes.)\n" * is_long + note
        text = mask(text, secrets, name)[0]
    told = " ".join(line[1:-1] for line in told.splitlines())
    return Content(note + text, clipped=is_cut, heading=note.count("\n"), note=told)


def _decode(data: bytes, path: str) -> tuple[str, str]:
    """Lines in brackets that tell of any encoding but UTF-8 and of replaced bytes; and the text."""
    import chardet

    # The sample is where a long file first leaves ASCII, as nothing before tells its encoding.
    first = re.search(rb"\A[^\0]{0,4000}\0|[\x80-\xff]", data)
    start = first.start() // 4000 * 4000 if first else 0
    found = chardet.detect(data[start : start + _SAMPLE_BYTES].translate(_CONTROLS_IN_TEXT))
    try:
        codec = codecs.lookup(found["encoding"] or "none")
    except LookupError:  # chardet also knows encodings that Python does not
        raise ChatError(
            f"{path} is a binary file, or its encoding cannot be told.\n"
            "Load it into a variable and mention that, or save it as UTF-8 text."
        ) from None
    name = codec.name
    note = "" if name.startswith(("utf-8", "ascii")) else f"(Not UTF-8; read as {name}.)\n"
    try:  # a long file's head may end inside a character
        codec.incrementaldecoder().decode(data, len(data) < _SAMPLE_BYTES)
    except UnicodeError:
        note += f"(Bytes that are not valid {name} were replaced with \ufffd.)\n"
    return note, data.decode(name, "replace").replace("\r\n", "\n").replace("\r", "\n")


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
