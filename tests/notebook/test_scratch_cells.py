"""Cells that are typed over, again and again."""

import pytest

from notebook_chat import ChatError
from tests.support.server import Script


def test_a_line_typed_again_after_something_else_is_a_new_line(notebook, sent):
    notebook.chat("c1", "one")
    notebook.run("scratch", "%chat forget")
    notebook.run("scratch", "x = 1")
    notebook.chat("c2", "two")
    notebook.move("scratch", 2)
    notebook.save()
    notebook.run("scratch", "%chat forget")
    notebook.chat("c3", "three")
    assert sent() == ["one", "three"]


def test_purge_without_a_number_refuses_to_guess(three):
    three.cells["f"] = "%chat forget"
    three.move("f", 1)
    three.save()
    three.run("f")
    for _ in range(2):
        with pytest.raises(ChatError, match="name the turn"):
            three.run("f", "%chat forget --purge")
    assert b'"text":"one"' in three.session.path.read_bytes()


def test_purge_run_again_erases_no_other_turn(three, sent):
    three.run("f", "%chat forget --purge")
    three.chat("c4", "four")
    three.run("f")
    three.chat("c5", "five")
    assert sent() == ["one", "two", "four", "five"]


def test_a_chat_cell_typed_over_new_is_in_the_new_conversation(three, sent):
    three.run("scratch", "%chat new")
    three.chat("scratch", "fresh")
    assert sent() == ["fresh"]
    three.chat("scratch", "fresh, edited")
    three.save()
    three.restart()
    three.chat("c4", "next")
    assert sent() == ["fresh, edited", "next"]


@pytest.mark.parametrize("retyped", [True, False], ids=["same cell", "new cell, new kernel"])
def test_new_typed_a_second_time_is_a_second_conversation(three, sent, retyped):
    three.run("scratch", "%chat new")
    three.chat("c4", "four")
    if retyped:
        three.run("scratch", "x = 1")
        three.move("scratch", 4)
        three.save()
    else:
        three.delete("scratch")
        three.save()
        three.restart()
    three.run("scratch" if retyped else "another", "%chat new")
    three.chat("c5", "five")
    assert sent() == ["five"]


@pytest.mark.parametrize("live", [False])
def test_an_unsaved_remedy_for_a_failed_cell_counts_as_above_it(three, server, sent):
    server.script(Script(status=403))
    three.try_run("c4", "%%chat\nfour")
    three.run("scratch", "%chat forget 1")
    three.run("c4")
    assert sent() == ["two", "three", "four"]


def test_a_forgotten_turn_that_is_asked_again_says_that_it_stays_out(three):
    three.run("f", "%chat forget")
    three.chat("c3", "three, corrected")
    assert "keeps turn 3 out" in three.session.events[-1].notes[0]


def test_compact_fails_when_its_writer_does_and_asks_again(three, server):
    server.script(Script(status=401))
    with pytest.raises(ChatError, match=r"(?s)HTTP 401.*Nothing was summarised"):
        three.run("k", "%chat compact")
    three.chat("c4", "four")
    assert (server.requests[-1].system, len(server.requests[-1].turns)) == ("", 7)
    three.run("k")
    assert [summary.route for summary in three.session._conversation.log.contents.summaries] == [
        "lab/a"
    ]


def test_a_wrapped_chat_cell_keeps_its_turn_when_edited(notebook, sent):
    notebook.run("c1", "%%time\n%%chat\none")
    notebook.save()
    notebook.run("c1", "%%time\n%%chat\nedited")
    notebook.chat("c2", "two")
    assert sent() == ["edited", "two"]


@pytest.mark.parametrize("restart", [False, True])
def test_a_cell_that_fails_before_it_asks_keeps_its_turn(notebook, sent, restart):
    notebook.variables["ready"] = True
    notebook.run("c1", "ready\nask('one')")
    del notebook.variables["ready"]
    notebook.save()
    if restart:
        notebook.restart()
    notebook.try_run("c1")
    notebook.chat("c2", "two")
    assert sent() == ["one", "two"]
