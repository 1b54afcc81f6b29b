"""PDF and Word documents. A child process reads each, so a reader's crash or hang ends there."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from msgspec import msgpack

from notebook_chat.errors import ChatError
from notebook_chat.text.secrets import Secrets, learn
from notebook_chat.values.content import Content

MAX_DOCUMENT_BYTES = 100_000_000
_MOST_SECONDS = 20
_MOST_MEMORY = 1_500_000_000
_PACKAGES = {"pdf": "pypdfium2", "docx": "mammoth"}
# The working folder leaves the import path: a mammoth.py beside the notebook must not be run.
_START = (
    "import sys; sys.path = [*filter(None, sys.path), sys.argv.pop(1)];"
    f"from {__name__}.child import main; main(*sys.argv[1:])"
)


def document_kind(data: bytes | bytearray, path: str = "") -> str:
    """Whether it is a "pdf" or a "docx", by its bytes or else its name; "" if neither."""
    if data.startswith(b"%PDF-"):
        return "pdf"
    if data.startswith(b"PK\3\4") and b"word/document.xml" in data and not path:
        return "docx"
    return next((kind for kind in _PACKAGES if path.lower().endswith(f".{kind}")), "")


def read_document(data: bytes | bytearray, kind: str, name: str, secrets: Secrets) -> Content:
    if not find_spec(package := _PACKAGES[kind]):
        raise ChatError(f"Reading {name} needs the extra `documents`.\nRun: %pip install {package}")
    result = _read_in_child(data, kind)
    if isinstance(result, str):
        raise ChatError(f"{name} {result}")
    # A table may go on past a page's footer or a wrapped cell, where masking takes it for ended.
    rows = "".join(re.findall(r"\n\|.*", result.text))
    learn(re.sub(r"\n(?=.*\n\|---)", "\n\n\n\n", rows), secrets)
    return result


def _read_in_child(data: bytes | bytearray, kind: str) -> Content | str:
    """The content, or why there is none."""
    part = "\nSave the pages that matter as a file of their own, and mention that."
    if len(data) > MAX_DOCUMENT_BYTES:
        return f"is over the limit of 100 MB for a document.{part}"
    root, limits = Path(__file__).parents[3], (str(_MOST_MEMORY), str(_MOST_SECONDS + 5))
    try:
        child = subprocess.run(
            [sys.executable, "-c", _START, root, kind, *limits],
            input=data,
            capture_output=True,
            timeout=_MOST_SECONDS,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except subprocess.TimeoutExpired:
        return f"takes over the limit of {_MOST_SECONDS} seconds to read.{part}"
    if child.returncode:
        cause = child.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        return (
            f"crashed its reader ({cause or f'exit status {child.returncode}'}). It is damaged, "
            f"or needs over the limit of {_MOST_MEMORY / 1e9:g} GB of memory.{part}"
        )
    result: Content | str = msgpack.decode(child.stdout, type=Content | str)
    return result
