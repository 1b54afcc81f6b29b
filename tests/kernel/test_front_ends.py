"""Notebook and cell identity as each front end sends it, and the runners that send none."""

import json
import os
import shutil
import subprocess
import sys

import nbformat
import pytest

from notebook_chat.views.style import STYLESHEET
from tests.support.front_end import write_notebook
from tests.support.notices import notice
from tests.support.server import Script


def prompts(server):
    return [text for role, text in server.requests[-1].turns if role == "user"]


def run_with(kernel, code, metadata):
    result = kernel.wait(kernel._execute(metadata, (), code=code, allow_stdin=True))
    assert result.status == "ok", result.error
    return result


def test_jupyterlab_reruns_deletes_and_resumes_whatever_the_directory(chat, server, tmp_path):
    (tmp_path / "data").mkdir()
    chat.run("import os; os.chdir('data')", "cd")
    for cell in ("one", "two", "three"):
        chat.run(f"%%chat\n{cell}", cell)
    chat.run("%%chat\nfirst", "one")
    chat.run("x = 1", "plain", deleted=["two"])
    chat.kill()
    chat.restart()
    chat.run(chat.setup, "setup")
    chat.run("%%chat\nfour", "four")
    assert prompts(server) == ["first", "three", "four"]
    assert [path.parent.parent for path in tmp_path.rglob("*.jsonl")] == [tmp_path]


def test_a_kill_in_mid_stream_keeps_what_was_checkpointed(chat, server, tmp_path):
    chat.run("%%chat\none", "c1")
    (log,) = tmp_path.glob(".notebook_chat/*.jsonl")
    server.script(Script("so far, and more", hold_after=6))
    chat.start("%%chat\ntwo", "c2")
    chat.pump_until(lambda: b"checkpoint" in log.read_bytes())
    chat.kill()
    chat.restart()
    chat.run(chat.setup, "setup")
    chat.run("%%chat\nthree", "c3")
    assert server.requests[-1].turns[3][1].startswith("so far\n\n[interrupted")


def test_vs_code_whose_cell_ids_are_reused_after_reopening(start_kernel, server, tmp_path):
    path = tmp_path / "code.ipynb"
    kernel = start_kernel({"JPY_SESSION_NAME": None}, setup=False)

    def run_cells(*sources):
        kernel.run(f"__vsc_ipynb_file__ = {str(path)!r}", stdin=False)
        for handle, source in enumerate((kernel.setup, *sources)):
            run_with(kernel, source, {"cellId": f"vscode-notebook-cell:{path}#W{handle}"})

    def save(*sources):
        write_notebook(path, {"setup": kernel.setup} | {s.split()[1]: s for s in sources})

    one, two, three, four = (f"%%chat\n{word}" for word in ("one", "two", "three", "four"))
    run_cells(one, two)
    save(one, two)
    kernel.restart()
    run_cells(three)  # under the id that `one` had
    assert prompts(server) == ["one", "two", "three"]

    save(two, one)
    run_with(kernel, four, {"cellId": f"vscode-notebook-cell:{path}#W9"})
    assert prompts(server) == ["two", "one", "four"]
    assert [log.name[:5] for log in tmp_path.rglob("*.jsonl")] == ["code-"]


def test_a_front_end_with_cell_ids_and_no_file(start_kernel, server):
    kernel = start_kernel({"JPY_SESSION_NAME": None}, setup=False)
    for cell, prompt in (("a", "one"), ("a", "edited"), ("b", "two")):
        run_with(kernel, kernel.setup, {"colab": {"cell_id": "setup"}})
        run_with(kernel, f"%%chat\n{prompt}", {"colab": {"cell_id": cell}})
        kernel.restart()
    assert prompts(server) == ["edited", "two"]


# Stands in for the module of Colab's runtime, and answers as its page does.
COLAB = """\
import json, sys, types
for name in ("google", "google.colab", "google.colab._message"):
    sys.modules[name] = module = types.ModuleType(name)
module.MessageError = type("MessageError", (Exception,), {})

def blocking_request(request_type, request="", timeout_sec=5, parent=None):
    assert request_type == "get_ipynb"
    return json.load(open("page.json"))

module.blocking_request = blocking_request
"""


def test_colab_tells_the_cells_that_its_page_shows(start_kernel, server, tmp_path):
    kernel, cells = start_kernel({"JPY_SESSION_NAME": None}, setup=False), {}

    def run(name, source, order, answers=True):
        cells[name] = {"cell_type": "code", "metadata": {"id": name}, "source": [source]}
        page = {"ipynb": {"cells": [cells[each] for each in order], "nbformat": 4}}
        (tmp_path / "page.json").write_text(json.dumps(page if answers else None))
        cells[name]["outputs"] = run_with(kernel, source, {"colab": {"cell_id": name}}).outputs

    run("s", COLAB + kernel.setup, "s")
    run("a", "%%chat\none", "sa")
    run("b", "%%chat\ntwo", "sab")
    run("c", "%%chat\nbetween", "sbca")
    assert prompts(server) == ["two", "between"]

    kernel.kill()
    shutil.rmtree(tmp_path / ".notebook_chat")  # a runtime's disk does not outlive it
    kernel.restart()
    run("s", COLAB + kernel.setup, "sbca")
    run("c", "%%chat\nbetween", "sbca")
    run("d", "%%chat\nlast", "sbcad")
    assert (prompts(server), len(server.requests)) == (["two", "between", "one", "last"], 4)
    run("e", "%%chat\nwith the tab closed", "sbcade", answers=False)
    assert prompts(server) == ["two", "between", "one", "last", "with the tab closed"]


def test_only_colab_s_page_is_asked_and_only_its_outputs_carry_their_styles(start_kernel, tmp_path):
    kernel = start_kernel(setup=False)
    kernel.run(COLAB + kernel.setup, "setup")
    # There is no page.json, so asking would fail the cell.
    elsewhere = run_with(kernel, "%%chat\none", {"cellId": "a"})
    assert STYLESHEET not in elsewhere.data("text/html")[0]
    (tmp_path / "page.json").write_text("null")
    for cell in ("%%chat\ntwo", "%chat usage", "%chat request"):
        assert (
            STYLESHEET in run_with(kernel, cell, {"colab": {"cell_id": cell}}).data("text/html")[0]
        )


def test_a_console_appends(start_kernel, server):
    kernel = start_kernel({"JPY_SESSION_NAME": None}, setup=False)
    kernel.run(kernel.setup)
    kernel.run("%%chat\nagain")
    result = kernel.run("%%chat\nagain")
    assert prompts(server) == ["again", "again"]
    assert (result.stream + "".join(result.data("text/plain"))).count("reply 2 from a") == 1


def test_terminal_ipython(server, tmp_path):
    script = tmp_path / "talk.py"
    cells = ["%load_ext notebook_chat", f"%chat connect lab {server.url()}", "%chat model lab/a"]
    cells += ["%%chat\none", "%%chat -m lab/b\ntwo"]
    script.write_text(f"for cell in {cells!r}: get_ipython().run_cell(cell, store_history=True)")
    output = command(tmp_path, "IPython", script)
    assert (
        output.index("reply 1") < output.index(notice("lab/a", "lab/b")) < output.index("reply 2")
    )


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_in_a_read_only_folder_the_log_goes_to_the_data_folder(start_kernel, server, tmp_path):
    folder = tmp_path / "course"
    folder.mkdir(mode=0o555)
    data = tmp_path / "data"
    kernel = start_kernel({"JPY_SESSION_NAME": folder / "a.ipynb", "JUPYTER_DATA_DIR": data}, False)
    told = []
    for cell in ("one", "two"):
        kernel.run(OBEY_FILE_MODES, "modes")
        told.append(kernel.run(kernel.setup, "setup").stream)
        kernel.run(f"%%chat\n{cell}", cell)
        kernel.restart()
    assert (prompts(server), list(folder.iterdir())) == (["one", "two"], [])
    (log,) = data.rglob("*.jsonl")
    assert f"so the log is {log}" in told[0]


# Root writes anywhere, until it gives up the capability to.
OBEY_FILE_MODES = """\
import ctypes, os
if os.geteuid() == 0:
    header, sets = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert ctypes.CDLL(None).capset(header, sets) == 0
"""


def command(folder, *arguments):
    done = subprocess.run(
        [sys.executable, "-m", *arguments], cwd=folder, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def chat_notebook(server, tmp_path):
    sources = [
        f"%load_ext notebook_chat\n%chat connect lab {server.url()}\n%chat open chat.jsonl",
        "%chat model lab/a",
        "total = 41",
        "%%chat\nIs @total large?",
        "%chat model lab/b",
        "%%chat --to answer\ncontinue",
        "%%chat -m lab/a -m lab/b\ncontinue",
        "print(answer)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "", "language": "python"}
    nbformat.write(notebook, tmp_path / "in.ipynb")
    return tmp_path


RUNNERS = {
    "nbconvert": ["nbconvert", "--execute", "--to", "notebook", "in.ipynb", "--output"],
    "papermill": ["papermill", "in.ipynb"],
}


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_runner_gives_the_same_result_twice(chat_notebook, server, runner):
    runs = []
    for name in ("first.ipynb", "second.ipynb"):
        command(chat_notebook, *RUNNERS[runner], name)
        runs.append([cell.outputs for cell in nbformat.read(chat_notebook / name, 4).cells])
    assert (runs[0], len(server.requests)) == (runs[1], 4)
    assert runs[0][-1][0].text == "reply 2 from b\n"


@pytest.mark.parametrize("kind", ["markdown", "latex", "html"])
def test_a_runner_exports_the_answers_as_text(chat_notebook, kind):
    options = ["--execute", "--stdout", "--to", kind]
    exported = command(chat_notebook, "nbconvert", *options, "in.ipynb")
    assert "reply 1 from a" in exported and "object at 0x" not in exported


def test_strict_nbval_passes_twice_offline_on_the_recorded_log(chat_notebook, server):
    command(chat_notebook, *RUNNERS["nbconvert"], "out.ipynb")
    notebook = nbformat.read(chat_notebook / "out.ipynb", 4)
    setup = notebook.cells[0]
    setup.source = setup.source.replace("\n", "\n%config ChatMagics.offline = True\n", 1)
    nbformat.write(notebook, chat_notebook / "out.ipynb")
    log = (chat_notebook / "chat.jsonl").read_bytes()
    for _ in range(2):
        report = command(chat_notebook, "pytest", "--nbval", "--nbval-current-env", "out.ipynb")
        assert "8 passed" in report
    assert (len(server.requests), (chat_notebook / "chat.jsonl").read_bytes()) == (4, log)


def test_offline_the_outputs_alone_replay_in_nbval_and_nbconvert(chat_notebook, server):
    command(chat_notebook, *RUNNERS["nbconvert"], "out.ipynb")
    notebook = nbformat.read(chat_notebook / "out.ipynb", 4)
    setup = notebook.cells[0]
    setup.source = setup.source.replace("\n", "\n%config ChatMagics.offline = True\n", 1)
    (alone := chat_notebook / "alone").mkdir()
    nbformat.write(notebook, alone / "in.ipynb")
    report = command(chat_notebook, "pytest", "--nbval", "--nbval-current-env", "alone/in.ipynb")
    assert "8 passed" in report
    command(alone, *RUNNERS["nbconvert"], "again.ipynb")
    assert nbformat.read(alone / "again.ipynb", 4).cells[-1].outputs[0].text == "reply 2 from b\n"
    assert sorted(path.name for path in alone.iterdir()) == ["again.ipynb", "in.ipynb"]
    assert len(server.requests) == 4


def test_vs_code_tells_equal_cells_apart_after_a_restart(start_kernel, server, tmp_path):
    path = tmp_path / "code.ipynb"
    kernel = start_kernel({"JPY_SESSION_NAME": None}, setup=False)

    def run(handle, source):
        kernel.run(f"__vsc_ipynb_file__ = {str(path)!r}", stdin=False)
        uri = f"vscode-notebook-cell:{path}#W{handle}sZmlsZQ%3D%3D"
        return run_with(kernel, source, {"cellId": uri})

    cells = {"setup": kernel.setup, "a": "%%chat\ncontinue", "b": "%%chat\ncontinue"}
    outputs = {name: run(n, source).outputs for n, (name, source) in enumerate(cells.items())}
    write_notebook(path, cells, outputs)
    run(3, "%%chat\nunsaved")
    kernel.restart()
    run(0, kernel.setup)
    assert "reply 2" in run(2, cells["b"]).data("text/plain")[0]
    assert "reply 3" in run(3, "%%chat\nunsaved").data("text/plain")[0]
    assert "reply 4" in run(4, "%%chat\nunsaved").data("text/plain")[0]
    assert prompts(server) == ["continue", "continue", "unsaved", "unsaved"]


def test_a_cell_that_is_queued_when_the_kernel_shuts_down_sends_nothing(chat, server):
    slow = chat.start("import time; print('in', flush=True); time.sleep(30)", "slow")
    chat.start("%%chat\nqueued", "queued")
    chat.pump_until(lambda: slow.stream)
    chat.manager.shutdown_kernel()
    assert server.requests == []
