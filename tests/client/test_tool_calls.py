"""A tool runs with the right values, however a server numbers and encodes its calls."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

import pytest

from notebook_chat.text.secrets import Secrets
from notebook_chat.tools.functions import function_tool
from tests.client.test_decoders import STOP, block, call, delta, response, sse
from tests.support.server import Script

ONE, TWO = '{"a": 1}', '{"a": 2}'
END = {"type": "message_stop"}
COMPLETED = response("completed", response={})


def item(stage, index, **fields):
    fields = {"type": "function_call", "name": "f", **fields}
    return response(f"output_item.{stage}", output_index=index, item=fields)


def piece(index, text):
    return response("function_call_arguments.delta", output_index=index, delta=text)


# fmt: off
CHAT = {
    "index drifts": [
        call(0, "x", name="f"), call(1, arguments='{"a"'), call(2, arguments=": 1}"),
        call(3, "y", name="f"), call(4, arguments=""), call(5, arguments=TWO),
    ],
    "index drifts, id and name repeated": [
        call(0, "x", name="f", arguments='{"a"'), call(1, "x", name="f", arguments=": 1}"),
        call(2, "x", name="f"), call(3, "y", name="f", arguments=TWO),
    ],
    "arguments all at index 0": [
        call(0, "x", name="f"), call(0, arguments=ONE),
        call(1, "y", name="f"), call(0, arguments='{"a"'), call(0, arguments=": 2}"),
    ],
    "one index": [call(0, "x", name="f", arguments=ONE), call(0, "y", name="f", arguments=TWO)],
    "one index, no ids": [call(0, name="f", arguments=ONE), call(0, name="f", arguments=TWO)],
    "one index, no ids, in pieces": [
        call(0, name="f"), call(0, arguments=ONE),
        call(0, name="f"), call(0, arguments='{"a"'), call(0, arguments=": 2}"),
    ],
    "no ids, name repeated": [
        call(0, name="f", arguments='{"a"'), call(0, name="f", arguments=": 1}"),
        call(0, name="f", arguments=TWO), call(0, name="f", arguments=""),
    ],
    "no index or id": [call(name="f", arguments={"a": 1}), call(name="f", arguments={"a": 2})],
    "one id": [call(0, "x", name="f", arguments=ONE), call(1, "x", name="f", arguments=TWO)],
    "one id, in pieces": [
        call(0, "x", name="f"), call(0, arguments=ONE),
        call(1, "x", name="f"), call(1, arguments=TWO),
    ],
    "one id, interleaved": [
        call(0, "x", name="f"), call(1, "x", name="f"),
        call(0, arguments=ONE), call(1, arguments=TWO),
    ],
    "a new id for each piece": [
        call(0, "x", name="f"), call(0, "y", arguments=ONE), call(1, "z", name="f", arguments=TWO),
    ],
    "name last": [
        call(0, "x", arguments=ONE), call(0, name="f"),
        call(1, "y", arguments=TWO), call(1, name="f"),
    ],
    "interleaved": [
        call(0, name="f"), call(1, name="f"), call(1, arguments='{"a"'),
        call(0, arguments=ONE), call(1, arguments=": 2}"),
    ],
}
STREAMS = {name: ("openai-chat", [*events, STOP]) for name, events in CHAT.items()} | {
    "responses, index drifts": ("openai-responses", [
        item("added", 0), piece(0, '{"a"'), piece(1, ": 1}"), item("done", 2),
        item("added", 3, call_id="y"), piece(4, "{"), item("done", 5, call_id="y", arguments=TWO),
        COMPLETED,
    ]),
    "responses, one index, no ids": ("openai-responses", [
        item("done", 0, arguments=ONE), item("done", 0, arguments=TWO), COMPLETED,
    ]),
    "anthropic, index drifts": ("anthropic", [
        block(0, type="text", text="So."),
        block(1, type="tool_use", id="x", name="f"), delta(0, partial_json=ONE),
        block(2, type="tool_use", id="y", name="f"), delta(3, partial_json=TWO), END,
    ]),
    "anthropic, one index, no ids": ("anthropic", [
        block(0, type="tool_use", name="f"), delta(0, partial_json=ONE),
        block(0, type="tool_use", name="f"), delta(0, partial_json=TWO), END,
    ]),
}
# fmt: on


@pytest.fixture
def ran(add_tool):
    values = []

    @add_tool
    def f(a: int = 0):
        values.append(a)

    @add_tool
    def g():
        values.append("g")

    return values


@pytest.mark.parametrize("name", STREAMS)
def test_each_call_runs_once(server, session, ran, name):
    protocol, events = STREAMS[name]
    server.script(Script(raw=[sse(*events)]))
    session.ask("go", model=f"{protocol}/m", tools=True)
    assert (ran, server.rejections) == ([1, 2], [])


@pytest.mark.parametrize(
    "calls",
    [
        [call(0, "a", name="f", arguments="{}"), call(0, "b", name="g", arguments="null")],
        [call(0, name="f"), call(0, name="g")],
        [call(name="f", arguments={}), call(name="g")],
        [call(0, "a", name="f"), call(1, "a", name="g"), call(0, "a", name="f", arguments="{}")],
    ],
    ids=["one index", "one index, no ids", "no index or id", "one id, repeated name"],
)
def test_calls_without_arguments_are_told_apart(server, session, ran, calls):
    server.script(Script(raw=[sse(*calls, STOP)]))
    session.ask("go", tools=True)
    assert (ran, server.rejections) == ([0, "g"], [])


def test_arguments_that_are_encoded_twice_are_read(server, session, ran, protocol):
    server.script(Script(calls=[("f", {"a": 1}), ("f", json.dumps(TWO)), ("g", '""')]))
    session.ask("go", model=f"{protocol}/m", tools=True)
    assert (ran, server.rejections) == ([1, 2, "g"], [])
    assert b"invalid_arguments" not in server.requests[-1].raw


class Pair(NamedTuple):
    count: int
    name: str


@dataclass
class Node:
    span: tuple[int, int]
    below: "list[Node]"


HINTS = [
    (list, [1, "a"], [1, "a"]),
    (list[Any], [None], [None]),
    (set, [1, 1], {1}),
    (frozenset[str], ["a"], frozenset("a")),
    (tuple, [1, "a"], (1, "a")),
    (tuple[int, int], [1, 2], (1, 2)),
    (tuple[int, ...], [1], (1,)),
    (tuple[Any, list], [1, []], (1, [])),
    (Pair, [1, "a"], Pair(1, "a")),
    (dict, {"a": [1]}, {"a": [1]}),
    (dict[str, set], {"a": [1]}, {"a": {1}}),
    (list[tuple[str, float]] | None, [["a", 1.5]], [("a", 1.5)]),
    (Node, {"span": [1, 2], "below": []}, Node((1, 2), [])),
    (Any, "[1]", "[1]"),
    (str | list, "[1]", "[1]"),
    (list[int], "[1]", [1]),
    (dict, '{"a": 1}', {"a": 1}),
]


def taking(hint, got, name="take"):
    def take(value):
        """Takes it.

        :param value: The value.
        """
        got.append(value)

    take.__name__, take.__annotations__ = name, {"value": hint}
    return take


def test_hints_give_schemas_that_are_taken_and_values_of_their_types(
    server, session, add_tool, protocol
):
    got = []
    for number, (hint, _, _) in enumerate(HINTS):
        add_tool(taking(hint, got, f"take{number}"))
    server.script(Script(calls=[(f"take{n}", {"value": row[1]}) for n, row in enumerate(HINTS)]))
    session.ask("go", model=f"{protocol}/m", tools=True)
    assert list(map(repr, got)) == [repr(value) for _, _, value in HINTS]
    assert server.rejections == []
    assert b"prefixItems" not in server.requests[0].raw
    assert b"uniqueItems" not in server.requests[0].raw


def test_a_tuple_tells_its_order_and_is_checked():
    tool = function_tool(taking(tuple[int, str], []))
    assert tool.spec.parameters["properties"]["value"] == {
        "type": "array",
        "minItems": 2,
        "maxItems": 2,
        "items": {"anyOf": [{"type": "integer"}, {"type": "string"}]},
        "description": "The value. In order: integer, string.",
    }
    assert "$.value[0]" in tool.run('{"value": ["a", 1]}', Secrets()).text
    assert "got `str`" in tool.run('{"value": "[1, oops"}', Secrets()).text
