"""Terminals and headless runs."""

import subprocess
import sys

from tests.support.kernel import Kernel
from tests.support.server import Script
from tests.widgets.driver import User, reply_of

HEADLESS = {"cell_id": "", "stdin": False}


def test_a_headless_run_has_static_output_only(newcomer, server):
    user = newcomer.set_up(**HEADLESS)
    server.script(Script("Slow reply.", delay=0.1))
    sources = ("%%chat\none", "%%chat -m lab/b\ntwo", "%chat", "%chat trajectory")
    first, _, panel, trajectory = (user.run(source, **HEADLESS) for source in sources)
    assert [set(output["data"]) for output in first.outputs] == [{"text/html", "text/plain"}]
    for result in (panel, trajectory):
        for text in (reply_of(result), *result.data("text/html")):
            assert "Slow reply." in text and "model changed" in text
    assert not user.kernel.value("'ipywidgets' in __import__('sys').modules")
    assert len(server.lookups) == 1  # the window of the model that was asked


def test_a_console_streams_text_once_and_asks_by_input(server, tmp_path):
    with Kernel(tmp_path) as kernel:
        user = User(kernel, server).set_up(cell_id="")
        held = Script("Half \x1b[2J\x9b and more", hold_after=4)
        server.script(held)
        cell = user.start("%%chat\none", "")
        user.until(lambda: cell.stream == "Half")
        held.release.set()
        kernel.wait(cell)
        assert cell.stream.count("Half") == 1 and cell.stream.endswith(" and more\n")
        assert not {"\x1b", "\x9b"} & set(cell.stream) and not cell.data("text/plain")

        server.script(Script(calls=[("run_python", {"code": "x = 1"})]), Script("Done."))
        cell = user.run("%%chat -m lab/b --tools\ntwo", "", answers=["y"])
        assert cell.stream.startswith("[model changed:") and cell.stream.endswith("Done.\n")
        assert len(cell.prompts) == 1 and kernel.value("x") == 1

        server.script(Script("From a."), model="a")
        server.script(Script("From b."), model="b")
        lines = user.run("%%chat -m lab/a -m lab/b\nwho?", "").stream.splitlines()
        assert [line for line in lines if not line.startswith("[model changed")] == [
            *("--- lab/a ---", "From a."),
            *("--- lab/b ---", "From b."),
        ]


def test_terminal_ipython(server, tmp_path):
    server.script(Script("First answer."), Script("Second answer."))
    cells = [
        "%load_ext notebook_chat",
        f"%chat connect lab {server.url()}",
        "%%chat -m lab/a\none",
        "%%chat -m lab/b\ntwo",
        "print('PANEL')",
        "%chat",
        "%chat trajectory",
    ]
    code = f"for cell in {cells!r}: get_ipython().run_cell(cell).raise_error()"
    command = [sys.executable, "-m", "IPython", "--quick", "-c", code]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    turns, panel = done.stdout.split("PANEL")
    assert turns.count("First answer.") == turns.count("[model changed:") == 1
    assert panel.count("Second answer.") == 2 and "<" not in panel
