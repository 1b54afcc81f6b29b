"""Which route a cell runs on, and when it is answered from the log."""

import shutil
import threading

import pytest

from notebook_chat import ChatError
from tests.support.server import Script


def models(server, since):
    return [request.model for request in server.requests[since:]]


def switch_in_mid_stream(notebook, server, route):
    """Picks that route when the next reply is under way."""
    server.script(held := Script("half of it", hold_after=4))
    session = notebook.session
    threading.Thread(
        target=lambda: held.held.wait(30) and session._conversation.pick(route)
    ).start()


@pytest.fixture
def mixed(notebook):
    """c1 from a line, c2 from the dropdown, c3 with -m, c4 from a second line."""
    notebook.run("m1", "%chat model lab/a")
    notebook.chat("c1", "one")
    notebook.session._conversation.pick("lab/b")
    notebook.chat("c2", "two")
    notebook.chat("c3", "three", model="other/c")
    notebook.run("m2", "%chat model lab/d")
    notebook.chat("c4", "four")
    notebook.save()
    return notebook


REPLIES = ["reply 1 from a", "reply 2 from b", "reply 3 from c", "reply 4 from d"]


def test_restart_and_run_all_needs_no_server_and_no_provider(mixed, server):
    mixed.settings["providers"] = {}
    mixed.restart()
    lookups = len(server.lookups)
    assert mixed.run_all() == REPLIES
    assert (len(server.requests), len(server.lookups)) == (4, lookups)


def test_run_all_after_an_edit_keeps_each_cell_on_its_route(mixed, server):
    mixed.cells["c1"] += ", edited"
    mixed.session._conversation.pick("other/z")
    mixed.run_all()
    assert models(server, 4) == ["a", "b", "c", "d"]


def test_undoing_an_edit_replays_the_earlier_versions(mixed, server):
    mixed.cells["c1"] += ", edited"
    mixed.run_all()
    mixed.cells["c1"] = "%%chat\none"
    assert (mixed.run_all(), len(server.requests)) == (REPLIES, 8)


@pytest.mark.parametrize("by_line", [False, True])
def test_a_pick_moves_the_next_chat_cell_alone(mixed, server, by_line):
    if by_line:
        mixed.run("m3", "%chat model other/z")
    else:
        mixed.session._conversation.pick("other/z")
    mixed.run("c1")
    mixed.run("c2")
    assert models(server, 4) == ["z", "b"]


def test_an_edited_line_moves_the_cells_that_came_from_it(mixed, server):
    mixed.chat("c5", "five")
    mixed.cells["m2"] = "%chat model lab/e"
    mixed.restart()
    mixed.run_all()
    assert models(server, 5) == ["e", "e"]


def test_an_unchanged_line_sets_the_selection_for_new_cells_only(mixed, server):
    mixed.run("m1")
    assert mixed.run("c4").text == "reply 4 from d"
    mixed.chat("c5", "five")
    assert models(server, 4) == ["a"]


def test_adding_changing_and_removing_m(mixed, server):
    for model in ("lab/x", "lab/y", None):
        mixed.chat("c1", "one", model=model)
    assert models(server, 4) == ["x", "y", "d"]


def test_the_selection_resumes(mixed, server):
    mixed.session._conversation.pick("other/z", "high")
    mixed.restart()
    assert mixed.run("c1").text == "reply 1 from a"
    mixed.chat("c5", "five")
    assert (models(server, 4), server.requests[4].body["reasoning_effort"]) == (["z"], "high")


def test_fresh_asks_again(mixed):
    assert mixed.run("c4", "%%chat --fresh\nfour").text == "reply 5 from d"
    assert mixed.chat("c4", "four").text == "reply 5 from d"


@pytest.mark.parametrize("model", [None, "lab/m"])
def test_a_turn_switched_mid_stream_replays_whole_and_m_asks_its_own_model_anew(
    notebook, server, model
):
    switch_in_mid_stream(notebook, server, "lab/b")
    session = notebook.session
    notebook.chat("c1", "one", model=model)
    before = session.messages
    notebook.restart()
    assert (notebook.run_all(), notebook.session.messages) == (["reply 2 from b"], before)
    notebook.chat("c1", "edited", model=model)
    assert models(server, 2) == ["m" if model else "b"]


def test_a_turn_that_broke_off_is_asked_again_unless_others_follow(notebook, server):
    server.script(Script("half", cut=True), Script("half again", cut=True))
    notebook.try_run("c1", "%%chat\none")
    notebook.try_run("c1")
    notebook.chat("c2", "two")
    assert (notebook.run_all(), len(server.requests)) == (["half again", "reply 3 from a"], 3)
    notebook.delete("c2")
    assert notebook.run_all() == ["reply 4 from a"]


def test_a_comparison_replays_with_its_pick(notebook, server):
    notebook.run("c1", "%%chat -m lab/a -m lab/b\none")
    notebook.session._conversation.choose(notebook.session._conversation.log.contents.versions[2])
    notebook.outputs.clear()
    notebook.save()
    notebook.restart()
    assert (notebook.run("c1").route, len(server.requests)) == ("lab/b", 2)


@pytest.fixture
def recorded(notebook, tmp_path):
    """The cells of a notebook that keeps its conversation in a file of its own."""
    notebook.run("o", f"%chat open {tmp_path / 'kept.jsonl'}")
    notebook.run("m", "%chat model lab/a")
    notebook.chat("c1", "continue")
    notebook.chat("gone", "continue")
    notebook.delete("gone")
    notebook.session._conversation.pick("lab/b")
    notebook.chat("c2", "continue")
    notebook.run("f", "%chat forget")
    notebook.chat("c3", "three")
    notebook.close()
    return notebook.cells


RECORDED = ["reply 1 from a", "reply 3 from b", "reply 4 from b"]


@pytest.mark.parametrize("offline", [False, True])
def test_a_headless_run_replays_and_writes_nothing(recorded, open_notebook, tmp_path, offline):
    (tmp_path / "kept.jsonl.lock").unlink(missing_ok=True)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert open_notebook(cells=recorded, mode="headless", offline=offline).run_all() == RECORDED
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_offline_a_cell_that_cannot_replay_fails(recorded, open_notebook, server):
    run = open_notebook(cells=recorded | {"c3": "%%chat\nnew"}, mode="headless", offline=True)
    with pytest.raises(ChatError, match="Offline, and no recorded reply of lab/a fits"):
        run.run_all()
    assert len(server.requests) == 4


def test_headless_history_holds_only_the_turns_of_this_run(recorded, open_notebook, sent):
    cells = {"o": recorded["o"], "c": "%%chat\nnew"}
    open_notebook(cells=cells, mode="headless").run_all()
    assert sent() == ["new"]


def test_a_headless_run_follows_an_edited_model_line(recorded, open_notebook, server):
    open_notebook(cells=recorded | {"m": "%chat model lab/e"}, mode="headless").run_all()
    assert models(server, 4) == ["e", "b", "b"]


def test_a_headless_run_replays_the_saved_outputs_and_else_starts_clean(three, open_notebook):
    assert open_notebook(cells=three.cells, mode="headless").run_all()[0] == "reply 1 from a"
    three.outputs.clear()
    three.save()
    assert open_notebook(cells=three.cells, mode="headless").run_all()[0] == "reply 4 from a"
    three.restart()
    assert three.run_all()[0] == "reply 1 from a"


def test_the_notebook_replays_what_a_headless_run_recorded(open_notebook, tmp_path, server):
    cells = {"o": f"%chat open {tmp_path / 'kept.jsonl'}", "1": "%%chat\nx", "2": "%%chat\nx"}
    headless = open_notebook(cells=cells, mode="headless")
    replies = headless.run_all()
    headless.close()
    notebook = open_notebook(cells=cells)
    notebook.save()
    assert (notebook.run_all(), len(server.requests)) == (replies, 2)


def test_a_terminal_appends(recorded, open_notebook, sent):
    cells = {"o": recorded["o"], "c": "%%chat\nthree"}
    terminal = open_notebook(cells=cells, mode="terminal")
    terminal.run_all()
    terminal.run("c")
    assert sent() == ["continue", "three", "three", "three"]


def test_a_cell_stays_on_the_route_that_took_over_in_mid_stream(notebook, server):
    notebook.run("m", "%chat model lab/a")
    switch_in_mid_stream(notebook, server, "other/b")
    for prompt in ("one", "edited", "edited again"):
        notebook.chat("c1", prompt)
    notebook.run_all()
    assert models(server, 0) == ["a", "b", "b", "b"]


def test_an_effort_line_follows_the_line_that_its_route_came_from(notebook, server):
    notebook.run("m", "%chat model other/far")
    notebook.run("e1", "%chat model --effort high")
    notebook.chat("c1", "one")
    notebook.session._conversation.pick("lab/b")
    notebook.run("e2", "%chat model --effort low")
    notebook.chat("c2", "two")
    notebook.cells["m"] = "%chat model lab/near"
    notebook.run_all()
    asked = [(request.model, request.body["reasoning_effort"]) for request in server.requests[2:]]
    assert asked == [("near", "high"), ("b", "low")]


def test_a_bad_default_blocks_nothing_and_can_be_put_right(open_notebook, server):
    open_notebook("a.ipynb", model="opnai/gpt").chat("x", "one", model="lab/x")
    notebook = open_notebook(model="lab/typo")
    server.script(Script(status=404))
    notebook.try_run("c1", "%%chat\none")
    notebook.settings["model"] = "lab/a"
    notebook.restart()
    notebook.run("c1")
    notebook.settings["model"] = "lab/later"
    notebook.save()
    notebook.restart()
    notebook.chat("c2", "two")
    assert models(server, 0) == ["x", "typo", "a", "a"]


def test_a_headless_run_keeps_the_route_of_a_line_that_was_deleted(
    recorded, notebook, open_notebook
):
    notebook.save()
    notebook.restart()
    notebook.run("scratch", "%chat model other/z")
    reply = notebook.chat("c4", "four").text
    notebook.delete("scratch")
    notebook.run("python", "x = 1")
    notebook.close()
    headless = open_notebook(cells=notebook.cells, mode="headless", offline=True)
    assert headless.run_all() == [*RECORDED, reply]


def test_a_clone_drops_the_turns_whose_cells_it_lacks(recorded, open_notebook, tmp_path, sent):
    shutil.rmtree(tmp_path / ".notebook_chat")
    clone = open_notebook(cells={name: recorded[name] for name in ("o", "m", "c3")})
    clone.save()
    clone.run_all()
    assert sent() == ["three"]


def test_a_headless_run_outdates_the_one_before_it(open_notebook, open_session, tmp_path):
    for second in ("two", "edited"):
        cells = {"o": f"%chat open {tmp_path / 'chat.jsonl'}", "1": "%%chat\none"}
        run = open_notebook(cells=cells | {"2": f"%%chat\n{second}"}, mode="headless")
        run.run_all()
        run.close()
    assert [message.text for message in open_session().messages[::2]] == ["one", "edited"]


def test_m_asks_its_model_again_after_a_switch_in_mid_run(notebook, server):
    switch_in_mid_stream(notebook, server, "other/c")
    assert notebook.chat("c1", "one", model="lab/b").route == "other/c"
    assert notebook.run("c1", "%%chat -m lab/b --fresh\none").route == "lab/b"


SET_UP = "%load_ext notebook_chat\n%chat model lab/a"


@pytest.mark.parametrize("set_up", [f"# {SET_UP}", "%chat model lab/a"], ids=["set-up", "line"])
@pytest.mark.parametrize("restart", [True, False], ids=["restart", "same kernel"])
@pytest.mark.parametrize("by_line", [True, False], ids=["chosen by a line", "picked"])
def test_the_set_up_cell_and_run_all_leave_the_selection(
    notebook, server, set_up, restart, by_line
):
    notebook.run("setup", set_up)
    notebook.chat("c1", "one")
    if by_line:
        notebook.run("scratch", "%chat model other/b")
        notebook.delete("scratch")
    else:
        notebook.session._conversation.pick("other/b")
    notebook.save()
    if restart:
        notebook.restart()
    if restart or "load_ext" in set_up:
        notebook.run("setup")
        assert notebook.session.selection.route == "other/b"
    notebook.run_all()
    notebook.chat("c2", "two")
    assert models(server, 0) == ["a", "b"]


def test_run_all_gives_a_new_cell_the_line_above_it_and_ends_on_the_selection(mixed, server):
    mixed.insert(2, "new", "%%chat\nnew")
    mixed.save()
    mixed.restart()
    mixed.run_all()
    assert (models(server, 4)[0], mixed.session.selection.route) == ("a", "lab/d")


def test_a_select_in_python_holds_for_the_rest_of_its_cell(notebook, server):
    loop = "for route in 'lab/x', 'lab/y':\n    session().select(route)\n    ask(route)"
    notebook.run("loop", loop)
    notebook.session._conversation.pick("lab/b")
    notebook.save()
    notebook.restart()
    notebook.run("loop", loop + "\nask('more')")
    assert (models(server, 0), notebook.session.selection.route) == (["x", "y", "y"], "lab/b")


def test_to_and_code_do_not_change_what_is_asked(notebook, server):
    server.script(Script("```python\nx = 1\n```"))
    notebook.run("c1", "%%chat --to a\none")
    notebook.chat("c2", "two")
    notebook.cells["c1"] = "%%chat --to b --code\none"
    for _ in range(2):
        notebook.run_all()
    assert (len(server.requests), notebook.inserted) == (2, ["x = 1"])
    assert notebook.variables["b"] == notebook.variables["a"]


def test_a_new_cell_with_the_words_of_an_unsaved_one_is_a_new_turn(notebook, sent):
    notebook.run("setup", "%chat model lab/a")
    notebook.save()
    notebook.chat("c1", "continue")
    notebook.restart()
    assert notebook.chat("c2", "continue").text == "reply 2 from a"
    assert sent() == ["continue"] * 2


def test_rows_that_are_asked_and_forgotten_are_each_asked_alone(notebook, server):
    loop = "for row in {}:\n    ask(row)\n    session().forget()"
    for rows in (["a", "b", "c"], ["x", "a", "y", "z"], ["z", "b"]):
        notebook.run("loop", loop.format(rows))
        assert notebook.session.messages == []
    assert {len(request.turns) for request in server.requests} == {1}


def test_a_replay_in_the_notebook_leaves_the_committed_log_as_it_was(recorded, notebook, tmp_path):
    notebook.save()
    before = (tmp_path / "kept.jsonl").read_bytes()
    for clone in (False, True):
        if clone:
            shutil.rmtree(tmp_path / ".notebook_chat")
        notebook.restart()
        assert notebook.run_all() == RECORDED
    assert (tmp_path / "kept.jsonl").read_bytes() == before


@pytest.mark.parametrize("ending", [Script("Half", cut=True), Script(status=403)])
def test_a_fresh_attempt_that_breaks_leaves_the_finished_reply(notebook, server, ending):
    notebook.run("c1", "%%chat --to answer\none")
    server.script(ending)
    with pytest.raises(ChatError, match="earlier reply stays"):
        notebook.run("c1", "%%chat --fresh --to answer\none")
    assert notebook.text("c1") == notebook.variables["answer"] == "reply 1 from a"
    assert notebook.session.messages[-1].text == "reply 1 from a"
