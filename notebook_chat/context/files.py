"""The start of a text file, an image, or a folder's names."""

import locale
import math
import os
import re
import stat
from collections.abc import Mapping
from itertools import islice
from typing import TYPE_CHECKING

from notebook_chat.context.content import Content
from notebook_chat.conversation.images import check_bytes
from notebook_chat.conversation.messages import MAX_ATTACHED_BYTES
from notebook_chat.conversation.secrets import mask_head
from notebook_chat.errors import ChatError

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

_IMAGE_ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff")
_MOST_ENTRIES = 1000
_MOST_CHAOS = 0.4

# What Windows, spreadsheets and editors write. Rarer encodings only cause wrong guesses.
_ENCODINGS = [
    *("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"),
    *("cp1252", "cp1251", "gb18030", "cp932", "cp950"),
    locale.getpreferredencoding(False),
]


def read_path(path: str, secrets: Mapping[str, str]) -> Content:
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            return _folder(path)
        if not stat.S_ISREG(status.st_mode):
            raise ChatError(
                f"{path} is a pipe or a device, and reading it might never end.\n"
                "Save what it gives to a file, and mention that."
            )
        with open(path, "rb") as file:
            if path.lower().endswith(_IMAGE_ENDINGS):
                check_bytes(status.st_size, path)
                return Content(image=file.read())
            data = file.read(MAX_ATTACHED_BYTES + 1)
    except OSError as error:
        raise ChatError(
            f"Cannot read {path}: {error.strerror}.\nFix that, or take the mention out."
        ) from None
    if len(data) <= MAX_ATTACHED_BYTES:
        return Content(_decode(data, path) or "(The file is empty.)")
    text = _decode(_whole_characters(data), path)
    # Leaving the end out lets a secret that lies across the cut be recognised.
    head = mask_head(text, len(text) - 1000, secrets)
    return Content(f"(The start of a file of {status.st_size:,} bytes.)\n{head}...", clipped=True)


def _decode(data: bytes, path: str) -> str:
    from charset_normalizer import from_bytes

    matches = from_bytes(
        data,
        threshold=math.inf,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    )
    # The library ranks by tidiness, and would put mojibake above valid UTF-8 with odd signs in it.
    texts = [m for m in matches if _is_text(m)]
    if not texts:
        raise ChatError(
            f"{path} is a binary file, or text in an encoding that cannot be told.\n"
            "Load it into a variable and mention that, or save it as UTF-8 text."
        )
    match = max(texts, key=_is_utf_8)
    guess = "" if _is_utf_8(match) or match.bom else f"(Not UTF-8; read as {match.encoding}.)\n"
    return guess + str(match).replace("\r\n", "\n").replace("\r", "\n")


def _is_text(match: "CharsetMatch") -> bool:
    """A stray control character is damage; more of them make a file binary."""
    controls = len(re.findall(r"[\x00-\x06\x0e-\x19]", str(match)))
    return controls <= 1 + len(str(match)) // 200 and (
        _is_utf_8(match) or match.chaos < _MOST_CHAOS
    )


def _is_utf_8(match: "CharsetMatch") -> bool:
    return match.encoding == "utf_8"


def _whole_characters(data: bytes) -> bytes:
    """Cut where a character starts in any encoding, as half of one would rule the right one out."""
    ends = range((len(data) - 2) // 4 * 4, len(data) // 2, -4)
    # No encoding has a byte under 0x30 inside a character, save UTF-16 in a surrogate pair.
    safe = (end for end in ends if data[end] < 0x30 and not 0xDC <= data[end + 1] <= 0xDF)
    utf_8 = (end for end in ends if not 0x80 <= data[end] < 0xC0)
    return data[: next(safe, 0) or next(utf_8, ends[0])]


def _folder(path: str) -> Content:
    with os.scandir(path) as entries:
        visible = (entry for entry in entries if not entry.name.startswith("."))
        names = sorted(e.name + "/" * e.is_dir() for e in islice(visible, _MOST_ENTRIES + 1))
    if len(names) > _MOST_ENTRIES:
        title = f"A folder of over {_MOST_ENTRIES:,} entries, among them:"
        return Content("\n".join([title, *names[:_MOST_ENTRIES]]), clipped=True)
    return Content("\n".join([f"A folder of {len(names):,} entries:", *names]))
