import asyncio
import json
import sys
from dataclasses import dataclass
from typing import Literal

import pytest

from notebook_chat.errors import ChatError
from notebook_chat.text.secrets import Secrets
from notebook_chat.tools import functions as tools
from notebook_chat.tools.functions import function_tool, registered_tools, tool
from notebook_chat.tools.tool import ToolOutput


@dataclass
class Point:
    x: int


@dataclass
class Tree:
    children: "list[Tree]"


def add(a: int, /, b: int = 2, *, unit: Literal["m", "km"] = "m") -> "Unknown":  # noqa: F821
    return f"{a + b} {unit}"


def run(function, arguments="{}"):
    return function_tool(function).run(arguments, Secrets())


def test_the_decorator_registers_and_replaces(monkeypatch):
    monkeypatch.setattr(tools, "_registered", {})
    assert tool(add) is add
    assert [(t.spec.name, t.ask) for t in registered_tools()] == [("add", False)]
    assert tool(ask=True)(add) is add
    assert [(t.spec.name, t.ask) for t in registered_tools()] == [("add", True)]


def test_the_schema_comes_from_the_hints():
    assert function_tool(add).spec.parameters == {
        "type": "object",
        "properties": {
            "a": {"type": "integer"},
            "b": {"type": "integer", "default": 2},
            "unit": {"type": "string", "enum": ["km", "m"], "default": "m"},
        },
        "required": ["a"],
        "additionalProperties": False,
    }


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    city (str): Where to\n        look.",
        "Parameters\n----------\ncity : str\n    Where to look.",
        ":param city: Where to look.",
    ],
)
def test_the_docstring_explains_tool_and_parameters(section):
    def weather(city: str): ...

    weather.__doc__ = f"Get the weather.\n\n{section}"
    spec = function_tool(weather).spec
    assert spec.description == "Get the weather."
    assert spec.parameters["properties"]["city"]["description"] == "Where to look."


def test_nested_types_are_inlined_and_decoded():
    def total(points: "list[Point]", origin: Point | None = None):
        return sum(point.x for point in points)

    assert "$" not in json.dumps(function_tool(total).spec.parameters)
    assert run(total, '{"points": [{"x": 1}, {"x": 2}], "origin": null}').text == "3"


def test_a_recursive_type_keeps_its_definition():
    def walk(tree: Tree): ...

    schema = function_tool(walk).spec.parameters
    assert (schema["type"], list(schema["$defs"])) == ("object", ["type1"])


def test_bad_definitions_are_explained():
    def 天气(): ...
    def spread(*values): ...
    def opaque(lock: asyncio.Lock): ...
    def missing(frame: "Frame"): ...  # noqa: F821
    def counter():
        yield 1

    for function, words in [
        (lambda: 1, "name"),
        (天气, "ASCII"),
        (spread, "values of the tool spread"),
        (opaque, "lock of the tool opaque"),
        (missing, "Frame"),
        (counter, "generator"),
        ("add", "must be a function"),
    ]:
        with pytest.raises(ChatError, match=words):
            tool(function)


def test_arguments_reach_every_kind_of_parameter():
    assert run(add, '{"a": "1", "unit": "km"}') == ToolOutput("3 km")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ('{"a": ', "truncated"),
        ("", "missing required field `a`"),
        ('{"a": "x"}', "$.a"),
        ('{"a": 1, "c": 1}', "unknown field `c`"),
        ("[1]", "Expected `object`"),
        ("\ud800", "malformed"),
    ],
)
def test_bad_arguments_go_back_to_the_model(arguments, words):
    output = run(add, arguments)
    assert output.is_error
    assert words in output.text


def test_exceptions_go_back_but_an_interrupt_passes():
    def leave():
        sys.exit(3)

    def stop():
        raise KeyboardInterrupt

    assert run(leave) == ToolOutput("SystemExit: 3", is_error=True)
    with pytest.raises(KeyboardInterrupt):
        run(stop)


def test_async_functions_run_inside_a_running_loop():
    async def invert(n: int):
        await asyncio.sleep(0)
        return 1 / n

    async def cell():
        return run(invert, '{"n": 2}'), run(invert, '{"n": 0}')

    good, bad = asyncio.run(cell())
    assert good == ToolOutput("0.5")
    assert bad == ToolOutput("ZeroDivisionError: division by zero", is_error=True)


def test_results_become_bounded_text():
    def many():
        return {"rows": list(range(100_000))}

    def picture():
        return ToolOutput("here", (b"png",))

    assert run(many).text.startswith("{'rows': [0, 1, 2")
    assert len(run(many).text) < 100_000
    assert run(picture) == picture()


def test_async_tools_share_a_loop_that_outlasts_an_exit():
    async def loop():
        return str(id(asyncio.get_running_loop()))

    async def leave():
        sys.exit(3)

    async def nested():
        return run(loop).text

    first = run(loop)
    assert run(leave) == ToolOutput("SystemExit: 3", is_error=True)
    assert run(loop) == first
    assert run(nested).text.isdecimal()


def test_a_stop_iteration_is_an_error_like_any_other():
    def first():
        return next(iter(()))

    assert run(first) == ToolOutput("StopIteration", is_error=True)


def test_parameters_may_be_pydantic_models():
    from pydantic import BaseModel, Field

    class Part(BaseModel):
        size: int = Field(gt=0, description="In mm")

    class Order(BaseModel):
        part: Part

    class Chain(BaseModel):
        next: "Chain | None" = None

    def total(order: Order, spare: list[Part] | None = None):
        return order.part.size + sum(part.size for part in spare or ())

    def follow(chain: Chain):
        return type(chain.next).__name__

    schema = json.dumps(function_tool(total).spec.parameters)
    assert "In mm" in schema and "$" not in schema
    assert run(total, '{"order": {"part": {"size": 1}}, "spare": [{"size": "2"}]}').text == "3"
    assert run(total, json.dumps({"order": '{"part": {"size": 4}}'})).text == "4"
    assert "greater than 0" in run(total, '{"order": {"part": {"size": 0}}}').text
    assert list(function_tool(follow).spec.parameters["$defs"]) == ["type1"]
    assert run(follow, '{"chain": {"next": {}}}').text == "Chain"
