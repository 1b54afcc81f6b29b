"""A purged turn in a notebook: never sent again, never taken back, and gone from the outputs."""

import shutil

import msgspec
import pytest
from PIL import Image

from notebook_chat import ChatError
from tests.support.server import Script

PURGE = "%chat forget 1 --purge"
CHAT, CALL = "%%chat\nprivate matter", 'print(ask("private matter").text)'


@pytest.fixture
def asked(notebook, server):
    """Runs a private first cell and two more."""

    def run(first=CHAT):
        server.script(Script("private reply"))
        notebook.run("c1", first)
        notebook.chat("c2", "two")
        notebook.chat("c3", "three")
        notebook.save()
        return notebook

    return run


@pytest.fixture
def stays_erased(server, tmp_path):
    """Checks that nothing was sent after `count` requests, and that no log has the text."""

    def check(count):
        assert [request.turns for request in server.requests[count:]] == []
        files = (path for path in tmp_path.rglob("*") if ".notebook_chat" in path.parts)
        assert [p for p in files if p.is_file() and b"private" in p.read_bytes()] == []

    return check


@pytest.mark.parametrize("first", [CHAT, CALL], ids=["chat", "ask"])
@pytest.mark.parametrize("kept", [True, False], ids=["line kept", "line deleted"])
@pytest.mark.parametrize("where", ["same", "restart", "cleared", "headless", "mailed", "ci"])
def test_run_all_goes_past_an_erased_turn_and_sends_nothing(
    asked, open_notebook, mail, stays_erased, sent, first, kept, where
):
    notebook = asked(first)
    notebook.run("p", PURGE)
    notebook.chat("c4", "four")
    if not kept:
        notebook.delete("p")
    if where == "cleared":
        notebook.outputs.clear()
    notebook.save()
    if where in ("restart", "cleared"):
        notebook.restart()
    elif where == "headless":
        notebook = open_notebook(mode="headless", live=False).load()
    elif where == "mailed":
        notebook = mail(notebook)
    elif where == "ci":
        notebook = mail(notebook, mode="headless", live=False, offline=True)
    for _ in range(1 if notebook.mode == "headless" else 2):
        assert notebook.run_all() == [f"reply {n} from a" for n in (2, 3, 4)]
        stays_erased(4)
    assert "This turn was erased" in notebook.text("c1") + "".join(notebook.told)
    if where != "ci":
        notebook.chat("c5", "five")
        assert sent() == ["two", "three", "four", "five"]


@pytest.mark.parametrize("first", [CHAT, CALL], ids=["chat", "ask"])
@pytest.mark.parametrize("mailed", [False, True], ids=["here", "mailed"])
def test_a_reworded_prompt_is_a_new_turn_that_the_old_line_spares(
    asked, mail, server, sent, first, mailed
):
    notebook = asked(first)
    notebook.run("p", PURGE)
    notebook = mail(notebook) if mailed else notebook
    notebook.cells["c1"] = first.replace("private", "public")
    notebook.run_all()
    notebook.save()
    notebook.restart()
    notebook.run_all()
    notebook.chat("c4", "four")
    assert (sent(), len(server.requests)) == (["public matter", "two", "three", "four"], 7)


@pytest.mark.parametrize("change", ["none", "reworded", "deleted"])
def test_a_headless_run_that_is_not_told_its_notebook(asked, open_notebook, server, sent, change):
    notebook = asked()
    notebook.run("p", PURGE)
    if change == "reworded":
        notebook.chat("c1", "public matter")
    elif change == "deleted":
        notebook.delete("c1")
    before = len(server.requests)
    headless = open_notebook("unknown.ipynb", notebook.cells, mode="headless", live=False)
    headless.run_all()
    headless.chat("c4", "four")
    assert sent() == ["public matter"] * (change == "reworded") + ["two", "three", "four"]
    assert not any(b"private" in request.raw for request in server.requests[before:])


@pytest.mark.parametrize(
    "source", [CHAT, "%%chat --fresh -m gone/b\nprivate matter", "%%chat --code\nPrivate  matter "]
)
def test_the_prompt_is_refused_in_any_cell_and_with_any_option(asked, stays_erased, source):
    notebook = asked()
    notebook.run("p", PURGE)
    notebook.run("new", "%chat new")
    for cell in ("c1", "twin"):
        notebook.run(cell, source)
        assert "This turn was erased" in notebook.text(cell)
    stays_erased(3)
    assert notebook.inserted == []


def test_another_notebook_of_the_folder_may_ask_the_same(asked, open_notebook, sent):
    asked().run("p", PURGE)
    assert open_notebook("other.ipynb").run("other", CHAT).text == "reply 4 from a"


def test_a_cell_with_to_fails(asked, stays_erased):
    notebook = asked("%%chat --to answer\nprivate matter")
    notebook.run("p", PURGE)
    notebook.restart()
    with pytest.raises(ChatError, match="nothing to bind to answer"):
        notebook.run("c1")
    assert "answer" not in notebook.variables
    stays_erased(3)


def test_an_edit_that_was_not_run_is_erased_with_its_turn(asked, shown, stays_erased):
    notebook = asked()
    notebook.cells["c1"] += ", with more"
    shown(notebook)
    notebook.run("p", PURGE)
    notebook.run_all()
    stays_erased(3)


def test_an_attachment_is_gone_with_its_turn(asked, notebook, server, stays_erased, tmp_path):
    (tmp_path / "rows.txt").write_text("private rows")
    asked("%%chat\nRead @rows.txt").run("p", PURGE)
    notebook.run_all()
    (tmp_path / "rows.txt").unlink()
    notebook.run_all()
    stays_erased(3)
    notebook.try_run("c1", "%%chat\nNow read @rows.txt")
    notebook.chat("c4", "four")
    assert not any(b"private" in request.raw for request in server.requests[3:])


def test_a_figure_that_the_cell_still_shows_is_not_attached(notebook, server, add_tool):
    @add_tool
    def draw() -> object:
        """Draws."""
        return Image.new("RGB", (8, 8), "red")

    server.script(Script(calls=[("draw", {})]))
    notebook.run("c1", "%%chat --tools\nprivate matter")
    assert server.requests[-1].images == 1
    notebook.save()
    notebook.restart()
    notebook.run("p", PURGE)
    notebook.chat("c2", "What is in @plot?")
    assert [request.images for request in server.requests] == [0, 1, 0]


def test_turns_replay_through_two_purges_and_a_forget_line(asked, mail, stays_erased):
    notebook = asked()
    notebook.run("f", "%chat forget 2")
    notebook.chat("c4", "four")
    notebook.run("p", PURGE)
    notebook.chat("c5", "five")
    notebook.run("q", "%chat forget 3 --purge")
    for each in (mail(notebook), notebook):
        assert each.run_all() == [f"reply {n} from a" for n in (2, 4, 5)]
    stays_erased(5)


@pytest.mark.parametrize("restart", [False, True], ids=["same kernel", "later kernel"])
def test_outputs_are_replaced_or_named(asked, server, live, stays_erased, sent, mail, restart):
    notebook = asked()
    server.script(Script("private summary"))
    views = {"s": "compact", "v": "", "t": "trajectory", "r": "request 1", "l": "sessions"}
    for cell, command in views.items():
        notebook.run(cell, f"%chat {command}")
    notebook.insert(8, "twin", CHAT, notebook.outputs["c1"])
    holding = ["c1", *views, "twin"]
    assert [c for c in notebook.cells if "private" in str(notebook.outputs[c])] == holding
    notebook.save()
    if restart:
        notebook.restart()
    notebook.run("p", PURGE)
    assert "history.sqlite" in notebook.printed and "cell's own text" in notebook.printed
    left = [n for n, c in enumerate(notebook.cells, 1) if "private" in str(notebook.outputs[c])]
    assert left == ([] if live else [1, 4, 5, 6, 7, 8, 9] if restart else [9])
    assert [int(line.split()[1]) for line in notebook.told if "may still show" in line] == left

    copy = mail(notebook)
    copy.chat("c4", "four")
    assert sent() == ["two", "three", "four"] and b"private" not in server.requests[-1].raw
    stays_erased(5)


def test_a_summary_of_only_erased_turns_does_not_stop_run_all(notebook, stays_erased):
    notebook.cells = {"c1": CHAT, "s": "%chat compact", "p": PURGE}
    notebook.run_all()
    notebook.run_all()
    stays_erased(2)


def test_one_call_of_a_loop_is_erased_and_the_others_replay(notebook, mail, server, stays_erased):
    notebook.run("c1", 'for row in "a", "private", "c":\n    print(ask(row).text)')
    notebook.run("p", "%chat forget 2 --purge")
    assert "Cell 1 may still show erased turn 2" in notebook.told[-1]
    notebook.delete("p")
    for each in (mail(notebook), notebook):
        each.run("c1")
        assert each.printed.splitlines() == ["reply 1 from a", "", "reply 3 from a"]
    mail(notebook, "later/mailed.ipynb").run("c1")
    stays_erased(3)


def test_a_loop_that_purges_each_turn_does_so_with_new_rows(notebook, server, stays_erased):
    loop = "for row in {}:\n    ask(f'private {{row}}')\n    session().forget(purge=True)"
    for rows in ([1, 2], [2, 3, 4]):
        notebook.run("c1", loop.format(rows))
    assert [each.turns for each in server.requests] == [
        [("user", f"private {row}")] for row in (1, 2, 3, 4)
    ]
    stays_erased(4)


def test_a_turn_asked_apart_with_the_same_prompt_is_named(notebook, server):
    notebook.cells = {"c1": CHAT, "c2": CHAT, "p": PURGE}
    notebook.run_all()
    assert "Turn 2 was asked apart" in notebook.told[0]
    assert (notebook.run_all(), len(server.requests)) == (["reply 2 from a"], 2)


def test_a_copy_of_the_notebook_loses_that_turn_and_no_other(asked, open_notebook, sent, tmp_path):
    notebook = asked()
    shutil.copy(notebook.path, tmp_path / "copy.ipynb")
    copy = open_notebook("copy.ipynb").load()
    copy.chat("c1", "its own")
    copy.save()
    copy.restart()
    notebook.run("p", PURGE)
    assert not any(b"private" in log.read_bytes() for log in tmp_path.rglob("*.jsonl"))
    copy.chat("c4", "four")
    assert sent() == ["its own", "two", "three", "four"]


def test_delete_removes_drafts_names_copies_and_forgets_no_erasure(asked, server, tmp_path):
    notebook = asked()
    notebook.run("e", "%chat export chat.md")
    notebook.run("p", PURGE)
    log = notebook.session.path
    draft = shutil.copy(log, log.with_name(".draft-abc"))
    notebook.run("d", f"%chat delete {log.stem}")
    assert not draft.exists() and "chat.md has some of that conversation" in notebook.told[-1]
    notebook.cells, notebook.outputs = {"c1": CHAT}, {}
    notebook.save()
    notebook.restart()
    assert (notebook.run_all(), len(server.requests)) == ([], 3)


def test_a_turn_that_format_1_purged_is_not_asked_again(notebook, server, stays_erased, sent):
    """The log is as that format's purge left one, with no digest of the prompt."""
    route = {"route": "lab/a"}
    events = [
        {"type": "session/start", "format": 1, "id": "a" * 32, "origin": "a" * 32},
        {"type": "session/bind", "notebook": str(notebook.path)},
        {"type": "cell/run", "entry": 1, "cell": "c1", "magic": True},
        {
            "type": "turn/start",
            "version": 1,
            "turn": 1,
            "selection": route,
            "key": "",
            "context": 0,
        },
        {"type": "user/message", "version": 1, "step": 1, "message": {"role": "user"}},
        {"type": "turn/end", "version": 1, "status": "done"},
    ]
    log = notebook.path.parent / ".notebook_chat" / "analysis-000000.jsonl"
    log.parent.mkdir()
    numbered = [event | {"seq": seq} for seq, event in enumerate(events)]
    log.write_bytes(msgspec.json.Encoder().encode_lines(numbered))
    notebook.cells = {"c1": CHAT, "p": PURGE}
    notebook.save()
    for _ in range(2):
        notebook.restart()
        notebook.run_all()
    stays_erased(0)
    notebook.chat("c1", "public matter")
    notebook.run("p")
    notebook.chat("c2", "two")
    assert sent() == ["public matter", "two"]
