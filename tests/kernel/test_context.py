"""What a cell takes from the notebook, and what it leaves there."""

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

from tests.support.notices import notice
from tests.support.server import Model, Script


def inserted(result):
    return [payload["text"] for payload in result.payloads if payload["source"] == "set_next_input"]


def test_a_plot_goes_as_a_placeholder_and_after_a_switch_as_the_image(chat, server):
    server.models["a"] = Model(vision=False, listed=False)
    chat.run("import matplotlib.pyplot as plt\nplt.plot([1, 3, 2]);", "plot")
    result = chat.run("%%chat\nWhat does @plot show?", "c1")
    assert "[image @plot is left out: a cannot read images]" in server.requests[-1].turns[0][1]
    assert "Images left out: @plot" in result.data("text/plain")[-1]

    chat.run("%%chat -m lab/b\nAnd now?", "c2")
    assert server.requests[-1].images == 1
    assert server.requests[-1].turns[-1][1].endswith(notice("lab/a", "lab/b"))


def test_a_mention_is_frozen_replayed_and_asked_again_when_its_value_changes(chat, server):
    cell = "%%chat\nIs @total (or @nothing) large?"
    chat.run("total = 41", "data")
    first = chat.run(cell, "c1")
    assert "41" in server.requests[0].turns[0][1]
    assert "left as text: @nothing" in first.data("text/plain")[-1]

    chat.restart()
    chat.run(chat.setup, "setup")
    assert chat.run(cell, "c1").data("text/html")[-1] == first.data("text/html")[-1]
    chat.run("total = 42", "data")
    chat.run(cell, "c1")
    assert ["42" in request.turns[0][1] for request in server.requests] == [False, True]


def test_error_is_the_notebooks_and_not_a_chat_failure(chat, server):
    chat.run("rate = 1 / 0", "bad")
    chat.run("%%chat --nonsense\nhi", "c0")
    chat.run("%%chat\nFix @error", "c1")
    prompt = server.requests[0].turns[0][1]
    assert ("ZeroDivisionError" in prompt, "nonsense" in prompt) == (True, False)


def test_an_error_from_before_the_extension_was_loaded(start_kernel, server):
    kernel = start_kernel(setup=False)
    kernel.run("{}['missing']", "bad")
    kernel.run(kernel.setup, "setup")
    kernel.run("%%chat\nFix @error", "c1")
    assert "KeyError: 'missing'" in server.requests[0].turns[0][1]


def test_saved_outputs_name_an_attachment_and_do_not_hold_it(chat):
    chat.run("diagnosis = 'confidential'", "data")
    for code in ("%%chat\nSee @diagnosis", "%chat", "%chat trajectory"):
        saved = str(chat.run(code, code).outputs)
        assert ("@diagnosis" in saved, "confidential" in saved) == (True, False)


def test_the_cell_of_code_that_ran_gives_the_same_state(chat, server, tmp_path):
    chat.run('%config ChatMagics.run_code = "always"', "config")
    blocks = ["%%writefile helper.py\nX = 1", "a = 1", "%%time\nb = a + 1", "  c = b + 1"]
    server.script(Script(calls=[("run_python", {"code": code}) for code in blocks]))
    (cell,) = inserted(chat.run("%%chat --tools\ngo", "c1"))
    chat.run("del a, b, c", "reset")
    assert chat.run(cell, "inserted").status == "ok"
    assert (chat.value("[a, b, c]"), (tmp_path / "helper.py").read_text()) == ([1, 2, 3], "X = 1\n")


def test_to_binds_the_reply_also_on_replay(chat, server):
    for _ in range(2):
        chat.run("answer = None", "reset")
        chat.run("%%chat --to answer\none", "c1")
        assert chat.value("answer") == "reply 1 from a"
    server.script(Script("half", cut=True))
    chat.run("%%chat --to answer\ntwo", "c2")
    assert chat.value("answer") == "reply 1 from a"


def test_code_inserts_only_the_code_and_nothing_on_replay(chat, server):
    server.script(Script("Try:\n```python\nx = 1\n```\nthen\n```sh\nls\n```\nDone."))
    assert inserted(chat.run("%%chat --code\nhow?", "c1")) == ["x = 1"]
    assert inserted(chat.run("%%chat --code\nhow?", "c1")) == []
    assert chat.value("'x' in globals()") is False


def test_code_that_ran_ends_up_in_a_cell_and_replay_runs_none(chat, server):
    chat.run('%config ChatMagics.run_code = "always"\nruns = 0', "config")
    calls = [("run_python", {"code": code}) for code in ("runs += 1", "1 / 0", "runs * 10")]
    server.script(Script(calls=calls))
    (cell,) = inserted(chat.run("%%chat --tools\ngo", "c1"))
    assert cell.splitlines()[1:] == ["runs += 1", "runs * 10"]
    assert "still in effect" in chat.run(cell, "inserted").stream
    assert server.requests[1].turns[-1] == ("tool", "10")
    assert inserted(chat.run("%%chat --tools\ngo", "c1")) == []
    assert (chat.value("runs"), len(server.requests)) == (1, 2)


def test_code_that_ran_before_an_interrupt_comes_with_its_own_turn(chat, server, tmp_path):
    chat.run('%config ChatMagics.run_code = "always"', "config")
    endless = "import time\nwhile True: open('started', 'w').close(); time.sleep(0.01)"
    server.script(Script(calls=[("run_python", {"code": code}) for code in ("y = 2", endless)]))
    chat.start("%%chat --tools\ngo", "c1")
    chat.pump_until((tmp_path / "started").exists)
    chat.interrupt()
    result = chat.wait()
    assert result.status == "error"
    assert inserted(result)[0].splitlines()[1:] == ["y = 2", "import time"]
    assert inserted(chat.run("%%chat\nand?", "c2")) == []
    assert server.rejections == []


def test_an_interrupt_that_a_shell_command_swallows_ends_the_turn(chat, server, tmp_path):
    chat.run('%config ChatMagics.run_code = "always"', "config")
    server.script(Script(calls=[("run_python", {"code": "!touch started; sleep 60\nafter = 1"})]))
    chat.start("%%chat --tools\ngo", "c1")
    chat.pump_until((tmp_path / "started").exists)
    chat.interrupt()
    assert "KeyboardInterrupt" in chat.wait().error
    assert (chat.value("'after' in globals()"), len(server.requests)) == (False, 1)


def test_no_key_reaches_a_log_an_output_an_export_or_the_wrong_provider(
    start_kernel, server, tmp_path
):
    key, password = "lab-key-5f1e9c27d03b4a68", "correct-horse-9!"
    (tmp_path / "secrets.txt").write_text(f"{key}\n{password}\n")
    kernel = start_kernel({"MY_LAB_KEY": key})
    kernel.run(f"%chat connect keyed {server.url()} --key-env MY_LAB_KEY", "connect")
    kernel.run("import os\ndb_password = open('secrets.txt').read().split()[1]", "data")
    kernel.run('%config ChatMagics.run_code = "always"\nkey = "customer_id"', "config")
    kernel.messages.clear()

    server.script(
        Script(calls=[("run_python", {"code": "print(os.environ['MY_LAB_KEY'], db_password)"})]),
        Script("Done."),
        Script(status=401, error=f"Incorrect API key: {key}"),
    )
    asked = kernel.run("%%chat --tools\nSee @secrets.txt, @db_password and customer_id", "c1")
    assert kernel.run("%%chat -m keyed/b\nhi", "c2").status == "error"
    for line in ("export a.md", "export a.html", "export a.json", "request 2", "trajectory"):
        assert kernel.run(f"%chat {line}", line).status == "ok"

    for slip in (f"%chat model {key}", f"%chat {key}", f"%%chat {key}\nhi"):
        error = kernel.run(slip, "slip").error
        assert ("masked" in error, key in error) == (True, False)
        kernel.messages[:] = [m for m in kernel.messages if m["msg_type"] != "execute_input"]

    files = [*tmp_path.glob("a.*"), *tmp_path.glob(".notebook_chat/*")]
    everything = [path.read_text() for path in files] + [str(kernel.messages)]
    everything += [f"{r.raw} {r.headers if r.model == 'a' else ''}" for r in server.requests]
    assert not any(secret in text for text in everything for secret in (key, password))
    assert server.requests[2].headers["authorization"] == f"Bearer {key}"
    assert "and customer_id" in server.requests[0].turns[0][1]
    assert "masked" in asked.data("text/plain")[-1].lower()


def as_saved(result):
    kept = ("output_type", "data", "metadata", "ename", "evalue", "traceback")
    return [nbformat.from_dict({k: o[k] for k in kept if k in o}) for o in result.outputs]


FAILING = """\
import numpy as np, pandas as pd
df, unnamed = pd.DataFrame({"price": [98765.5], "units": [3]}), np.ones(9)
def fit(weights):
    return df.values @ weights
"""


def test_error_has_the_shapes_of_that_moment_and_replays_once_they_are_gone(chat, server, tmp_path):
    cell = "%%chat\nFix @error"
    chat.run(FAILING, "data")
    failed = chat.run("fit(np.ones((3, 4)))", "bad")
    chat.run("df = df.T", "later")
    reply = chat.run(cell, "c1")
    sent = server.requests[0].turns[0][1]
    assert (
        "df in fit() is a DataFrame of shape (1, 2), columns 'price' (float64), 'units' (int64)\n"
        "weights in fit() is a ndarray of shape (3, 4), dtype float64\n"
    ) in sent
    assert "98765" not in sent and "unnamed" not in sent

    cells = [
        new_code_cell(chat.setup, id="setup"),
        new_code_cell("fit(np.ones((3, 4)))", id="bad", outputs=as_saved(failed)),
        new_code_cell(cell, id="c1", outputs=as_saved(reply)),
    ]
    nbformat.write(new_notebook(cells=cells), tmp_path / "analysis.ipynb")
    chat.restart()
    chat.run(chat.setup, "setup")
    assert "Not found" not in str(chat.run(cell, "c1").outputs)
    assert len(server.requests) == 1


def test_outputs_has_the_cells_with_bounded_outputs_and_notebook_has_none(chat, server):
    chat.run("print(6 * 7)", "short")
    chat.run("for n in range(5000): print('line', n)", "long")
    result = chat.run("%%chat\nSee @outputs", "c1")
    chat.run("%%chat\nSee @notebook", "c2")
    outputs, notebook = (request.turns[-1][1] for request in server.requests)
    assert "print(6 * 7)\n--- its output\n42" in outputs
    assert "\nline 0\n" in outputs and "\nline 4999\n" in outputs and len(outputs) < 5000
    assert "sent without the middle of 1 long output" in result.data("text/plain")[-1]
    assert "print(6 * 7)" in notebook and "\n42" not in notebook
