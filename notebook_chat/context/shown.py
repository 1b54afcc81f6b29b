"""What one cell shows below itself: its text, its error and its last figure."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from notebook_chat.context.transcript import Bundle, Transcript, image_in, steady
from notebook_chat.notebook.cell import Outputs
from notebook_chat.notebook.records import METADATA_KEY

FIGURE = re.compile(r"image/|application/pdf|application/vnd\.(?:plotly|vega|bokehjs_e)")


class Shown:
    def __init__(self) -> None:
        self.transcript = Transcript()
        self.error = ""  # its traceback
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
            text = re.sub(r"(?m)^Cell In ?\[\d+\]", "Cell", steady(lines.text()))
            if not text.startswith("ChatError"):
                self.fail(text)
        else:
            data = output["data"].items()
            joined = {kind: value if "json" in kind else "".join(value) for kind, value in data}
            self.display(joined, output.get("metadata"))
