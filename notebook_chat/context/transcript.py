"""What some code printed, displayed and raised, as bounded text that is the same in every run."""

import base64
import html
import re
import traceback
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from notebook_chat.notebook.cell import Outputs
from notebook_chat.notebook.records import METADATA_KEY
from notebook_chat.text.plain import without_addresses

Bundle = Mapping[str, Any]  # MIME type -> data

_HEAD = 10_000
_TAIL = 20_000
_MOST_IMAGES = 4
_LONGEST_PART = 500

_ANSI = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)"
_PATH_START = r'(?m)(?:^|(?<=File "))(?:[A-Za-z]:)?[/\\][^"\n:]{0,200}?'
_CELL_FILE = rf"{_PATH_START}ipykernel_\d+[/\\]\d+\.py|<ipython-input-[\w-]+>"
_LIBRARY_FOLDER = (
    rf"{_PATH_START}(?:(?:site|dist)-packages|python3\.\d+(?![/\\]\w+-packages))[/\\]"
    r'(?=[\w/\\]+\.pyx?(?:", line |:)\d)'
)
_OWN_FRAME = (
    r'  File "[^"]*[/\\](?:IPython[/\\]core|notebook_chat[/\\](?:kernel|shell|agent|tools))[/\\]'
)
FIGURE = re.compile(r"image/|application/pdf|application/vnd\.(?:plotly|vega|bokehjs_e)")


class Transcript:
    """Keeps the start and the end of any amount of output, and the last few images."""

    def __init__(self) -> None:
        self.paused = False
        self._reset()

    def clear(self, wait: bool = False) -> None:
        """Drops the output; with `wait`, as in a notebook, only when there is new output."""
        self._stale = True
        if not wait:
            self._reset()

    def _reset(self) -> None:
        self._stale = False
        self.images: deque[bytes | str] = deque(maxlen=_MOST_IMAGES)
        self._dropped = 0
        self._head = ""
        self._parts: list[str] = []
        self._size = 0
        self._displays: dict[str, int] = {}  # display id -> place in _parts

    def write(self, text: str) -> None:
        if self.paused or not isinstance(text, str):
            return
        if self._stale:
            self._reset()
        self._parts.append(text)
        self._size += len(text) or 1
        if self._size > 4 * _TAIL:
            self._head, tail, self._dropped = self._kept()
            self._parts, self._size, self._displays = [tail], len(tail), {}

    def show(self, bundle: Bundle, **options: Any) -> None:
        """Take a display, with the options that IPython publishes it with."""
        display_id = (options.get("transient") or {}).get("display_id")
        if self._stale:
            self._reset()
        if (image := image_in(bundle)) and image not in self.images:
            self.images.append(image)
        text = _text_in(bundle)
        if options.get("update") and display_id in self._displays and len(text) < _TAIL:
            place = self._displays[display_id]
            self._size += len(text) - len(self._parts[place])
            self._parts[place] = text
        elif text:
            if display_id:
                self._displays[display_id] = len(self._parts)
            self.write(text)

    def text(self, most: int = _HEAD + _TAIL) -> str:
        """Up to about `most` characters: a third from the start, and the rest from the end."""
        head, text, left_out = self._kept()
        if (extra := len(head) + len(text) - most) > 0:
            head, text, left_out = (
                (head or text)[: most // 3],
                text[most // 3 - most :],
                left_out + extra,
            )
        if left_out:
            size = left_out + len(head) + len(text)
            head, tail = _from_a_break(head[::-1])[::-1], _from_a_break(text)
            text = f"{head}\n[{size - len(head) - len(tail):,} characters left out]\n{tail}"
        # As on screen, a carriage return overwrites its line.
        lines = (line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
        return reproducible("\n".join(lines)).rstrip()

    @property
    def left_out(self) -> int:
        return self._kept()[2]

    def _kept(self) -> tuple[str, str, int]:
        """The start and the end of the output, and how many characters lie between them."""
        text = self._head + "".join(self._parts)
        if len(text) <= _HEAD + _TAIL and not self._dropped:
            return "", text, 0
        tail = text[_HEAD:][-_TAIL:]
        return text[:_HEAD], tail, self._dropped + len(text) - _HEAD - len(tail)


def _from_a_break(text: str) -> str:
    """The text from its first line break, or from its first space if the line is long.

    What comes before could be part of a secret, or a secret without its name, which masking would
    not know.
    """
    return re.sub(rf"\A(?:.{{0,{_LONGEST_PART}}}(?=\n)|\S{{1,{_LONGEST_PART}}})", "", text)


def image_in(bundle: Bundle) -> bytes | str | None:
    image: bytes | str | None = bundle.get("image/png") or bundle.get("image/jpeg")
    return image or bundle.get("image/gif") or bundle.get("image/webp")


def image_bytes(image: bytes | str) -> bytes:
    """The bytes of a displayed image, which may be in base64. Damage is reported on opening."""
    try:
        return base64.b64decode(image) if isinstance(image, str) else image
    except ValueError:
        return b""


def format_error(error: BaseException) -> str:
    """A plain traceback, without the frames of the machinery that ran the code."""
    transcript = Transcript()
    for entry in traceback.format_exception(error):
        if not re.match(_OWN_FRAME, entry):
            transcript.write(entry)
    return transcript.text()


def reproducible(text: str) -> str:
    """The text without colours, or the paths and addresses that differ between kernels."""
    text = re.sub(_CELL_FILE, "<cell>", re.sub(_ANSI, "", text))
    text = re.sub(r", in <cell line: \d+>", ", in <module>", text)  # IPython 7's name for it
    return without_addresses(re.sub(_LIBRARY_FOLDER, "", text))


def _text_in(bundle: Bundle) -> str:
    text = str(bundle.get("text/markdown") or bundle.get("text/plain") or "")
    if not text or re.fullmatch(r"<[^<>\n]*>", text):  # such as <module.Table object>
        text = _words_of(str(bundle.get("text/html", ""))) or str(bundle.get("text/latex", text))
    return text and text + "\n"


def _words_of(markup: str) -> str:
    """The text of some HTML, in which a table keeps its rows and cells."""
    markup = re.sub(r"(?s)<(style|script)\b.*?(?:</\1>|\Z)|\n", " ", markup[: 10 * _TAIL])
    markup = re.sub(r"</t[dh]>(?!\s*</tr>)", " | ", markup)
    markup = re.sub(r"</(?:tr|p|li|h\d|caption)>|<br ?/?>", "\n", markup)
    lines = html.unescape(re.sub(r"<[^<>]*>", " ", markup)).splitlines()
    return "\n".join(" ".join(line.split()) for line in lines if line.strip())


class Shown:
    """What one cell shows below itself: its text, its error and its last figure."""

    def __init__(self) -> None:
        self.transcript = Transcript()
        self.error = ""  # its traceback
        self.shapes = ""  # of what its failing line named, at that moment
        self.figure: Bundle = {}

    def display(self, data: Bundle, metadata: Mapping[str, Any] | None, **options: Any) -> None:
        if METADATA_KEY in (metadata or ()):
            return
        self.transcript.show(data, **options)
        if image_in(data) or any(map(FIGURE.match, data)):
            self.figure = data

    def fail(self, traceback: str) -> None:
        self.transcript.write(traceback)
        self.error = self.error or traceback

    @classmethod
    def from_outputs(cls, outputs: Outputs) -> "Shown":
        shown = cls()
        for output in outputs:
            with suppress(TypeError, KeyError, AttributeError):  # a file may hold anything
                shown._take(output)
        return shown

    def _take(self, output: Mapping[str, Any]) -> None:
        if output["output_type"] == "stream":
            self.transcript.write("".join(output["text"]))
        elif output["output_type"] == "error":
            lines = Transcript()
            lines.write("\n".join(output["traceback"]))
            # The execution count differs from run to run.
            text = re.sub(r"(?m)^Cell In ?\[\d+\]", "Cell", reproducible(lines.text()))
            if not text.startswith("ChatError"):
                self.fail(text)
        else:
            data = output["data"].items()
            joined = {kind: value if "json" in kind else "".join(value) for kind, value in data}
            self.display(joined, output.get("metadata"))
