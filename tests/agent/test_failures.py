"""A failure is a few lines, loses nothing, and leaves the session usable."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from notebook_chat import ChatError, Session
from tests.support.server import Script, ScriptedServer
from tests.support.watching import has_shown, interrupt, watch


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "openai/gpt-5"}, "OPENAI_API_KEY"),
        ({"model": "nowhere/x"}, "no provider 'nowhere'"),
        ({"model": "lab"}, "names no model"),
        ({"model": "down/x"}, "onnect"),
        ({"effort": "huge"}, "not an effort level"),
        ({"temperature": float("nan")}, "--temperature"),
        ({"temperature": "hot"}, "wrong type"),
        ({"max_output": 0}, "--max-output"),
        ({"model": ["lab/a", "lab/b"], "tools": True}, "comparison cannot"),
    ],
    ids=str,
)
def test_a_turn_that_cannot_be_asked(session, server, closed_port, options, message):
    session.connect("down", f"http://127.0.0.1:{closed_port}/v1")
    session.ask("one")
    with pytest.raises(ChatError, match=message) as caught:
        session.ask("lost", **options)
    assert len(str(caught.value).splitlines()) <= 4
    session.ask("two")
    assert [text for _, text in server.requests[-1].turns] == ["one", "reply 1 from a", "two"]


@pytest.mark.parametrize("prompt", ["", " \n", "x" * 4_000_001, "字" * 1_400_000, None], ids=type)
def test_a_prompt_that_is_refused_is_not_logged(session, server, prompt):
    with pytest.raises(ChatError, match="prompt"):
        session.ask(prompt)
    assert (server.requests, session.path.exists()) == ([], False)


def test_with_nothing_selected_nothing_is_sent(open_session, server):
    with pytest.raises(ChatError, match=r"No model is selected.*lab, other"):
        open_session().ask("one")
    assert server.requests == []


@pytest.mark.parametrize("settings", [{"histroy": "full"}, {"history": "all"}, {"model": 3}])
def test_bad_settings(tmp_path, settings):
    with pytest.raises(ChatError, match=next(iter(settings))):
        Session(tmp_path / "chat.jsonl", **settings)


@pytest.mark.parametrize("status", [401, 403, 404])
def test_an_http_error_is_not_retried(session, server, status):
    server.script(Script(status=status, error="the server's reason"))
    with pytest.raises(ChatError, match=r"(?s)server's reason.*not in the conversation"):
        session.ask("lost")
    assert (len(server.requests), session.messages) == (1, [])
    assert [event.type for event in session.events[-3:]] == [
        "user/message",
        "request/header",
        "turn/end",
    ]


def test_a_transient_error_is_retried_visibly(session, server):
    watcher = watch(session)
    server.script(Script(status=429, error="slow down", headers={"retry-after-ms": "60"}))
    assert session.ask("one").text == "reply 2 from a"
    assert server.requests[0].raw == server.requests[1].raw
    assert any("slow down" in status and "Trying again" in status for status in watcher.statuses)


def test_retries_end(session, server):
    server.script(*(Script(status=503, headers={"retry-after-ms": "1"}) for _ in range(4)))
    with pytest.raises(ChatError, match="503"):
        session.ask("one")
    assert len(server.requests) == 3


def test_a_long_retry_after_is_not_waited_for(session, server):
    server.script(Script(status=429, headers={"retry-after": "3600"}))
    with pytest.raises(ChatError, match="429"):
        session.ask("one")
    assert len(server.requests) == 1


def test_a_pick_ends_the_wait_for_a_retry(session, server):
    server.script(Script(status=429, headers={"retry-after": "100"}))
    watch(session, lambda lives: lives[0].status, lambda: session.select("lab/b"))
    assert session.ask("one").route == "lab/b"
    assert server.requests[1].turns == [("user", "one")]


@pytest.mark.parametrize("how", ["cut", "drop"])
def test_a_stream_that_ends_early_fails_and_keeps_its_text(session, server, how):
    server.script(Script("half a rep", **{"cut": True, how: True}))
    with pytest.raises(ChatError, match="stays in the conversation"):
        session.ask("one")
    assert (len(server.requests), session.messages[-1].ending) == (1, "broken")
    session.ask("two")
    assert server.requests[1].turns[1][1].startswith("half a rep\n\n[interrupted")


@pytest.mark.parametrize(
    ("script", "message"),
    [(Script("\n\n"), "empty reply"), (Script(reasoning="hm", ending="length"), "--max-output")],
)
def test_a_reply_with_no_answer_is_not_history(session, server, script, message):
    server.script(script)
    with pytest.raises(ChatError, match=message):
        session.ask("one")
    assert session.messages == []


def test_an_interrupt_after_blank_lines_leaves_no_reply(session, server):
    server.script(Script("\n\nmore", hold_after=2))
    watch(session, has_shown("\n\n"), interrupt)
    with pytest.raises(KeyboardInterrupt):
        session.ask("one")
    session.ask("two")
    assert server.requests[1].turns == [("user", "two")]


def test_a_lone_surrogate_does_not_fail_a_turn(session, server):
    session.set_system("system \ud800")
    session.ask("prompt \udfff")
    assert server.requests[0].turns[0][1].startswith("prompt ")


def test_running_out_of_output_after_a_tool_or_a_switch_is_a_failure(session, server):
    server.script(Script(calls=[("look", {})]), Script(reasoning="hm", ending="length"))
    with pytest.raises(ChatError, match="--max-output"):
        session.ask("one")
    server.script(Script("half of it", hold_after=4), Script(""))
    watch(session, has_shown("half"), lambda: session.select("lab/b"))
    with pytest.raises(ChatError, match="lab/b sent an empty reply"):
        session.ask("two")


def test_having_nothing_to_add_after_a_tool_is_not_a_failure(session, server):
    server.script(Script("Saving.", calls=[("save", {})]), Script(""))
    assert session.ask("one").text == "Saving."
    assert "nothing to add" in session.events[-1].notes[0]


def test_turns_from_several_threads_run_one_after_another(session, open_session):
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(session.ask, map(str, range(40))))
    assert len({reply.text for reply in replies}) == 40
    assert [message.role for message in open_session().messages] == ["user", "assistant"] * 40


def test_a_socket_that_drops_after_the_finish_marker_loses_nothing(session, server):
    event = b'data: {"choices":[{"delta":{"content":"Whole."},"finish_reason":"stop"}]}\n\n'
    server.script(Script(raw=[event], drop=True))
    reply = session.ask("one")
    assert (reply.text, reply.ending) == ("Whole.", "end")


def test_connections_to_servers_of_long_ago_are_closed(session, server):
    session.ask("one")
    for number in range(20):
        with ScriptedServer() as another:
            session.connect(f"s{number}", another.url())
            session.ask("two", model=f"s{number}/a")
    session.ask("three")
    assert server.requests[0].port != server.requests[1].port


@pytest.mark.parametrize("name", ["to", "code", "temprature"])
def test_ask_takes_no_option_but_a_request_s(session, server, name):
    with pytest.raises(TypeError, match=name):
        session.ask("one", **{name: 1})
    assert server.requests == []
