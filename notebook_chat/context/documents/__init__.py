"""PDF and Word documents. A child process reads each, so a reader's crash or hang ends there."""

import re

from notebook_chat.context.child_process import read_apart, require
from notebook_chat.errors import ChatError
from notebook_chat.text.secrets import Secrets, learn
from notebook_chat.values.content import Content

MAX_DOCUMENT_BYTES = 100_000_000
_PACKAGES = {"pdf": "pypdfium2", "docx": "mammoth"}
_ADVICE = "Save the pages that matter as a file of their own, and mention that."


def document_kind(data: bytes | bytearray, path: str = "") -> str:
    """Whether it is a "pdf" or a "docx", by its bytes or else its name; "" if neither."""
    if data.startswith(b"%PDF-"):
        return "pdf"
    if data.startswith(b"PK\3\4") and b"word/document.xml" in data and not path:
        return "docx"
    return next((kind for kind in _PACKAGES if path.lower().endswith(f".{kind}")), "")


def read_document(data: bytes | bytearray, kind: str, name: str, secrets: Secrets) -> Content:
    require(_PACKAGES[kind], name)
    if len(data) > MAX_DOCUMENT_BYTES:
        raise ChatError(f"{name} is over the limit of 100 MB for a document.\n{_ADVICE}")
    result: Content = read_apart(f"{__name__}.child", (kind, bytes(data)), name, _ADVICE)
    # A table may go on past a page's footer or a wrapped cell, where masking takes it for ended.
    rows = "".join(re.findall(r"\n\|.*", result.text))
    learn(re.sub(r"\n(?=.*\n\|---)", "\n\n\n\n", rows), secrets)
    return result
