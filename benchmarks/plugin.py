"""What the JupyterLab plugin adds to running a cell, in a notebook of 500 cells and 50 MB.

Run as `python -m benchmarks.plugin`. It needs `chromium` on PATH.
"""

import base64
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import nbformat
from playwright.sync_api import sync_playwright

from benchmarks import server
from benchmarks.measuring import print_table
from tests.support.environment import no_providers
from tests.support.lab import Lab, Window
from tests.support.pictures import png

CELLS, CHAT_CELLS, PICTURE_BYTES = 500, 100, 375_000
ROUNDS, RUNS = 8, 25

# Milliseconds until the request has left the page, and until the cell has ended.
TIME_A_CELL = """async ([index, times]) => {
    const notebook = jupyterapp.shell.currentWidget.content, samples = [];
    const kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel;
    let sent = 0;
    const note = (_, {msg}) => {
        if (msg.header.msg_type === 'execute_request') sent = performance.now();
    };
    kernel.anyMessage.connect(note);
    notebook.activeCellIndex = index;
    for (let run = 0; run < times; run++) {
        await new Promise(done => setTimeout(done, 40));
        const began = performance.now();
        await jupyterapp.commands.execute('notebook:run-cell');
        samples.push([sent - began, performance.now() - began]);
    }
    kernel.anyMessage.disconnect(note);
    return samples;
}"""


def write_notebook(path: Path, url: str, *, chat: bool) -> None:
    """Cell 1 is the ordinary cell to time, and cell 2 the first chat cell."""
    setup = f"%load_ext notebook_chat\n%chat connect lab {url}\n%chat model lab/m"
    picture = base64.b64encode(png().ljust(PICTURE_BYTES, b"\0")).decode()
    cells = [
        nbformat.v4.new_code_cell(setup if chat else "pass"),
        nbformat.v4.new_code_cell("x = 1"),
    ]
    for number in range(CELLS - len(cells)):
        is_chat = chat and number < CHAT_CELLS
        source = f"%%chat\nquestion {number}" if is_chat else f"value_{number} = {number}\n" * 8
        cells.append(nbformat.v4.new_code_cell(source))
    for cell in cells[-100:]:
        cell.outputs = [nbformat.v4.new_output("display_data", {"image/png": picture})]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    path.parent.mkdir()
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)


def open_window(lab: Lab, browser, url: str, *, chat: bool, plugin: bool) -> Window:
    page = browser.new_context().new_page()
    if not plugin:
        nothing = "export const plugin = async () => ({id: 'none', activate() {}})"
        page.route(
            "**/notebook-chat/**/live.js",
            lambda route: route.fulfill(body=nothing, content_type="text/javascript"),
        )
    name = f"chat-{chat}-plugin-{plugin}/large.ipynb"
    write_notebook(lab.root / name, url, chat=chat)
    window = Window(lab, page)
    window.open(name)
    window.run(*range(2 + CHAT_CELLS * chat))
    window.save()
    return window


def compare(windows: list[Window], index: int) -> list[float]:
    """The pages take turns, so that the machine's changes of pace fall on both."""
    samples: list[list[list[float]]] = [[], []]
    for _ in range(ROUNDS):
        for window, own in zip(windows, samples, strict=True):
            own += window.page.evaluate(TIME_A_CELL, [index, RUNS])
    without, with_it = ([median(column) for column in zip(*own, strict=True)] for own in samples)
    return [without[1], with_it[1], with_it[1] - without[1], with_it[0] - without[0]]


def measure(lab: Lab, browser, url: str) -> Iterator[tuple]:
    cases = {
        False: {"An ordinary cell, in a notebook with no chat": 1},
        True: {"An ordinary cell": 1, "Replaying chat cell 100": 1 + CHAT_CELLS},
    }
    for chat, cells in cases.items():
        pair = [open_window(lab, browser, url, chat=chat, plugin=on) for on in (False, True)]
        yield from ((name, *compare(pair, index)) for name, index in cells.items())
        for window in pair:
            window.page.context.close()
        lab.end_kernels()


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as home,
        no_providers(),
        server.running() as base,
        Lab(Path(home), dict(os.environ)) as running,
        sync_playwright() as driver,
    ):
        # As users have it: only the cells in view are drawn.
        next(Path(home).rglob("tracker.jupyterlab-settings")).unlink()
        chromium = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        rows = list(measure(running, chromium, base))
    print_table(("ms", "Without", "With", "Added", "Of that, in the page"), rows)
