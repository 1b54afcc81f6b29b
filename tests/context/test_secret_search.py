"""Finding the secrets that variables hold."""

import argparse
import collections
import configparser
import dataclasses
import types

import numpy as np
import pandas as pd
import polars as pl
import pytest

from notebook_chat.text.secrets import Secrets, mask
from notebook_chat.values.describe import describe_variable
from notebook_chat.values.secret_search import MOST_ITEMS, NamespaceSearch, search_value

WORD = "Zq7 vK(x92"
USERS = {"user": ["somebody", "another"], "password": ["swordfish", WORD]}


@dataclasses.dataclass(slots=True)
class Login:
    user: str
    password: str


class Defaults:
    DB_PASSWORD = WORD


def parser():
    made = configparser.ConfigParser()
    made["db"] = {"user": "somebody", "password": WORD}
    return made


HOLDERS = {
    "nested": {"a": [{"b": ({"user": "somebody", "api_key": WORD},)}]},
    "bytes": {"password": WORD.encode()},
    "by owner": {"password": {"somebody": WORD}},
    "list": {"passwords": [WORD]},
    "last of many records": [{"user": "somebody"}] * 50_000 + [{"password": WORD}],
    "pair": [("password", WORD)],
    "auth": {"auth": ("somebody", WORD)},
    "connection string": f"Uid=somebody;Pwd={{{WORD}}};",
    "slots": Login("somebody", WORD),
    "class": Defaults,
    "instance": Defaults(),
    "named tuple": collections.namedtuple("Row", "user password")("somebody", WORD),
    "namespace": types.SimpleNamespace(password=WORD),
    "arguments": argparse.Namespace(password=WORD),
    "ConfigParser": parser(),
    "pandas": pd.DataFrame(USERS),
    "categories": pd.DataFrame(USERS, dtype="category"),
    "transposed": pd.DataFrame(USERS).T,
    "row": pd.DataFrame(USERS).iloc[1],
    "column": pd.DataFrame(USERS)["password"],
    "index": pd.DataFrame(USERS).set_index("password"),
    "levels": pd.concat({"db": pd.DataFrame(USERS)}, axis=1),
    "dicts in cells": pd.DataFrame({"login": [{"password": WORD}]}),
    "names and values": pd.DataFrame({"name": ["user", "password"], "value": ["somebody", WORD]}),
    "polars": pl.DataFrame(USERS),
    "polars column": pl.DataFrame(USERS)["password"],
    "polars transposed": pl.DataFrame(USERS).transpose(include_header=True),
    "polars struct": pl.DataFrame({"login": [{"password": WORD}]}),
    "array": {"passwords": np.array([WORD])},
    "records": pd.DataFrame(USERS).to_records(),
}


def found_in(**variables):
    NamespaceSearch(secrets := Secrets()).search(variables, "")
    return secrets


@pytest.mark.parametrize("kind", HOLDERS)
def test_a_secret_is_found_wherever_a_value_names_it(kind):
    masked = mask(f"somebody has {WORD}", found_in(held=HOLDERS[kind]))[0]
    assert masked.startswith("somebody has [masked: ")
    assert "Zq7" not in masked and "x92" not in masked


@pytest.mark.parametrize("kind", HOLDERS)
def test_a_description_has_no_secret_and_is_the_same_each_time(kind):
    secrets = Secrets()
    first, second = (describe_variable("held", HOLDERS[kind], secrets).text for _ in range(2))
    assert first == second
    assert "Zq7" not in mask(first, secrets)[0]


@pytest.mark.parametrize(
    "value",
    [
        {"password": "This field is required."},
        {"password": {"type": "string", "title": "Login word"}},
        {"password_changed_at": "2024-03-01", "key": "customer_id"},
        ["password", "username"],
        pd.DataFrame({"forgot_password": ["yes", "never asked"]}),
        pd.DataFrame({"word": ["password", "secret"], "kind": ["common noun", "adjective"]}),
        pd.Series({"password": 1234567}),
        pd.DataFrame(USERS).dtypes.astype(str),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_only_speaks_of_secrets_is_none(value):
    assert found_in(held=value).count == 0


def test_searching_runs_no_code_of_the_values():
    calls = []

    def spy(*_, **__):
        calls.append(1)

    hooks = (
        "__getattribute__ __iter__ __len__ __getitem__ __eq__ __hash__ __repr__ __str__ __bool__"
    )
    members = dict.fromkeys([*hooks.split(), "items", "keys", "strip"], spy)
    meta = type("Meta", (type,), members)
    bases = {dict: [{"password": WORD}], list: [[1]], tuple: [[1]], str: ["swordfish"], object: []}
    values = [meta("Spy", (base,), members)(*given) for base, given in bases.items()]
    values += [meta("Lazy", (), {"__dict__": property(spy), "password": property(spy)})()]
    frame = type("Frame", (pd.DataFrame,), {})(USERS)
    type(frame).iloc = type(frame)._constructor = property(spy)
    calls.clear()
    secrets = found_in(passwords=values, frame=frame, kinds=list(map(type, values)))
    assert calls == []
    assert mask(f"{WORD} swordfish", secrets)[0].count("[masked") == 2


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_of_a_long_column_both_ends_are_read_and_no_more(frame):
    table, secrets = frame({"password": [f"Zq7-{n}-x" for n in range(200_000)]}), Secrets()
    assert search_value("users", table, secrets) < MOST_ITEMS
    assert mask("Zq7-0-x Zq7-199999-x", secrets)[0] == "[masked: password] [masked: password]"


def test_a_change_inside_one_of_thousands_of_variables_is_found_when_code_names_it():
    variables = {f"v{n}": {"db": {"port": n}} for n in range(5000)}
    search = NamespaceSearch(secrets := Secrets())
    search.search(variables, "")
    variables["v7"]["db"]["password"] = WORD
    search.search(variables, "print(1)")
    assert secrets.count == 0  # as the search did not read them all again
    search.search(variables, "v7['db'].update(more)")
    assert mask(WORD, secrets)[1] == ("password",)


def test_a_change_that_no_code_names_is_found_too():
    variables = {"config": {"db": {}}}
    search = NamespaceSearch(secrets := Secrets())
    search.search(variables, "")
    variables["config"]["db"]["password"] = WORD
    search.search(variables, "load()")
    assert mask(WORD, secrets)[1] == ("password",)
