"""From a table to prompts, and from answers to a table."""

from dataclasses import dataclass, make_dataclass

import pandas as pd
import polars as pl
import pytest

from notebook_chat import ChatError
from notebook_chat.agent.answer import Answer
from notebook_chat.context.row_prompts import row_prompts, without_row
from notebook_chat.context.row_results import agreement, result_fields, result_table
from notebook_chat.text.secrets import Secrets
from notebook_chat.values.rows import Rows
from notebook_chat.values.schemas import schema_for

RECORDS = [
    {"text": "see @row.id and @df", "id": 1, "first name": "Ann"},
    {"text": None, "id": 2, "first name": "Bo"},
]
TABLES = pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, list])


@dataclass
class Label:
    stars: int
    tags: list[str]


SCHEMA = schema_for(Label)
GOOD, FAILED = Answer("assistant", value=Label(5, ["a"])), Answer("assistant", error="no")


def prompts(source, template, appended=""):
    return row_prompts(Rows(source, "df"), template, Secrets(), appended)


@TABLES
@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("Q: @row.text.", ["Q: see @row.id and @df.", None]),
        ("@row.id/@row.text", ["1/see @row.id and @df", "2/(missing)"]),
        ('@row."first name", @"row.first name"', ["Ann, Ann", "Bo, Bo"]),
        (
            "```\n@row.id\n``` @rows me@row.com {x}",
            [f"```\n{n}\n``` @rows me@row.com {{x}}" for n in "12"],
        ),
        ("判断@row.id的类别", ["判断1的类别", "判断2的类别"]),
    ],
)
def test_templates(make, template, expected):
    assert prompts(make(RECORDS), template) == expected


@TABLES
def test_the_whole_row(make):
    assert prompts(make(RECORDS), "@row.", "!")[1] == "text: (missing)\nid: 2\nfirst name: Bo.!"


@pytest.mark.parametrize("make", [pd.Series, pl.Series, list])
def test_one_column_with_missing_values(make):
    assert prompts(make([0.0, None, float("nan")]), "@row?") == ["0.0?", None, None]


def test_the_missing_values_of_pandas():
    assert prompts([pd.NA, pd.NaT, "", False], "@row") == [None, None, None, "False"]


@pytest.mark.parametrize(
    ("source", "template", "words"),
    [
        (RECORDS, "@row.txet", "no column 'txet'. Did you mean text?"),
        (RECORDS, "@row.文本", "no column '文本'"),
        (RECORDS, "@rows", "does not mention the row"),
        (["a"], "@row.text", "has no columns"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "@row.a", "more than one column"),
        ("text", "@row", "df is a str"),
    ],
)
def test_mistakes(source, template, words):
    with pytest.raises(ChatError, match=words):
        prompts(source, template)


@TABLES
def test_secret_columns_are_masked(make):
    table = make([{"password": "hT7kq2Lp9x"}])
    assert prompts(table, "@row.password @row") == [
        "[masked: password] password: [masked: password]"
    ]


def test_other_mentions_are_left():
    assert without_row(Rows(RECORDS, "df"), "@row.id @guide.md").split() == ["@guide.md"]


def test_the_result_has_the_kind_and_the_index():
    def result(source):
        return result_table(Rows(source, "df"), {"lab/a": [GOOD, FAILED]}, SCHEMA)

    expected = [
        {"stars": 5, "tags": ["a"], "error": None},
        dict.fromkeys(["stars", "tags"]) | {"error": "no"},
    ]
    assert result(RECORDS) == result(pl.Series([1, 2])).to_dicts() == expected
    frame = result(pd.DataFrame(RECORDS, index=["x", "x"]))
    assert (list(frame.index), frame.stars.dtype) == (["x", "x"], "Int64")
    assert (frame.stars.iloc[0], frame.tags.iloc[0], list(frame.error.isna())) == (
        5,
        ["a"],
        [True, False],
    )


@pytest.mark.parametrize("empty", [pd.DataFrame({"text": []}), pl.DataFrame({"text": []}), []])
def test_an_empty_table(empty):
    assert prompts(empty, "@row.text @row") == []
    table = result_table(Rows(empty, "df"), {"lab/a": []}, None)
    assert (type(table), len(table)) == (type(empty), 0)
    assert isinstance(table, list) or list(table.columns) == ["reply", "error"]


def test_a_field_named_error():
    with pytest.raises(ChatError, match="has a field `error`"):
        result_fields(schema_for(make_dataclass("Bug", [("error", str)])))


def test_several_models():
    other = Answer("assistant", value=Label(4, ["a"]))
    answers = {"lab/a": [GOOD, GOOD, GOOD], "lab/b": [GOOD, other, FAILED]}
    assert agreement(answers, SCHEMA) == (2, {"stars": 1, "tags": 2}, 1)
    row = result_table(Rows([1, 2, 3], "df"), answers, SCHEMA)[1]
    assert (len(row), row["stars [lab/a]"], row["stars [lab/b]"]) == (6, 5, 4)
