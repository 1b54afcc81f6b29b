"""Getting an answer from a server that refuses, in known words or not, and what is kept of it."""

import json
import os
import random
from typing import Literal

import pytest

from notebook_chat import ChatError
from notebook_chat.client import wordings
from notebook_chat.client.protocols import PROTOCOLS
from notebook_chat.conversation.events import ModelLearn
from notebook_chat.prompt.build import rebuild
from tests.support.server import Script
from tests.support.server.values import sse
from tests.support.watching import watch

FILLER = "words that only take up some room here. " * 25
ODD = "E1234: the gateway does not like this"


@pytest.fixture
def no_wordings(monkeypatch):
    monkeypatch.setattr(wordings, "lesson_in", lambda error, sent: {})
    monkeypatch.setattr(wordings, "overflow_in", lambda error: (False, None))
    monkeypatch.setattr(wordings, "allowance_in", lambda error: None)


@pytest.fixture
def refuse(server, monkeypatch):
    """Makes the server refuse, from now on, each request for which `rule` holds."""

    def add(rule, words=ODD, status=400):
        usual = server._next_script
        refusal = Script(status=status, error=words)
        monkeypatch.setattr(server, "_next_script", lambda r: refusal if rule(r) else usual(r))

    return add


@pytest.fixture
def with_calls(session, server, add_tool):
    @add_tool
    def look() -> str:
        """Looks."""
        return "forty-two"

    server.script(Script(calls=[("look", {})]))
    session.ask("look", tools=True, model="other/first")
    server.requests.clear()


def limit_of(request):
    body = request.body
    nested = body.get("generationConfig", {}) | body.get("options", {})
    names = ("max_tokens", "max_output_tokens", "maxOutputTokens", "num_predict")
    return next(filter(None, map((body | nested).get, names)), 0)


def know(session, route, **facts):
    session._conversation.workspace.settings.models[route] = facts


def lessons(session):
    return [event.facts for event in session.events if isinstance(event, ModelLearn)]


def statuses(server):
    return [request.status for request in server.requests]


def notes(session):
    return " ".join(session.events[-1].notes)


def has_results(request):
    return any(role == "tool" for role, _ in request.turns)


def talk(session, turns):
    for number in range(turns):
        session.ask(f"turn {number}: {FILLER}", model="other/first")


@pytest.mark.parametrize("protocol", ["openai-chat", "openai-responses", "gemini"])
def test_an_output_limit_is_sent_only_if_it_is_known_or_typed(session, server, protocol):
    route = f"{protocol}/m"
    know(session, route, context=100_000)
    session.ask("one", model=route)
    session.ask("two", model=route, max_output=77)
    know(session, route, max_output=8192)
    session.ask("three", model=route)
    assert list(map(limit_of, server.requests)) == [0, 77, 8192]


def test_a_server_that_stops_early_by_default_is_sent_a_limit_from_then_on(session, server):
    server.script(Script("Cut at five hundred and", ending="length"))
    with pytest.warns(UserWarning, match="output limit"):
        session.ask("one")
    session.ask("two")
    assert list(map(limit_of, server.requests)) == [0, 32_000]


@pytest.mark.parametrize("words", [ODD, "max_tokens: Field required"])
def test_a_server_that_needs_a_limit_gets_one(session, server, refuse, words):
    refuse(lambda request: not limit_of(request), words)
    session.ask("one")
    session.ask("two")
    assert statuses(server)[-2:] == [200, 200]


@pytest.mark.parametrize("most", [2000, 8192])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_an_output_limit_refused_in_unknown_words(
    session, server, refuse, no_wordings, protocol, most
):
    know(session, route := f"{protocol}/m", max_output=64_000, context=200_000)
    refuse(lambda request: limit_of(request) > most)
    assert session.ask("one", model=route).route == route
    assert "refused the request, so it went again without optional fields" in notes(session)
    session.ask("two", model=route)
    session.ask("three", model=route)
    assert (statuses(server)[0], statuses(server)[-2:]) == (400, [200, 200])


@pytest.mark.parametrize("status", [400, 422])
@pytest.mark.parametrize(
    ("protocol", "field"),
    [
        ("openai-chat", "stream_options"),
        ("openai-responses", "prompt_cache_key"),
        ("anthropic", "cache_control"),
        ("anthropic", "thinking"),
    ],
)
def test_an_optional_field_refused_in_unknown_words(
    session, server, refuse, no_wordings, protocol, field, status
):
    know(session, route := f"{protocol}/m", thinking="adaptive")
    refuse(lambda request: field in request.body, status=status)
    server.script(reply := Script("Yes.", hold_after=0))  # or it may come before any poll
    watcher = watch(session, lambda lives: reply.held.is_set(), reply.release.set)
    session.ask("one", model=route)
    session.ask("two", model=route)
    assert statuses(server) == [status, 200, 200]
    assert any("without optional fields" in each for each in watcher.statuses)
    log = session._conversation.log
    assert [rebuild(log, number) for number in (1, 2, 3)] == [r.raw for r in server.requests]


@pytest.mark.parametrize("status", [400, 413])
@pytest.mark.parametrize("protocol", ["openai-chat", "openai-responses", "anthropic", "gemini"])
def test_an_overflow_in_unknown_words(session, server, refuse, no_wordings, protocol, status):
    talk(session, 30)
    server.requests.clear()
    refuse(lambda request: request.model == "m" and request.tokens > 2500, status=status)
    assert session.ask("next", model=f"{protocol}/m").text.endswith("from m")
    assert 1 < sum(request.model == "m" for request in server.requests) <= 4
    assert b"turn 29:" in server.requests[-1].raw
    server.requests.clear()
    session.ask("again", model=f"{protocol}/m")
    assert set(statuses(server)) == {200}


@pytest.mark.parametrize("tools", [False, True])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_tool_history_refused_in_unknown_words(
    session, server, with_calls, refuse, no_wordings, protocol, tools
):
    know(session, route := f"{protocol}/m", tools=True)
    refuse(has_results)
    session.ask("next", model=route, tools=tools)
    assert "with earlier tool calls as text" in notes(session)
    assert b"forty-two" in server.requests[-1].raw
    assert lessons(session) == [{"calls_as_text": "always" if tools else "without_tools"}]
    session.ask("again", model=route, tools=True)
    assert (server.requests[-1].tools, statuses(server)[-1]) == (["look"], 200)


@pytest.mark.parametrize("protocol", ["openai-chat", "openai-responses", "anthropic", "gemini"])
def test_with_no_tools_on_offer_earlier_calls_go_as_text(session, server, with_calls, protocol):
    session.ask("next", model=f"{protocol}/unknown")
    know(session, f"{protocol}/known", tools=True)
    session.ask("next", model=f"{protocol}/known")
    assert list(map(has_results, server.requests)) == [False, True]
    assert "[result of tool look]\nforty-two" in server.requests[0].turns[2][1]
    assert rebuild(session._conversation.log, 3) == server.requests[0].raw


def test_a_gateway_that_wants_tools_with_their_history(session, server, with_calls, refuse):
    know(session, "lab/a", tools=True)
    words = "The toolConfig field must be defined when using toolUse and toolResult content blocks."
    refuse(lambda request: has_results(request) and not request.tools, words)
    session.ask("next")
    session.ask("again", tools=True)
    assert statuses(server) == [400, 200, 200]
    assert has_results(server.requests[-1])


@pytest.mark.parametrize("words", [ODD, "property 'stream_options' is unsupported"])
@pytest.mark.parametrize("status", [400, 413, 422])
@pytest.mark.parametrize("turns", [0, 30])
def test_a_real_error_fails_in_its_own_words(
    session, server, with_calls, refuse, turns, status, words
):
    talk(session, turns)
    know(session, "lab/a", tools=True)
    refuse(lambda request: request.model == "a", words, status)
    with pytest.raises(ChatError, match=words) as caught:
        session.ask("next", temperature=0.5, effort="low", max_output=500)
    sent = [request.body for request in server.requests if request.model == "a"]
    assert 1 < len(sent) <= 4
    assert len({json.dumps(body) for body in sent}) == len(sent)
    typed = {(b["temperature"], b["reasoning_effort"], b["max_tokens"]) for b in sent}
    assert (typed, lessons(session)) == ({(0.5, "low", 500)}, [])
    assert len(str(caught.value).splitlines()) <= 3


def test_a_typed_request_gets_no_more_tries_than_another(session, server, with_calls, refuse):
    talk(session, 30)
    know(session, "lab/a", tools=True)
    refuse(lambda request: request.model == "a")
    with pytest.raises(ChatError, match=ODD):
        session.ask("next", schema=Literal["yes", "no"])
    assert sum(request.model == "a" for request in server.requests) == 4


def test_no_summary_is_paid_for_on_a_guess(session, server, refuse):
    talk(session, 30)
    refuse(lambda request: request.model == "a")
    with pytest.raises(ChatError, match=f"(?s){ODD}.*also refused .*less of the history"):
        session.ask("next")
    assert {request.model for request in server.requests[30:]} == {"a"}


def test_a_content_filter_is_not_tried_again(session, server, refuse):
    refuse(lambda request: True, "The prompt triggered the content management policy.")
    with pytest.raises(ChatError, match="policy"):
        session.ask("one")
    assert len(server.requests) == 1


def test_a_guess_lasts_until_the_log_is_opened_again(session, open_session, server):
    server.script(Script(status=400, error=ODD))
    session.ask("one")
    session.ask("two")
    session.close()
    open_session().ask("three")
    assert ["stream_options" in r.body for r in server.requests] == [True, False, False, True]


def test_a_misread_refusal_leaves_no_lesson(session, server, refuse):
    session.set_system("Be brief.")
    refuse(lambda request: "stream_options" in request.body, "Unknown thing beside system prompt")
    session.ask("one")
    assert server.requests[-1].system == "Be brief."
    assert [list(lesson) for lesson in lessons(session)] == [["plain", "output_cap"]]


def test_lessons_that_format_1_stored_are_not_trusted(open_session, server, tmp_path):
    events = [
        {"type": "session/start", "format": 1, "id": "0" * 16, "origin": "0" * 16},
        {"type": "model/learn", "seq": 1, "route": "lab/a", "facts": {"max_output": 96}},
    ]
    (tmp_path / "chat.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in events))
    open_session(model="lab/a").ask("one")
    assert limit_of(server.requests[0]) == 0


def test_a_stated_output_limit_is_kept(session, open_session, server, refuse):
    refuse(lambda request: limit_of(request) > 4096, "max_tokens must be <= 4096")
    session.ask("one", model="anthropic/m")
    session.close()
    open_session().ask("two", model="anthropic/m")
    assert list(map(limit_of, server.requests)) == [32_000, 4096, 4096]


def test_a_limit_above_an_unlisted_window(session, server, refuse):
    words = "max_tokens=32000 cannot be greater than max_model_len=4096."
    refuse(lambda request: limit_of(request) > 4000, words)
    session.ask("one")
    session.ask("two", model="anthropic/m")
    assert list(map(limit_of, server.requests)) == [0, 32_000, 1024]


@pytest.mark.parametrize(
    ("status", "words", "cap"),
    [
        (402, "You requested up to 32000 tokens, but can only afford 2734.", 2734),
        (429, "Too large on output tokens per minute (OTPM): Limit 1000, Requested 1200.", 800),
        (413, "On output tokens per minute (OTPM): Limit 1000, Used 0, Requested 1066.", 800),
    ],
)
def test_credit_and_rate_limits_lower_one_reply_s_limit(
    session, server, refuse, status, words, cap
):
    refuse(lambda request: request.number < 4 and not 0 < limit_of(request) <= cap, words, status)
    session.ask("hi")
    assert f"keeps this reply to {cap:,} tokens" in notes(session)
    with pytest.raises(ChatError, match="Lower --max-output"):
        session.ask("typed", max_output=9000)
    session.ask("after a top-up")
    assert (list(map(limit_of, server.requests)), lessons(session)) == ([0, cap, 9000, 0], [])


def test_an_account_with_no_credit_fails_at_once(session, server, refuse):
    refuse(lambda request: True, "You requested up to 32000 tokens, but can only afford 0.", 402)
    with pytest.raises(ChatError, match="credit"):
        session.ask("hi")
    assert len(server.requests) == 1


def test_a_rate_limit_on_the_whole_request_is_no_window(session, server, refuse):
    talk(session, 30)
    words = "Request too large on tokens per minute (TPM): Limit 4000, Requested 9000"
    refuse(lambda request: request.model == "a" and request.tokens > 4000, words, 413)
    session.ask("next")
    assert "shortened to fit the account's rate limit" in notes(session)
    assert lessons(session) == []


def effort_of(request):
    body = request.body
    config = body.get("generationConfig", {}).get("thinkingConfig", {})
    return body.get("reasoning_effort") or config.get("thinkingLevel", "").lower()


@pytest.mark.parametrize(
    ("route", "refused", "words", "nearest"),
    [
        ("gemini/m", "low", "Thinking level LOW is not supported for this model.", "medium"),
        ("gemini/m", "minimal", "Thinking level is unsupported: THINKING_LEVEL_MINIMAL", "low"),
        ("lab/a", "low", "Thinking level is not supported for this model.", "medium"),
        ("lab/a", "none", "Reasoning is mandatory and cannot be disabled.", "minimal"),
        ("lab/a", "max", "Invalid reasoning_effort: max. Valid values are: high, low", "high"),
    ],
)
def test_a_refused_effort_goes_as_the_nearest(
    session, server, refuse, route, refused, words, nearest
):
    refuse(lambda request: effort_of(request) == refused, words)
    session.ask("one", model=route, effort=refused)
    assert f"not take the effort {refused}, so it was sent the nearest: {nearest}" in notes(session)
    session.ask("two", model=route, effort="high")
    assert (list(map(effort_of, server.requests)), notes(session)) == (
        [refused, nearest, "high"],
        "",
    )


def test_a_model_that_only_thinks_or_does_not(session, server, refuse):
    words = "`reasoning_effort` must be one of `none` or `default`"
    refuse(lambda request: effort_of(request) not in ("", "none"), words)
    session.ask("one", effort="high")
    assert "thought as it does by default" in notes(session)
    session.ask("two", effort="none")
    assert list(map(effort_of, server.requests)) == ["high", "", "none"]


def test_a_model_that_takes_no_effort_says_so(session, server, refuse):
    refuse(effort_of, "`reasoning_effort` is not supported with this model")
    session.ask("one", effort="high")
    assert notes(session) == "lab/a takes no effort, so none was sent."


@pytest.mark.parametrize("temperature", [None, 0.5])
def test_a_bad_call_after_reasoning_is_asked_again(session, server, add_tool, temperature):
    @add_tool
    def heat(temperature: int) -> str:
        """Heats."""
        return "hot"

    message = "parameters for tool heat did not match schema: `/temperature`: expected integer"
    error = {"message": message, "code": "tool_use_failed", "status_code": 400}
    thought = sse({"choices": [{"delta": {"reasoning": "The oven, then."}}]})
    server.script(Script(raw=[thought, sse({"error": error}, "error")], delay=0.05))
    reply = session.ask("heat it", tools=True, temperature=temperature)
    assert (reply.text, reply.reasoning) == ("reply 2 from a", "")


REFUSALS = [
    (400, ODD),
    (422, ODD),
    (413, "Request Entity Too Large"),
    (400, "max_tokens must be <= 4096"),
    (400, "This model's maximum context length is 4096 tokens."),
    (400, "Input is too long for requested model."),
    (400, "System role not supported"),
    (400, "This model does not support tools."),
    (400, "property 'stream_options' is unsupported"),
    (400, "`reasoning_effort` is not supported with this model"),
    (402, "You requested up to 32000 tokens, but can only afford 2734."),
    (429, "Too large on tokens per minute: Limit 3000, Requested 9000"),
]


@pytest.mark.fuzz
def test_a_call_that_fails_leaves_no_lesson(session, server, with_calls, monkeypatch):
    session.set_system("Be brief.")
    session._conversation.workspace.settings.history = "truncate"
    talk(session, 15)
    usual, most_tries = server._next_script, 0
    for seed in range(int(os.environ.get("NOTEBOOK_CHAT_FUZZ", 40))):
        chance = random.Random(seed)
        route = f"{chance.choice(PROTOCOLS)}/m"
        options = {"tools": chance.random() < 0.5, "effort": chance.choice([None, "high"])}
        refusals = [Script(status=s, error=e) for s, e in chance.choices(REFUSALS, k=seed % 5)]
        last = chance.choice([Script(status=403), Script("Half of", cut=True), Script(status=400)])
        before = len(server.requests)
        monkeypatch.setattr(
            server, "_next_script", lambda r, todo=refusals, last=last: (todo or [last]).pop()
        )
        with pytest.raises(ChatError):
            session.ask("next", model=route, **options)
        if last.cut and server.requests[-1].status == 200:
            session.forget()
        assert lessons(session) == [], seed
        most_tries = max(most_tries, len(server.requests) - before)

        monkeypatch.setattr(server, "_next_script", usual)
        session.ask("next", model=route, **options)
        session.forget()
        assert server.requests[-1].raw == server.requests[before].raw, seed
    assert most_tries > 4
