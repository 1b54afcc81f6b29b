"""A user's type as a JSON Schema, and a reply's text as a value of that type."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass, make_dataclass
from typing import Literal

import jsonschema
import pydantic
import pytest

from notebook_chat.errors import ChatError
from notebook_chat.values.schemas import InvalidReply, repair_prompt, schema_for
from tests.support.typed import TYPES, Mood, Order, Person, Review, Ticket, Tree, Visit

Defaults = make_dataclass("Defaults", [("size", int, 0)])
GOOD = '{"mood": "glad", "urgent": true}'
TICKET = Ticket(Mood.GLAD, True)
ANN = Person(name="Ann", age=31)


@pytest.mark.parametrize(
    ("hint", "text", "value", "row"),
    [
        (Ticket, GOOD, TICKET, {"mood": "glad", "urgent": True, "team": None}),
        (Review, '{"stars":2,"verdict":"buy"}', *[{"verdict": "buy", "stars": 2}] * 2),
        (Person, '{"name":"Ann","age":31}', ANN, {"name": "Ann", "age": 31, "kind": "person"}),
        (
            Order,
            '{"placedBy":{"name":"Ann","age":31},"moods":["glad","cross"],"code":"AB1"}',
            Order(ANN, list(Mood), "AB1"),
            {"placed_by": ANN, "moods": ["glad", "cross"], "code": "AB1"},
        ),
        (Mood, '{"value":"cross"}', Mood.CROSS, {"value": "cross"}),
        (Literal[1, "many"], '{"value":1}', 1, {"value": 1}),
        (list[Person], '{"value":[{"name":"Ann","age":31}]}', [ANN], {"value": [ANN]}),
        (
            list[Tree],
            '{"value":[{"size":1,"children":[{"size":2,"children":[]}]}]}',
            [Tree(1, [Tree(2, [])])],
            {"value": [Tree(1, [Tree(2, [])])]},
        ),
    ],
)
def test_what_fits_the_schema_becomes_the_users_own_type(hint, text, value, row):
    schema = schema_for(hint)
    jsonschema.validate(json.loads(text), json.loads(schema.json))
    assert schema.parse(text) == value
    assert list(zip(schema.fields, schema.row(value), strict=True)) == list(row.items())


@pytest.mark.parametrize(
    ("hint", "text", "value"),
    [
        (Ticket, f"```json\n{GOOD}\n```", TICKET),
        (Ticket, f"Sure [1], with {{braces}}: {GOOD}. That's it.", TICKET),
        (Ticket, f"An open [ bracket.\n```\n{GOOD}\n```\nSo: {GOOD}", TICKET),
        (Ticket, f"{GOOD}\n{GOOD}", TICKET),
        (Person, r'So: {"name": "}\"]", "age": "31"}', Person(name='}"]', age=31)),
        (list[Ticket], f"Here: [{GOOD}]", [TICKET]),
        (list[Ticket], "[]", []),
        (Defaults, 'Not {"a": 1} but {"size": 2}', Defaults(2)),
        (Mood, '"glad"', Mood.GLAD),
        (Mood, " **glad**.\n", Mood.GLAD),
        (Mood, 'I think {\n "value": "glad"}', Mood.GLAD),
        (Mood, '{"why": "smiles", "value": "glad"} it is', Mood.GLAD),
        (Literal[1, 2], "```\n2\n```", 2),
        (Literal["1", "[none]"], "1", "1"),
        (Literal["1", "[none]"], '"[none]"', "[none]"),
    ],
)
def test_a_value_is_found_in_a_fence_among_prose_or_bare(hint, text, value):
    assert schema_for(hint).parse(text) == value


@pydantic.dataclasses.dataclass
class Bounded:
    size: int = pydantic.Field(gt=0)


@dataclass
class Checked:
    size: int

    def __post_init__(self):
        if self.size % 2:
            raise ValueError("size must be even")


@pytest.mark.parametrize(
    ("hint", "text", "cause"),
    [
        (Ticket, "", "no JSON"),
        (Ticket, "I cannot \ud800 say.", "no JSON"),
        (Mood, "It is not glad", "no JSON"),
        (Mood, "happy", "'happy'"),
        (Ticket, 'See [1]: {"mood": "glad"}', "missing required field `urgent`"),
        (Ticket, f"{GOOD} or {GOOD.replace('glad', 'cross')}", "more than one"),
        (Tree, '{"size": 1, "children": [{"size": 2, "children": []}, {"si', "truncated"),
        (Review, '{"verdict": "buy", "stars": 6}', r"<= 5 - at `\$.stars`"),
        (list[Bounded], '{"value": [{"size": 0}]}', "greater than 0 - at `0.size`"),
        (Person, '{"name": "Ann", "age": 0}', "greater than 0 - at `age`"),
        (list[Person], '[{"name": "Ann"}]', r"Field required - at `age` - at `\$\[0\]`"),
        (Defaults, '{"ticket": {"size": 1}}', "unknown field `ticket`"),
        (Checked, '{"size": 1}', "size must be even"),
        pytest.param(Tree, '{"size":1,"children":[' * 5000, "recursion", id="deep"),
        pytest.param(Mood, f'{{"value": "{"x" * 9000}"}}', "Invalid enum", id="long"),
    ],
)
def test_an_invalid_reply_has_a_short_cause(hint, text, cause):
    with pytest.raises(InvalidReply, match=cause) as caught:
        schema_for(hint).parse(text)
    said = str(caught.value)
    assert len(said) <= 300 and "\n" not in said and said in repair_prompt(caught.value)


def test_descriptions_formats_and_the_order_of_fields_reach_the_schema():
    ticket, review, order, visit = (
        json.loads(schema_for(hint).json) for hint in (Ticket, Review, Order, Visit)
    )
    person = order["properties"]["placedBy"]
    described = (ticket, *list(ticket["properties"].values())[:2], review["properties"]["verdict"])
    assert [each["description"] for each in (*described, person, person["properties"]["name"])] == [
        "A support ticket.",
        "How the writer feels.",
        "Whether it must be done today",
        "What a friend should do",
        "Somebody who is named.",
        "The given name",
    ]
    assert list(review["properties"]) == ["verdict", "stars"]
    assert {"type": "string", "format": "date-time"} in visit["properties"]["at"]["anyOf"]


def test_a_pydantic_root_model_is_one_column():
    schema = schema_for(pydantic.RootModel[list[Mood]])
    assert (schema.fields, schema.row(schema.parse('["glad"]'))) == (("value",), (["glad"],))


@pytest.mark.parametrize(
    ("hint", "cause"),
    [
        (int, "cannot have int"),
        (list, "cannot have list"),
        (dict[str, Ticket], "cannot have dict"),
        (TICKET, "a Ticket value"),
        ({"type": "object"}, "a dict value"),
        (make_dataclass("Holder", [("path", subprocess.Popen)]), "Popen has no form in JSON"),
        (make_dataclass("Holder", [("other", "Missing")]), "'Missing' is not defined"),
    ],
)
def test_another_type_is_refused_with_its_cause(hint, cause):
    with pytest.raises(ChatError, match=cause):
        schema_for(hint)


def test_a_schema_is_the_same_in_another_process_and_pydantic_is_not_imported_for_it():
    program = """
import sys
from typing import Literal
from notebook_chat.values.schemas import schema_for
assert schema_for(list[Literal["a"]]).parse('["a"]') and "pydantic" not in sys.modules
from tests.support.typed import TYPES
print(*(schema_for(hint).json for hint in TYPES.values()))
"""
    environment = os.environ | {"PYTHONHASHSEED": "7", "PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.strip() == " ".join(schema_for(hint).json for hint in TYPES.values())
    assert "tests" not in printed and "0x" not in printed
