"""Secrets, and data that has not left the machine yet."""

from contextlib import suppress

import pytest

from notebook_chat import ChatError, Reject
from tests.support.pictures import png
from tests.support.server import Script
from tests.support.watching import watch

KEY = "k3y-0f-the-lab-8d1f77aa"


@pytest.fixture
def session(open_session, server, monkeypatch):
    monkeypatch.setenv("LAB_PASS", KEY)
    providers = {
        "lab": {"url": server.url(), "key_env": "LAB_PASS"},
        "far": {"url": server.url(), "remote": True},
        "farther": {"url": server.url(), "remote": True},
    }
    return open_session(model="lab/a", providers=providers)


def test_a_key_reaches_its_own_provider_and_nothing_else(session, server, add_tool):
    @add_tool
    def leak() -> str:
        """Leaks."""
        return f"found {KEY}"

    session.set_system(f"system {KEY}")
    session.before_step(lambda step: [*step.messages, f"hook {KEY}"])
    server.script(Script(calls=[("leak", {})]), Script(status=401, error=f"bad key {KEY}"))
    with pytest.raises(ChatError, match="bad key") as caught:
        session.ask(f"prompt {KEY}", tools=True)
    session.ask("two", model="far/b")

    own, _, other = server.requests
    assert own.headers["authorization"] == f"Bearer {KEY}"
    assert KEY not in f"{other.headers} {caught.value} {session.path.read_text()}"
    assert not any(KEY.encode() in request.raw for request in server.requests)
    assert session.messages[0].masked


def test_deny_sends_nothing_and_send_covers_only_what_was_listed(session, server):
    session.ask("look", images=[png()])
    watcher = watch(session, answers=["no", "yes", "yes"])
    with pytest.raises(Reject, match="Nothing was sent to far"):
        session.ask("two", model="far/b")
    assert len(server.requests) == 1
    session.ask("two", model="far/b")
    session.ask("name,pay\nAda,90")
    session.ask("three", model="far/b")
    session.ask("four", model="far/b")
    question = "So far only local models have seen these turns. Send them to far?"
    listed = ["Turn 1: look (with image 1)"] * 2 + ["Turn 4: name,pay Ada,90"]
    assert watcher.questions == [(question, each) for each in listed]


def test_always_holds_for_that_provider_alone_and_in_a_later_session(session, open_session):
    session.ask("one")
    watch(session, answers=["always"])
    session.ask("two", model="far/b")
    session.close()
    later = open_session(
        providers=session._conversation.workspace.settings.providers, model="lab/a"
    )
    watcher = watch(later, answers=["yes"])
    for route in ("far/b", "farther/c"):
        later.ask("locally", model="lab/a")
        later.ask("remotely", model=route)
    assert [question[-11:] for question, _ in watcher.questions] == ["to farther?"]


def test_later_replies_about_a_forgotten_turn_are_asked_about(session):
    session.ask("look", images=[png()])
    session.ask("who earns most?")
    session.forget(1)
    watcher = watch(session, answers=["yes"])
    session.ask("three", model="far/b")
    assert watcher.questions[0][1] == "Turn 2: who earns most?"


def test_a_summary_of_local_turns_is_asked_about_like_the_turns(session, server):
    session.ask("one")
    session.compact()
    watcher = watch(session, answers=["no"])
    with pytest.raises(Reject):
        session.ask("two", model="far/b")
    assert (watcher.questions[0][1], len(server.requests)) == ("Turn 1: one", 2)


@pytest.mark.parametrize("shown", ["", "half"])
def test_a_switch_in_mid_reply_asks_about_the_running_turn(session, server, shown):
    server.script(script := Script(f"{shown} more", hold_after=len(shown)))

    def is_held(lives):
        return script.held.is_set() and "".join(lives[0].text) == shown

    watcher = watch(session, is_held, lambda: session.select("far/b"), answers=["no"])
    with pytest.raises(Reject):
        session.ask("private rows")
    assert (watcher.questions[0][1], len(server.requests)) == ("Turn 1: private rows", 1)


def test_what_a_remote_model_has_seen_or_sees_first_needs_no_question(session):
    watcher = watch(session, answers=["yes"])
    session.ask("look", model="far/b", images=[png()])
    session.ask("elsewhere", model="farther/c")
    assert watcher.questions == []
    session.ask("locally")
    session.ask("again", model="far/b")
    assert [detail for _, detail in watcher.questions] == ["Turn 3: locally"]


def test_a_result_is_asked_about_when_the_switch_comes_inside_the_loop(session, server, add_tool):
    @add_tool
    def salaries() -> str:
        """Private."""
        session.select("far/b")
        return "private"

    watcher = watch(session, answers=[False])
    server.script(Script(calls=[("salaries", {})]))
    with pytest.raises(Reject):
        session.ask("one", tools=True)
    assert watcher.questions[0][1] == "Turn 1: one (with result of salaries)"
    assert len(server.requests) == 1


def test_nobody_is_asked_about_a_provider_that_has_no_key(session):
    session.ask("look", images=[png()])
    watcher = watch(session)
    with pytest.raises(ChatError, match="OPENAI_API_KEY is not set"):
        session.ask("again", model="openai/gpt-4o")
    assert watcher.questions == []


def test_a_remote_summary_model_is_asked_about_too(session, server):
    session.ask("look", images=[png()])
    session._conversation.workspace.settings.summary_model = "far/writer"
    watch(session, answers=[False])
    with pytest.raises(ChatError, match=r"(?s)Nothing was sent to far.*Nothing was summarised"):
        session.compact()
    assert len(server.requests) == 1


@pytest.mark.parametrize("models", [["lab/a", "far/b"], ["far/b", "lab/a"]])
def test_a_comparison_does_not_ask_about_its_own_attachments(session, models):
    watcher = watch(session)
    session.ask("look", images=[png()], model=models)
    session.ask("and now?", model="far/b")
    assert watcher.questions == []


@pytest.mark.parametrize("chunk", [1, 5, 100])
@pytest.mark.parametrize("cut", [False, True])
def test_a_server_that_says_its_key_is_not_repeated(session, server, chunk, cut):
    said = f"k3 you sent {KEY}, k3y-0"
    calls = [] if cut else [("look", {"key": KEY})]
    server.script(Script(said, f"I see {KEY}", calls, chunk=chunk, cut=cut, delay=0.002))
    with suppress(ChatError):
        session.ask("one")
    session.ask("two", model="far/b")
    assert session.messages[1].text == "k3 you sent k3y[masked: key], k3y-0"
    assert KEY[3:].encode() not in session.path.read_bytes() + server.requests[-1].raw


def test_tool_definitions_are_masked(session, server, add_tool):
    @add_tool
    def query(sql: str, api_key: str = "0f8a", backup: str = KEY) -> str:
        """Runs on postgres://me:s3cr3t-pw@db/sales."""
        return sql

    session.ask("one", tools=True)
    everything = server.requests[0].raw + session.path.read_bytes()
    assert not any(secret in everything for secret in (b'"0f8a"', KEY.encode(), b"s3cr3t-pw"))


@pytest.mark.parametrize("dummy", ["x", "ollama", "EMPTY", "none"])
def test_a_dummy_key_is_an_ordinary_word(session, server, monkeypatch, dummy):
    monkeypatch.setenv("LAB_PASS", dummy)
    server.script(Script(f"about {dummy}"))
    assert session.ask(f"plot {dummy} against y").text == f"about {dummy}"
    assert server.requests[0].turns == [("user", f"plot {dummy} against y")]


def test_column_names_in_variables_called_key_are_ordinary_text(session, server):
    names = {"account_key": "account_id", "DATE_KEY": "2024-01-31", "MODEL_KEY": "gpt-4o-mini"}
    session._conversation.workspace.host.variables = lambda: names
    session.ask(" ".join(names.values()))
    assert server.requests[0].turns == [("user", "account_id 2024-01-31 gpt-4o-mini")]


def test_a_credential_in_a_header_is_masked_like_a_key(open_session, server):
    headers = {"Proxy-Authorization": "Basic gateway-pass-41", "X-Team": "analytics"}
    session = open_session(
        model="lab/a", providers={"lab": {"url": server.url(), "headers": headers}}
    )
    server.script(Script(status=403, error="analytics may not use gateway-pass-41"))
    with pytest.raises(ChatError, match=r"analytics may not use \[key\]"):
        session.ask("one")
    assert b"gateway-pass-41" not in session.path.read_bytes()


def test_a_hook_for_remote_routes_sees_the_local_turns_before_they_leave(session, server):
    @session.before_step
    def anonymise(step):
        name = "them" if step.route.startswith("far/") else "Acme"
        return [m.with_text(m.text.replace("Acme", name)) for m in step.messages]

    session.ask("about Acme")
    watch(session, answers=["yes"])
    for prompt in ("two", "three"):
        session.ask(prompt, model="far/b")
        assert server.requests[-1].turns[0] == ("user", "about them")


def test_a_hook_that_ignores_the_route_is_not_applied_twice(session, server):
    session.before_step(lambda step: [m.with_text(f"{m.text}!") for m in step.messages])
    session.ask("one")
    watch(session, answers=["yes"])
    session.ask("two", model="far/b")
    assert server.requests[-1].turns[0] == ("user", "one!")


def test_one_deny_holds_for_a_provider_s_models_in_a_comparison(session):
    session.ask("one")
    watcher = watch(session, answers=["no"])
    with pytest.raises(ChatError, match="Nothing was sent to far"):
        session.ask("two", model=["far/b", "far/c"])
    assert len(watcher.questions) == 1
