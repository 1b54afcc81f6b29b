"""`--schema`, `ask(schema=)` and the bound on what a cell spends."""

import pytest

from notebook_chat import ChatError
from notebook_chat.client.protocols import PROTOCOLS
from notebook_chat.prompt.build import rebuild
from tests.support.server import Script
from tests.support.watching import has_shown, watch

TYPES = """
from dataclasses import dataclass
from typing import Literal

@dataclass
class Ticket:
    topic: Literal["billing", "bug"]
    urgent: bool
"""
VALID, INVALID = '{"topic": "bug", "urgent": true}', '{"topic": "weather", "urgent": true}'
CELL = "%%chat --schema Ticket --to t\nIt crashes."
PRICES = {"lab/a": {"input_price": 0, "output_price": 1e6}}  # a dollar for each token written


@pytest.fixture
def typed(notebook):
    notebook.run("types", TYPES)
    return notebook


@pytest.fixture
def ticket():
    exec(TYPES, scope := {"__name__": __name__})
    return scope["Ticket"]


def test_a_value_is_bound_and_replays_in_a_copy(typed, mail, server):
    server.script(Script(VALID))
    typed.run("c1", CELL)
    assert typed.variables["t"] == typed.variables["Ticket"]("bug", True)
    copy = mail(typed)
    copy.run_all()
    assert (copy.variables["t"], len(server.requests)) == (copy.variables["Ticket"]("bug", True), 1)
    copy.chat("c2", "Why?", "other/b")
    assert server.requests[-1].turns[:2] == [("user", "It crashes."), ("assistant", VALID)]
    assert "response_format" not in server.requests[-1].body


def test_a_list_of_a_type(typed, server):
    server.script(Script(f'{{"value": [{VALID}]}}'))
    typed.run("c1", "%%chat --schema list[Ticket] --to t\nIt crashes.")
    assert [each.topic for each in typed.variables["t"]] == ["bug"]


@pytest.mark.parametrize(
    "change",
    [
        TYPES.replace('"bug"]', '"bug", "other"]'),
        f"{TYPES}    def __post_init__(self):\n        if self.urgent: raise ValueError('calm')",
    ],
    ids=["fields", "validator"],
)
def test_a_changed_type_is_asked_again(typed, server, change):
    server.script(Script(VALID), Script(VALID.replace("true", "false")))
    typed.run("c1", CELL)
    typed.run("types", change)
    typed.run("c1")
    assert typed.variables["t"].urgent is False


def test_an_invalid_reply_is_sent_back_once(typed, mail, server):
    server.script(Script(INVALID), Script(VALID))
    typed.run("c1", CELL)
    assert typed.variables["t"].topic == "bug" and "sent back" in typed.text("c1")
    assert "'weather'" in server.requests[1].turns[-1][1]
    assert rebuild(typed.session._conversation.log, 2) == server.requests[1].raw
    mail(typed).run_all()
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("scripts", "error"),
    [
        ([Script(INVALID), Script(INVALID)], "does not fit the schema either.*'weather'"),
        ([Script('{"topic": "b', ending="length")], "output limit"),
    ],
)
def test_no_value_binds_nothing(typed, server, scripts, error):
    server.script(*scripts)
    with pytest.raises(ChatError, match=error):
        typed.run("c1", CELL)
    assert ("t" in typed.variables, len(server.requests)) == (False, len(scripts))


@pytest.mark.parametrize(
    ("name", "error"),
    [("Tiket", "no variable Tiket"), ("int", "Give a dataclass"), ("print(1)", "not a name")],
)
def test_a_schema_that_is_no_type_sends_nothing(typed, server, name, error):
    with pytest.raises(ChatError, match=error):
        typed.run("c1", f"%%chat --schema {name}\nIt crashes.")
    assert server.requests == []


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_ask_gives_the_value_with_its_usage_and_cost(open_session, server, ticket, protocol):
    route = f"{protocol}/m"
    session = open_session(model=route, models={route: PRICES["lab/a"]})
    server.script(Script(INVALID), Script(VALID))
    reply = session.ask("It crashes.", schema=ticket)
    assert (reply.value, reply.text, server.rejections) == (ticket("bug", True), VALID, [])
    written = [event.usage.output for event in session.events if event.type == "assistant/message"]
    assert reply.cost == reply.usage.output == sum(written) > written[0]


def test_a_typed_turn_survives_a_switch_in_mid_reply(session, server, ticket):
    server.script(Script(VALID, hold_after=8), Script(VALID))
    watch(session, has_shown('{"topic"'), lambda: session.select("anthropic/b"))
    reply = session.ask("It crashes.", schema=ticket)
    assert (reply.route, reply.value.topic) == ("anthropic/b", "bug")
    assert "JSON Schema" in server.requests[-1].turns[-1][1]


def test_a_loop_of_ask_stops_at_the_bound_and_goes_on_when_run_again(open_notebook, server):
    notebook = open_notebook(models=PRICES, mode="headless")  # each reply costs $3
    loop = "for n in range(6):\n    ask(f'row {n}', aside=True)"
    with pytest.raises(ChatError, match=r"\$12.00 is spent.*max_cost \(\$10.00\)"):
        notebook.run("loop", loop)
    assert len(server.requests) == 4
    notebook.chat("c1", "Another cell has a bound of its own.")


def test_at_the_bound_the_user_is_asked(open_notebook, server):
    notebook = open_notebook(models=PRICES, max_cost=5)
    watcher = watch(notebook.session, answers=[True, False])
    with pytest.raises(ChatError, match="max_cost"):
        notebook.run("loop", "for n in range(6):\n    ask(f'row {n}')")
    assert (len(server.requests), len(watcher.questions)) == (4, 2)
    notebook.run("loop")
    assert len(server.requests) == 6


def test_a_request_that_alone_would_pass_the_bound_is_not_sent(open_session, server):
    models = {"lab/a": {"input_price": 1e5, "output_price": 0}}
    with pytest.raises(ChatError, match="max_cost"):
        open_session(model="lab/a", models=models).ask("word " * 200)
    assert server.requests == []
    assert open_session("b.jsonl", model="lab/a", models=models, max_cost=None).ask("word " * 200)
