"""The bar under the newest reply."""

import pytest

from tests.support.server import Script
from tests.widgets.driver import VIEW, reply_of


def test_regenerate_and_versions_change_the_output_the_variable_and_history(user, server):
    server.script(Script("Red."), Script("\n\nBlue."))
    cell = user.run("%%chat --to colour\nname a colour")
    user.click("Regenerate")
    user.until(lambda: "Blue." in reply_of(cell))
    user.sees("2 / 2")
    assert user.kernel.value("colour") == "Blue."
    user.click("‹")
    user.until(lambda: "Red." in reply_of(cell))
    assert user.kernel.value("colour") == "Red."
    assert [o["metadata"]["notebook_chat"]["turn"] for o in cell.outputs if o["metadata"]] == [1]
    user.run("%%chat\nnext")
    assert ("assistant", "Red.") in server.requests[-1].turns


def test_regenerate_streams_and_can_be_switched(user, server):
    cell = user.run("%%chat\none")
    server.script(Script("Part A and more", hold_after=6), Script("Whole."))
    user.click("Regenerate")
    user.sees("Part A")
    user.pick("lab/b")
    user.until(lambda: "Whole." in reply_of(cell))
    assert user.models_asked() == ["a", "a", "b"]


@pytest.mark.parametrize("ending", ["stop", "interrupt", "broken", "kill"])
def test_a_regenerate_that_does_not_finish_leaves_the_finished_reply(
    user, server, ending, tmp_path
):
    cell = user.run("%%chat --to answer\none")
    server.script(
        Script("Part of it", cut=True) if ending == "broken" else Script("Part of it", hold_after=4)
    )
    user.click("Regenerate")
    if ending == "kill":
        (log,) = tmp_path.glob(".notebook_chat/*.jsonl")
        user.until(lambda: b"checkpoint" in log.read_bytes())
        user.kernel.kill()
        user.kernel.restart()
        user.run(f"%load_ext notebook_chat\n%chat connect lab {server.url()}", "cell-1")
    else:
        if ending != "broken":
            user.sees("Part")
            user.click("Stop") if ending == "stop" else user.kernel.interrupt()
        user.sees("earlier reply stays", "nbc-notes")
        assert user.kernel.value("answer") == "reply 1 from a" and not user.labelled("‹")
    assert reply_of(cell) == "reply 1 from a"
    user.run("%%chat\ntwo")
    assert server.requests[-1].turns[1] == ("assistant", "reply 1 from a")


def test_the_arrows_come_back_to_the_answer_that_was_kept(user, server):
    cell = user.run("%%chat -m lab/a -m lab/b -m lab/c\nwho?")
    user.click("Keep lab/b")
    user.find("Kept: lab/b")
    user.click("Regenerate")
    user.sees("2 / 2")
    user.click("‹")
    user.sees("1 / 2")
    assert user.find("Kept: lab/b") and "lab/b (in the conversation)" in reply_of(cell)
    user.run("%%chat\nnext")
    assert server.requests[-1].turns[1][1].endswith("from b")


def test_each_reply_has_buttons_that_its_own_cell_made(user):
    """VS Code gives what a widget's callback outputs to the run that opened the widget."""
    user.run("%%chat\none", "first")
    user.run("%%chat\ntwo", "second")
    again = user.run("%%chat\none", "first")
    opened = [m["content"]["comm_id"] for m in again.messages if m["msg_type"] == "comm_open"]
    assert user.find("Regenerate") in opened
    user.click("Regenerate")
    user.until(lambda: "reply 3" in reply_of(again))


def test_without_the_plugin_a_reloaded_page_changes_nothing(user, server):
    user.run("%%chat --to answer\none")
    user.kernel.client.session.session = "another page"
    user.click("Regenerate")
    user.sees("Run the cell again")
    assert (len(server.requests), user.kernel.value("answer")) == (1, "reply 1 from a")


def test_the_dropdown_of_a_running_cell_shows_the_model_that_is_asked(user, server):
    server.script(Script("Half and more", hold_after=4))
    cell = user.start("%%chat -m lab/b\none")
    user.sees("Half")
    assert user.selected() == ["lab/b"]
    user.pick("lab/a")
    user.kernel.wait(cell)
    assert (user.models_asked(), user.selected()) == (["b", "a"], ["lab/a"])


def test_a_set_up_cell_that_gives_way_to_a_pick_shows_the_selection(user, server):
    user.run("%%chat\none")
    user.pick("lab/b")
    user.settle()
    user.kernel.restart()
    user.run(
        f"%load_ext notebook_chat\n%chat connect lab {server.url()}\n%chat model lab/a", "cell-1"
    )
    user.sees("lab/b stays selected")
    assert user.selected() == ["lab/b"]
    user.run("%%chat\ntwo")
    assert user.models_asked() == ["a", "b"] and "stays selected" not in user.text()


def test_a_failed_regenerate_says_why_and_keeps_the_reply(user, server):
    server.script(Script("Red."), Script(status=403, error="no <good>"))
    cell = user.run("%%chat\none")
    user.click("Regenerate")
    user.sees("no &lt;good&gt;", "nbc-notes")
    assert "Red." in reply_of(cell) and not cell.error
    user.click("Regenerate")
    user.until(lambda: "reply 3" in reply_of(cell))
    user.until(lambda: "good" not in user.text())


def test_regenerate_is_refused_while_a_cell_runs(user, server):
    user.run("%%chat\none")
    held = Script("Half and more", hold_after=4)
    server.script(held)
    user.start("import notebook_chat\n_ = notebook_chat.session().ask('two')")
    user.until(held.held.is_set)
    user.click("Regenerate")
    user.sees("when the kernel is idle")
    assert len(server.requests) == 2


def test_a_purged_turn_loses_its_bar_and_leaves_the_panel(user):
    user.run("%%chat\nprivate matter")
    panel = user.run("%chat")
    assert "private matter" in reply_of(panel) and user.labelled("Regenerate")
    user.run("%chat forget 1 --purge")
    user.until(lambda: not user.labelled("Regenerate") and "private matter" not in user.text())
    user.until(lambda: "private matter" not in str(panel.outputs))


def test_a_comparison_streams_side_by_side_and_the_winner_becomes_the_turn(user, server):
    scripts = {name: Script(f"From {name}. End.", hold_after=7) for name in "ab"}
    for name, script in scripts.items():
        server.script(script, model=name)
    cell = user.start("%%chat -m lab/a -m lab/b\nwho?")
    user.sees("From a.")
    user.sees("From b.")
    for script in scripts.values():
        script.release.set()
    user.kernel.wait(cell)
    before = cell.data("text/html")
    user.click("Keep lab/b")
    user.find("Kept: lab/b")
    assert cell.data("text/html") != before
    user.run("%%chat\nnext")
    answers = [text for role, text in server.requests[-1].turns if role == "assistant"]
    assert answers == ["From b. End."]


def test_passing_words_are_in_the_bar_and_not_in_the_output(user, server):
    first = user.run("%%chat\none", "kept")
    user.pick("lab/b")
    user.run("%%chat --code\ntwo")
    user.sees("The reply has no Python block")
    again = user.run("%%chat\none", "kept")
    user.sees("Replayed")
    user.sees("This cell keeps its model, lab/a. New cells use lab/b.")
    user.set("Chat", True)
    user.sees("replayed", "nbc-chat")
    assert again.data("text/html") == first.data("text/html") and len(server.requests) == 2


@pytest.mark.parametrize("first", [Script("Red."), Script(status=401)], ids=["answered", "failed"])
def test_a_cell_that_keeps_its_model_can_be_moved_to_the_selected_one(user, server, first):
    server.script(first, first, model="a")
    user.run("%%chat --fresh\none", "kept")
    user.pick("lab/b")
    user.run("%%chat\ntwo")
    user.run("%%chat --fresh\none", "kept")
    user.sees("This cell keeps its model, lab/a.")
    user.click("Use lab/b here")
    user.sees("it too asks lab/b.")
    assert not user.labelled("Use lab/b here")
    assert user.run("%%chat --fresh\none", "kept").status == "ok"
    assert user.models_asked() == ["a", "b", "a", "b"]
    user.until(lambda: "it too asks" not in user.text())


def test_the_bar_does_not_promise_a_model_that_the_cell_has_left(user, server):
    user.run("%chat model lab/a", "line")
    user.run("%%chat\none", "cell")
    user.run("%chat model lab/b", "line")
    user.sees("it too asks lab/b.")
    server.script(Script(status=401))
    user.click("Regenerate")
    user.sees("401")
    assert "keeps its model" not in user.text()
    user.run("%%chat\none", "cell")
    assert user.models_asked() == ["a", "b", "b"]


def test_a_stop_before_any_reply_says_where_the_prompt_stands(user, server):
    def stopped(source, cell_id):
        server.script(held := Script("Late.", hold_after=0))
        cell = user.start(source, cell_id)
        user.until(held.held.is_set)
        user.click("Stop")
        return user.kernel.wait(cell)

    cell = stopped("%%chat\none", "first")
    assert cell.status == "ok"
    assert reply_of(cell) == "Stopped before any reply. This prompt is not in the conversation."
    server.script(Script("Late.", hold_after=0))
    cell = stopped("%%chat -m lab/a -m lab/b\none", "first")
    assert reply_of(cell).endswith("this prompt is not in the conversation.")
    user.run("%%chat --to answer\none", "first")
    cell = stopped("%%chat --to answer\nedited", "first")
    assert reply_of(cell).endswith("This prompt is not in the conversation.")
    assert cell.error.startswith("ChatError: The reply was stopped, so answer is as it was.")


def test_a_prompt_that_a_hook_removed_is_explained(user):
    user.run("import notebook_chat; notebook_chat.session().before_step(lambda step: [])")
    assert "A hook removed the prompt" in reply_of(user.run("%%chat\none"))


def test_a_failed_cell_offers_the_dropdown(user, server):
    server.script(Script(status=401))
    assert user.run("%%chat\none", "retry").status == "error"
    user.pick("lab/b")
    assert user.run("%%chat\none", "retry").status == "ok"
    assert user.models_asked() == ["a", "b"]


def test_the_bar_can_be_turned_off_and_outlives_close_all(user):
    user.run("%%chat\none")
    user.run("import ipywidgets; ipywidgets.Widget.close_all()")
    assert user.run("%%chat\ntwo").status == "ok" and user.selected() == ["lab/a"]
    user.run("%config ChatMagics.controls = False")
    cell = user.run("%%chat\nthree")
    assert reply_of(cell) and not cell.data(VIEW) and user.shown() == {}
