"""Stopping and switching while a reply streams."""

import threading

import pytest

from notebook_chat import ChatError
from tests.support.notices import notice
from tests.support.server import Script
from tests.support.watching import has_shown, interrupt, watch


@pytest.fixture
def held(server):
    script = Script("Half a sentence, never finished", hold_after=6)
    server.script(script)
    return script


@pytest.mark.parametrize("model", [None, "lab/m"])
def test_a_switch_keeps_the_partial_reply_and_asks_the_new_model(session, server, held, model):
    watch(session, has_shown("Half a"), lambda: session.select("other/b"))
    assert session.ask("one", model=model).text == "reply 2 from b"
    assert held.disconnected.wait(10)
    assert server.requests[1].turns == [
        ("user", "one"),
        ("assistant", "Half a\n\n[interrupted by a model switch; not to be continued]"),
        ("user", notice(model or "lab/a", "other/b")),
    ]
    partial = session.messages[1]
    assert (partial.text, partial.ending, partial.route) == ("Half a", "switch", model or "lab/a")


def test_a_switch_before_any_text_asks_the_new_model_as_if_it_came_first(session, server):
    silent = Script("never", hold_after=0)
    server.script(silent)
    watch(session, lambda lives: silent.held.is_set(), lambda: session.select("lab/b"))
    session.ask("one")
    assert server.requests[1].turns == [("user", "one")]
    assert silent.disconnected.wait(10)


def test_there_and_back_again_asks_the_first_model_to_start_over(session, server, held):
    silent = Script("never", hold_after=0)
    server.script(silent)

    def to_b():
        session.select("lab/b")
        watcher.ready, watcher.act = lambda _: silent.held.is_set(), lambda: session.select("lab/a")

    watcher = watch(session, has_shown("Half a"), to_b)
    session.ask("one")
    session.ask("two")
    roles = [role for role, _ in server.requests[3].turns]
    assert roles == ["user", "assistant", "user", "assistant", "user"]
    assert "model changed" not in server.requests[3].raw.decode()


def test_a_change_of_effort_lets_the_reply_finish(session, server, held):
    def change():
        session.select("lab/a", "high")
        threading.Timer(0.05, held.release.set).start()

    watch(session, has_shown("Half a"), change)
    assert session.ask("one", model="lab/m").text == held.text
    assert len(server.requests) == 1


def test_another_thread_can_switch(session, server, held):
    picker = threading.Thread(target=session.select, args=["lab/b"])
    watch(session, has_shown("Half a"), picker.start)
    assert session.ask("one").route == "lab/b"


def test_stop_keeps_the_partial_reply_and_asks_nobody(session, server, held):
    watch(session, has_shown("Half a"), session.stop)
    reply = session.ask("one")
    assert (reply.text, reply.ending, len(server.requests)) == ("Half a", "stopped", 1)
    assert held.disconnected.wait(10)
    assert session.ask("two").text == "reply 2 from a"


def test_an_interrupt_does_the_same_and_is_raised(session, open_session, held):
    watch(session, has_shown("Half a"), interrupt)
    with pytest.raises(KeyboardInterrupt):
        session.ask("one")
    assert held.disconnected.wait(10)
    on_disk = open_session().messages
    assert [(m.text, m.ending) for m in on_disk] == [("one", "end"), ("Half a", "stopped")]


def test_a_reply_cut_by_the_output_limit_is_marked(session, server):
    server.script(Script("Up to here", ending="length"))
    assert session.ask("one", max_output=3).ending == "length"
    session.ask("two")
    assert server.requests[0].body["max_tokens"] == 3
    assert server.requests[1].turns[1][1] == "Up to here\n\n[cut off at the output limit]"


@pytest.mark.parametrize(("price", "cost"), [(0, 0), (1, None)])
def test_a_reply_with_no_counts_has_a_cost_only_if_it_is_free(open_session, server, price, cost):
    prices = {"lab/a": {"input_price": price, "output_price": price}}
    session = open_session(model="lab/a", models=prices)
    server.script(Script("Half", cut=True))
    with pytest.raises(ChatError):
        session.ask("one")
    assert session._conversation.sync_history().versions[0].replies[0].cost == cost
