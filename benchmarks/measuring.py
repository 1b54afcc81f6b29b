"""A real kernel with a stopwatch on it, and tables of the results."""

import json
import os
import platform
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.contenders import Contender
from tests.support.environment import no_providers
from tests.support.kernel import Kernel


class Cost(NamedTuple):
    wall: float  # milliseconds from the request to idle
    cpu: float  # milliseconds of the kernel's
    kilobytes: float  # sent to the front end


class Bench:
    def __init__(self, contender: Contender, url: str, kernel: Kernel, folder: Path) -> None:
        self.contender, self.url, self.kernel, self.folder = contender, url, kernel, folder
        self.process = psutil.Process(kernel.manager.provisioner.pid)
        self._cells = count()

    def megabytes(self) -> float:
        return self.process.memory_info().rss / 1e6

    def start(self, code: str, cell_id: str = "") -> Any:
        return self.kernel.start(code, cell_id or f"cell-{next(self._cells)}")

    def run(self, code: str, cell_id: str = "", *, weigh: bool = False) -> Cost:
        self.kernel.messages.clear()
        cpu, began = sum(self.process.cpu_times()[:2]), time.perf_counter()
        result = self.start(code, cell_id)
        self.kernel.pump_until(lambda: result.done, timeout=900)
        wall, cpu = time.perf_counter() - began, sum(self.process.cpu_times()[:2]) - cpu
        assert result.status == "ok", result.error
        sent = len(json.dumps(self.kernel.messages, default=str)) if weigh else 0
        result.messages.clear()
        result.outputs.clear()
        return Cost(wall * 1000, cpu * 1000, sent / 1000)

    def load(self) -> Cost:
        return self.run(self.contender.setup.replace("URL", self.url), "setup")

    def ask(self, prompt: str, cell_id: str = "", *, weigh: bool = False) -> Cost:
        return self.run(self.contender.cell(prompt), cell_id, weigh=weigh)

    def change(self, description: str, value: object, *, shows: str) -> float:
        """Milliseconds from setting the newest widget of that name until `shows` is drawn."""
        widget, _ = self._newest(description)
        return self._until(shows, lambda: self.kernel.set_widget(widget, value=value))

    def pick(self, route: str, *, shows: str) -> float:
        widget, state = self._newest("Model")
        index = state["_options_labels"].index(route)
        return self._until(shows, lambda: self.kernel.set_widget(widget, index=index))

    def _newest(self, description: str) -> tuple[str, dict[str, Any]]:
        kinds = ("DropdownModel", "TextModel", "ToggleButtonModel")
        widgets = [item for kind in kinds for item in self.kernel.widgets(kind).items()]
        return [item for item in widgets if item[1]["description"] == description][-1]

    def _until(self, text: str, act: Callable[[], None]) -> float:
        self.kernel.value("None")  # lets what the last cell set off come to an end
        messages, began = self.kernel.messages, time.perf_counter()
        messages.clear()
        act()
        self.kernel.pump_until(lambda: any(_draws(message, text) for message in messages))
        return (time.perf_counter() - began) * 1000


def _draws(message: dict[str, Any], text: str) -> bool:
    data = message["content"].get("data", {})
    return data.get("method") == "update" and text in str(data["state"])


@contextmanager
def bench(
    contender: Contender, url: str, *, own: bool = False, **variables: str
) -> Iterator[Bench]:
    """A fresh kernel in an empty home, which has run one cell and can reach only `url`.

    With `own`, it runs in this environment, which has the data libraries.
    """
    with tempfile.TemporaryDirectory() as home, no_providers():
        environment = {name: text.replace("URL", url) for name, text in contender.variables.items()}
        environment |= {"HOME": home, "JPY_SESSION_NAME": f"{home}/bench.ipynb", **variables}
        with Kernel(home, environment, sys.executable if own else contender.python) as kernel:
            kernel.run("pass")
            yield Bench(contender, url, kernel, Path(home))


def print_table(heading: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if value >= 20 else f"{value:.1f}"
        return "n/a" if value is None else str(value)

    for row in (heading, ["---"] * len(heading), *rows):
        print("|", " | ".join(map(cell, row)), "|", flush=True)
    print(f"\n{os.cpu_count()} cores, {platform.platform()}, Python {platform.python_version()}\n")
