"""One prompt over many rows, through real HTTP."""

import json
import random
import stat
import subprocess
import sys
import time
from dataclasses import dataclass

import httpx
import pytest

from benchmarks import rows_server
from notebook_chat import ChatError, Reject, Session
from notebook_chat.agent.rows import pace, run_rows
from notebook_chat.agent.spending import OverBound, Spending
from notebook_chat.client.protocols import PROTOCOLS
from notebook_chat.conversation.params import Params
from notebook_chat.views.events import find_events
from notebook_chat.views.tables import usage_bundle
from notebook_chat.views.trajectory import trajectory_text
from tests.support.server import Model, Script
from tests.support.watching import Watcher, interrupt, watch

KEY = "sk-proj-Zq81LmX7vB2nK4pW9tR3yH6cJ5dF0gA1sE8uI2oP"


@dataclass
class Ticket:
    number: int


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(pace, "FIRST_PAUSE_SECONDS", 0.002)


def tickets(count):
    return [f"ticket {number}" for number in range(count)]


def asked(server):
    return [request.turns[0][1].partition("\n\n")[0] for request in server.requests]


def runs(session):
    return [event for event in session.events if event.type == "rows/run"]


def run(session, prompts, models=(), bound=None, observer=None):
    options = {"params": Params(), "schema": None, "concurrency": None, "fresh": False}
    options |= {"spending": Spending(bound), "observer": observer or Watcher()}
    return run_rows(session._conversation, prompts, models=models, **options)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_each_row_goes_alone_with_the_system_prompt(session, server, protocol):
    session.ask("earlier")
    session.set_system("Be brief.")
    server.script(Script('{"number": 1}'), Script('{"number": 2}'))
    answers = session.map(["a", "b", "a"], model=f"{protocol}/m", schema=Ticket)
    assert [each.value for each in answers] == [Ticket(1), Ticket(2), Ticket(1)]
    assert (asked(server)[1:], [len(each.turns) for each in server.requests]) == (
        ["a", "b"],
        [1] * 3,
    )
    assert all(each.system.startswith("Be brief.") for each in server.requests[1:])
    assert (len(session.messages), server.rejections) == (2, [])


def test_only_new_requests_are_sent(open_session, server):
    with open_session(model="lab/a") as session:
        first = session.map(["a", "b"])
    session = open_session(model="lab/a")
    assert session.map(["b", "a"]) == first[::-1]
    assert len(runs(session)) == 1
    session.map(["a", "c"])
    session.map(["a"], model="lab/b")
    session.map(["a"], temperature=0)
    again = session.map(["a"], fresh=True)
    assert session.map(["a"]) == again != first[:1]
    session.set_system("New.")
    session.map(["a"])
    assert asked(server) == ["a", "b", "c", "a", "a", "a", "a"]


def test_the_cache_is_private_and_opens_when_torn(session, server, tmp_path):
    session.map(["confidential one", "confidential two"])
    [file] = (tmp_path / "chat.rows").iterdir()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert b"confidential" not in file.read_bytes() + session.path.read_bytes()
    file.write_bytes(b"\xff\0\0\n" + file.read_bytes()[:-9])
    for _ in range(2):
        session.map(["confidential one", "confidential two"])
    assert asked(server)[2:] == ["confidential two"]


def test_two_writers_of_one_log_share_their_rows(open_session, server, tmp_path):
    first, second = open_session(model="lab/a"), open_session(model="lab/a")
    first.map(["a"])
    with pytest.warns(UserWarning, match="goes on in a copy"):
        second.map(["a", "b"])
    first.map(["a", "b"])
    assert (asked(server), len(list(tmp_path.glob("*.rows/*")))) == (["a", "b"], 2)


def test_offline_answers_from_the_cache_or_fails(session, open_session, server):
    answers = session.map(["a"])
    offline = open_session(model="lab/a", offline=True, providers={})
    assert offline.map(["a"]) == answers
    with pytest.raises(ChatError, match="Offline, and lab/a has no cached reply to 1 row"):
        offline.map(["a", "b"])
    assert len(server.requests) == 1


def test_a_failed_row_spoils_no_other_and_is_asked_again(open_session, server):
    session = open_session(model="lab/a", models={"lab/a": {"context": 4096}})
    good, bad = '{"number": 7}', '{"number": "seven"}'
    filtered = Script(status=400, error="Blocked by the content filter")
    server.script(*map(Script, (bad, good, bad, bad)), Script("{", ending="length"), filtered)
    prompts = ["mended", "invalid", "cut", "filtered", "word " * 9000, None, float("nan"), " "]
    with pytest.warns(UserWarning, match="7 of 8 rows failed on lab/a"):
        mended, *failed = session.map(prompts, schema=Ticket, concurrency=1)
    assert (mended.value, mended.error) == (Ticket(7), None)
    assert mended.usage.output > failed[1].usage.output
    assert server.requests[1].turns[1] == ("assistant", bad)
    assert "$.number" in server.requests[1].turns[2][1]
    words = ["not valid, twice", "output limit", "content filter", "too long", *["empty"] * 3]
    assert [word for word, each in zip(words, failed, strict=True) if word in each.error] == words
    server.script(*[Script(good)] * 3)
    assert [each.value for each in session.map(prompts[:4], schema=Ticket)] == [Ticket(7)] * 4
    assert sorted(asked(server)[6:]) == ["cut", "filtered", "invalid"]


def test_a_row_that_only_the_server_finds_too_long(session, server):
    server.models["a"] = Model(context=4096, listed=False)
    with pytest.warns(UserWarning, match="1 of 3 rows failed"):
        answers = session.map(["word " * 9000, "a", "b"])
    assert [bool(each.error) for each in answers] == [True, False, False]


def test_rows_are_masked_and_hooked(session, server):
    @session.before_step
    def guard(step):
        if "private" in step.messages[0].text:
            raise Reject("not this one")
        return [step.messages[0].text.replace("Alice", "X")]

    prompts = ["Alice has hT7kq2Lp9x", f"use {KEY}", "private", "password = 'hT7kq2Lp9x'"]
    outcome = run(session, prompts)
    assert outcome.answers["lab/a"][2].error == "The hook guard rejected the step: not this one"
    assert asked(server)[0] == "X has [masked: password]"
    assert not any(KEY in text or "hT7kq2Lp9x" in text for text in asked(server))
    assert outcome.notes[0].startswith("Masked before sending: password")
    run(session, prompts)
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (401, "Incorrect API key provided"),
        (400, "API_KEY_INVALID"),
        (429, "insufficient_quota"),
        (400, "Your credit balance is too low"),
        (404, "The model `a` does not exist"),
    ],
)
def test_what_would_fail_every_row_stops_the_run(session, server, status, error):
    server.script(Script(status=status, error=error))
    with pytest.raises(ChatError, match=error):
        session.map(tickets(500), concurrency=64)
    assert (len(server.requests), runs(session)[0].status) == (1, "failed")


def test_nothing_listening_stops_the_run(session, closed_port):
    session.connect("off", f"http://127.0.0.1:{closed_port}/v1")
    with pytest.raises(ChatError, match="nothing is listening"):
        session.map(tickets(500), model="off/m")
    assert runs(session)[0].tallies[0].requests == 1


@pytest.mark.parametrize("status", [400, 429, 503])
def test_a_server_that_fails_every_row_is_given_up(session, server, monkeypatch, status):
    monkeypatch.setattr(pace, "PATIENCE_SECONDS", 0.2 if status == 429 else 60)
    server.script(*[Script(status=status)] * 500)
    with pytest.raises(ChatError, match=f"Gave up.*HTTP {status}"):
        session.map(tickets(5000))
    assert len(server.requests) < 200


def test_rows_that_always_fail_do_not_withhold_the_others(session, server):
    session.map(["good"])
    server.script(*[Script(status=400, error="content filter")] * 100)
    with pytest.warns(UserWarning, match="100 of 101 rows failed"):
        assert session.map(["good", *tickets(100)])[0].text == "reply 1 from a"


def test_a_stretch_of_bad_rows_is_not_taken_for_a_bad_server(tmp_path):
    prompts = [f"forbidden {number}" for number in range(30)] + tickets(300)
    with (
        rows_server.running(0) as url,
        Session(tmp_path / "chat.jsonl", providers={"lab": {"url": url}}) as session,
        pytest.warns(UserWarning, match="30 of 330 rows failed"),
    ):
        answers = session.map(prompts, model="lab/m", concurrency=1)
    assert all("content filter" in each.error for each in answers[:30])


def test_a_lesson_is_paid_for_once_and_kept(session, server):
    server.models["a"] = Model(system_role=False, listed=False)
    session.set_system("Be brief.")
    assert not any(each.error for each in session.map(tickets(40), concurrency=64))
    session.ask("And a turn?")
    assert [each.status for each in server.requests].count(200) == len(server.requests) - 1 == 41


@pytest.mark.parametrize("way", ["stop", "interrupt"])
def test_stopping_raises_and_keeps_what_was_answered(session, server, way):
    held = Script("never", hold_after=0)
    server.script(Script("one"), held)
    watch(session, lambda _: held.held.is_set(), session.stop if way == "stop" else interrupt)
    with pytest.raises(ChatError if way == "stop" else KeyboardInterrupt):
        session.map(["a", "b", "c"], concurrency=1)
    assert held.disconnected.wait(2)
    assert (runs(session)[0].status, runs(session)[0].tallies[0].answered) == ("stopped", 1)
    assert session.map(["a", "b", "c"], concurrency=1)[0].text == "one"
    assert asked(server) == ["a", "b", "b", "c"]


def test_the_bound_counts_rows_in_flight(open_session, server):
    prices = {"lab/a": {"input_price": 0, "output_price": 1000}}
    session, watcher = open_session(model="lab/a", models=prices), Watcher(answers=[True, False])
    server.script(*[Script("x" * 1800, chunk=900)] * 30)  # $0.30 each
    with pytest.raises(OverBound):
        run(session, tickets(30), bound=1.0, observer=watcher)
    assert (len(server.requests), len(watcher.questions)) == (6, 2)
    assert runs(session)[0].tallies[0].cost == pytest.approx(1.8)
    assert any("3 of 30 rows · 0 failed · $0.90 of about $9.00" in s for s in watcher.statuses)
    assert run(session, tickets(30)).tallies[0].cached == 6


def test_models_run_at_once_and_are_one_event(session, server):
    slow = Script("slow", hold_after=0)
    server.script(slow, model="a")
    watcher = Watcher(lambda lives: lives[1].status.startswith("3 of 3"), slow.release.set)
    outcome = run(session, tickets(3), ["lab/a", "other/b"], observer=watcher)
    assert [each[0].route for each in outcome.answers.values()] == ["lab/a", "other/b"]
    contents = session._conversation.log.contents
    events = find_events(contents, route="other/b")
    assert events == runs(session)
    assert "other/b · 3 of 3 rows · 3 requests" in trajectory_text(contents, events)
    lines = [line.split() for line in usage_bundle(contents)["text/plain"].splitlines()]
    assert lines[3][:4] == ["Total", "6", "6", str(sum(each.tokens for each in server.requests))]


@pytest.mark.parametrize(
    ("prompts", "options", "words"),
    [
        ("one text", {}, "not a str"),
        (["a", 3], {}, r"\[1\] is int"),
        (["a"], {"concurrency": 0}, "concurrency is from 1"),
        (["a"], {"temperature": "low"}, "wrong type"),
        (["a"], {"model": ["lab/a", "lab/b"]}, "one model"),
    ],
)
def test_bad_arguments(session, server, prompts, options, words):
    with pytest.raises(ChatError, match=words):
        session.map(prompts, **options)
    assert (server.requests, session.map([])) == ([], [])


def counts(url):
    return httpx.get(f"{url}/counts", trust_env=False).json()


@pytest.mark.parametrize("retry_after", [True, False])
def test_a_rate_limit_loses_no_row(tmp_path, monkeypatch, retry_after):
    monkeypatch.setattr(pace, "FIRST_PAUSE_SECONDS", 0.1)
    with (
        rows_server.running(0.01, 3000, 20, retry_after) as url,
        Session(tmp_path / "chat.jsonl", providers={"lab": {"url": url}}) as session,
    ):
        answers = session.map(tickets(80), model="lab/m", schema=Ticket, concurrency=32)
        assert [each.value.number for each in answers] == list(range(80))
        assert 0 < counts(url)["refused"] < 200


def test_a_kill_loses_only_the_rows_in_flight(tmp_path):
    code = (
        "import sys, notebook_chat\n"
        "session = notebook_chat.Session(sys.argv[1], providers={'lab': {'url': sys.argv[2]}})\n"
        "session.map([f'ticket {n}' for n in range(400)], model='lab/m', concurrency=8)"
    )
    with rows_server.running(0.005) as url, httpx.Client(trust_env=False) as watcher:
        for reached in (random.randrange(1, 100), random.randrange(150, 300)):
            command = [sys.executable, "-c", code, tmp_path / "chat.jsonl", url]
            with subprocess.Popen(command) as process:
                while watcher.get(f"{url}/counts").json()["answered"] < reached:
                    assert process.poll() is None
                    time.sleep(0.003)
                process.kill()
        with Session(tmp_path / "chat.jsonl", providers={"lab": {"url": url}}) as session:
            answers = session.map(tickets(400), model="lab/m")
        assert [json.loads(each.text)["number"] for each in answers] == list(range(400))
        assert counts(url)["answered"] <= 400 + 2 * 8
