"""One cell, one turn: re-runs, order, deletion, and lines that belong to their cell."""

import pytest

from notebook_chat import ChatError
from tests.support.front_end import records_in
from tests.support.notices import notice, notices_in
from tests.support.server import Script


def test_the_same_words_in_two_cells_are_two_turns(notebook, sent):
    notebook.chat("c1", "continue")
    notebook.chat("c2", "continue")
    notebook.save()
    notebook.restart()
    notebook.chat("c3", "continue")
    assert sent() == ["continue"] * 3


def test_a_rerun_sees_the_turns_above_and_later_turns_stay(three, sent):
    three.chat("c2", "edited")
    assert sent() == ["one", "edited"]
    three.chat("c4", "four")
    assert sent() == ["one", "edited", "three", "four"]


@pytest.mark.parametrize(
    ("source", "standing", "history"),
    [
        ("%%chat --fresh\ntwo", "earlier reply stays", ["one", "two", "three", "four"]),
        ("%%chat -m lab/b\ntwo", "earlier reply stays", ["one", "two", "three", "four"]),
        ("%%chat\nedited", "prompt is not in", ["one", "three", "four"]),
    ],
)
def test_a_rerun_with_no_reply_leaves_the_last_answer_to_that_text(
    three, server, sent, source, standing, history
):
    server.script(Script(status=403))
    with pytest.raises(ChatError, match=standing):
        three.run("c2", source)
    three.chat("c4", "four")
    assert sent() == history


def test_a_changed_boundary_gets_its_notice_logged_by_the_next_step(three, server):
    three.chat("c2", "two", model="lab/b")
    three.chat("c4", "four")
    there, back = notice("lab/a", "lab/b"), notice("lab/b", "lab/a")
    assert notices_in(server.requests[-1]) == [there, back]
    assert server.requests[-1].turns[4] == ("user", f"three\n\n{back}")
    logged = [e for e in three.session.events if e.type == "user/message" and e.previous]
    assert [(event.message.text, event.version) for event in logged] == [(there, 4), (back, 3)]

    three.delete("c2")
    three.chat("c5", "five")
    assert notices_in(server.requests[-1]) == []


@pytest.mark.parametrize("live", [False])
def test_an_unsaved_cell_goes_last_and_its_reply_says_so(three, sent):
    three.move("c3", 0)
    three.save()
    three.chat("c4", "four")
    three.chat("c5", "five")
    assert sent() == ["three", "one", "two", "four", "five"]
    assert "was saved, so it was put after turn 2." in three.text("c4")
    three.cells["c6"] = "%%chat\nsix"
    three.save()
    three.run("c6")
    assert "saved" not in three.text("c6")


def test_a_saved_cell_that_runs_for_the_first_time_takes_its_place(three, sent):
    three.cells["new"] = "%%chat\nbetween"
    three.move("new", 1)
    three.save()
    three.run("new")
    assert sent() == ["one", "between"]


def reported_deleted(notebook):
    notebook.run("python", "x = 1")  # the save is older than this, and so than the deletion
    notebook.delete("c2")
    notebook.run("python", "x = 1")


def saved_without(notebook):
    del notebook.cells["c2"]
    notebook.save()


def saved_without_then_restarted(notebook):
    del notebook.cells["c2"]
    notebook.save()
    notebook.restart()


def reported_before_the_log_is_open(notebook):
    notebook.restart()
    reported_deleted(notebook)


def made_markdown(notebook):
    notebook.cells["c2"] = "markdown:" + notebook.cells["c2"]
    notebook.save()


def run_as_python(notebook):
    notebook.run("c2", "x = 1")


@pytest.mark.parametrize(
    "leave",
    [
        reported_deleted,
        saved_without,
        saved_without_then_restarted,
        reported_before_the_log_is_open,
        made_markdown,
        run_as_python,
    ],
)
def test_a_turn_leaves_with_its_cell_and_a_later_save_restores_it(three, sent, leave):
    cells = dict(three.cells)
    leave(three)
    three.chat("c4", "four")
    assert sent() == ["one", "three", "four"]

    three.cells = cells | {"c4": three.cells["c4"]}
    three.save()
    three.chat("c5", "five")
    assert sent() == ["one", "two", "three", "four", "five"]


def test_a_cell_that_was_cut_and_pasted_back_keeps_its_turn_when_run(three, server):
    three.deleted.append("c2")
    assert (three.run("c2").text, len(server.requests)) == ("reply 2 from a", 3)
    assert len(three.session.messages) == 6


def test_a_chat_cell_that_fails_early_keeps_its_turn(three):
    three.try_run("c2", "%%chat -m nowhere/x\ntwo")
    assert len(three.session.messages) == 6


def test_python_calls_belong_to_their_cell_too(notebook, server, sent):
    notebook.run("c1", "ask('x')\nask('y')\nask('z')")
    notebook.run("c1")
    assert len(server.requests) == 3
    notebook.run("c1", "ask('y')\nask('x')")
    notebook.chat("c2", "next")
    assert sent() == ["y", "x", "next"]


def test_a_system_prompt_holds_for_the_turns_below_it(notebook, server):
    notebook.chat("c1", "one")
    notebook.run("s", "%chat system Be brief.")
    notebook.chat("c2", "two")
    notebook.chat("c1", "one again")
    notebook.run("s", "%chat system Be terse.")
    notebook.run("c2")
    notebook.delete("s")
    notebook.run("c2")
    assert [request.system for request in server.requests] == ["", "Be brief.", "", "Be terse.", ""]


def test_a_line_added_above_a_call_in_one_cell_holds_for_it(notebook, server):
    notebook.run("c1", "ask('x')")
    notebook.run("c1", "%chat system Be brief.\nask('x')")
    assert server.requests[-1].system == "Be brief."


def test_forget_means_the_same_turn_when_run_again(three, server, sent):
    three.run("f", "%chat forget")
    three.chat("c4", "four")
    three.run("f")
    three.chat("c5", "five")
    assert sent() == ["one", "two", "four", "five"]
    three.restart()
    three.run_all()
    assert len(server.requests) == 5


def test_compact_is_not_paid_for_twice(three, server):
    three.run("k", "%chat compact")
    three.chat("c4", "four")
    three.restart()
    three.run_all()
    assert len(server.requests) == 5


def test_new_reopens_its_session_and_each_cell_returns_to_its_own(notebook, server, sent):
    notebook.chat("c1", "one")
    first = notebook.session.path
    notebook.run("n", "%chat new")
    notebook.chat("c2", "two")
    second = notebook.session.path
    assert (sent(), first != second) == (["two"], True)

    for save in (False, True):
        if save:
            notebook.save()
        notebook.restart()
        assert notebook.run_all() == ["reply 1 from a", "reply 2 from a"]
        assert notebook.session.path == second
    notebook.chat("c1", "one, edited")
    assert (sent(), notebook.session.path) == (["one, edited"], first)
    notebook.restart()
    notebook.chat("c3", "three")
    assert sent() == ["two", "three"]


def test_new_in_a_scratch_cell_outlives_the_cell(three, sent):
    three.run("scratch", "%chat new")
    three.chat("c4", "four")
    three.delete("scratch")
    three.save()
    three.restart()
    three.chat("c5", "five")
    assert sent() == ["four", "five"]


@pytest.mark.parametrize("run", [True, False])
def test_new_between_answered_cells_divides_them(three, sent, shown, run):
    three.insert(1, "n", "%chat new")
    shown(three)
    if run:
        three.run("n")
    three.chat("c4", "four")
    assert sent() == ["two", "three", "four"]
    three.insert(1, "c5", "%%chat\nfive")
    shown(three)
    three.run("c5")
    assert sent() == ["one", "five"]


def test_a_cell_belongs_to_the_conversation_that_it_is_put_in(three, sent, shown):
    for name, prompt in (("n1", "four"), ("n2", "five")):
        three.run(name, "%chat new")
        three.chat(prompt, prompt)
        three.delete(name)
    three.save()
    three.restart()
    for position, history in ((5, ["five"]), (4, ["four"]), (2, ["one", "two"])):
        three.insert(position, f"at{position}", "%%chat\nnew")
        shown(three)
        three.run(f"at{position}")
        assert sent() == [*history, "new"]


def test_the_first_reply_after_new_shows_the_break_and_numbers_go_on(three):
    three.run("scratch", "%chat new")
    three.chat("c4", "four")
    three.chat("c5", "five")
    assert ["starts another conversation" in three.text(f"c{n}") for n in range(1, 6)] == [
        *(False, False, False, True, False)
    ]
    assert [records_in(three.outputs[f"c{n}"])[0]["turn"] for n in range(1, 6)] == [1, 2, 3, 4, 5]


def test_the_break_outlives_the_reply_that_showed_it(three, sent):
    three.run("scratch", "%chat new")
    three.chat("c4", "four")
    three.chat("c5", "five")
    three.delete("scratch")
    three.delete("c4")
    three.save()
    three.restart()
    three.chat("c6", "six")
    assert sent() == ["five", "six"]


def test_open_goes_back_to_an_earlier_session_with_its_selection(three, server, sent):
    name = three.session.path.stem
    three.run("n", "%chat new\n%chat model lab/b")
    three.chat("c4", "four")
    three.run("o", f"%chat open {name}")
    three.chat("c5", "five")
    assert (sent(), server.requests[-1].model) == (["one", "two", "three", "five"], "a")


def test_deleting_the_main_log_keeps_the_session_after_it(three, sent):
    main = three.session.path
    three.run("n", "%chat new")
    three.chat("c4", "four")
    assert three.conversations.delete(main.stem)
    assert not list(main.parent.glob(f"{main.stem}*"))
    three.save()
    three.restart()
    three.chat("c5", "five")
    assert (sent(), three.conversations.delete(main.stem)) == (["four", "five"], False)


def test_a_session_that_another_kernel_uses_is_not_deleted(three, open_notebook):
    with pytest.raises(ChatError, match="Another kernel"):
        open_notebook("second.ipynb").conversations.delete(three.session.path.stem)
    assert three.session.path.exists()


@pytest.mark.parametrize("live", [True])
def test_the_break_is_redrawn_on_whichever_reply_is_first(three):
    def breaks():
        return [name for name in three.cells if "another conversation" in three.text(name)]

    three.run("n", "%chat new")
    three.chat("c4", "four")
    three.insert(4, "before", "%%chat\nbefore")
    three.run("before")
    assert breaks() == ["before"]
    three.delete("before")
    three.delete("n")
    three.chat("c5", "five")
    assert breaks() == ["c4"]
