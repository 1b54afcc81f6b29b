import pytest

from notebook_chat import ChatError
from tests.support.notices import check_history, notice, notices_in
from tests.support.server import Script
from tests.support.watching import watch

BOTH = ["lab/a", "lab/b"]


def test_models_are_asked_at_once_each_with_its_own_notice(session, server):
    session.ask("one")
    first, second = Script("slow a", hold_after=2), Script("quick b")
    server.script(first, model="a")
    server.script(second, model="b")
    routes = []
    session.before_step(lambda step: routes.append(step.route))
    watch(session, lambda lives: lives[1].version.end, first.release.set)

    assert session.ask("two", model=BOTH).text == "slow a"
    asked = {request.model: notices_in(request) for request in server.requests[1:]}
    assert (asked, routes) == ({"a": [], "b": [notice(*BOTH)]}, BOTH)
    session.ask("three")
    assert [text for _, text in server.requests[3].turns[2:]] == ["two", "slow a", "three"]


def test_one_failing_does_not_stop_the_other(session, server):
    server.script(Script("broken of", cut=True), model="a")
    assert session.ask("one", model=BOTH).route == "lab/b"
    assert "in the conversation" not in session._conversation.log.contents.versions[1].end.error


def test_if_all_fail_the_error_has_every_reason(session, server):
    server.script(Script(status=403, error="first reason"), model="a")
    server.script(Script(status=403, error="second reason"), model="b")
    with pytest.raises(ChatError, match=r"(?s)first reason.*second reason") as caught:
        session.ask("one", model=BOTH)
    assert str(caught.value).count("not in the conversation") == 1


def test_picking_one_makes_it_the_turn(session, open_session, server):
    session.ask("one", model=BOTH)
    session.ask("two")
    session._conversation.choose(session._conversation.log.contents.turns[1].versions[1])
    session.ask("three")
    assert notices_in(server.requests[-1]) == [notice("lab/b", "lab/a")]
    resumed = open_session().messages
    assert resumed[1].route == "lab/b"
    check_history(resumed)


def test_stop_ends_all_and_a_pick_ends_none(session, server):
    for model in "ab":
        server.script(Script("some more", hold_after=4), model=model)

    def pick_then_stop():
        session.select("lab/c")
        watcher.ready, watcher.act = (lambda lives: True), session.stop

    watcher = watch(session, lambda ls: all(each.text for each in ls), pick_then_stop)
    session.ask("one", model=BOTH)
    versions = session._conversation.log.contents.turns[1].versions
    assert [(each.answer.text, each.answer.ending) for each in versions] == [
        ("some", "stopped")
    ] * 2
    assert len(server.requests) == 2


def test_the_selected_effort_goes_with_the_selected_route(session, server):
    session.select("lab/b", "high")
    session.ask("one", model=BOTH)
    efforts = {request.model: request.body.get("reasoning_effort") for request in server.requests}
    assert efforts == {"a": None, "b": "high"}
