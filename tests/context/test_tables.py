"""The statistics of tables in variables."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

from notebook_chat.values import summaries
from notebook_chat.values.content import Content

LIBRARIES = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])


def line(text, name):
    return re.search(rf"(?m)^- '{name}' has (.*)", text)[1]


@LIBRARIES
def test_sorted_classes_are_counted(ask, frame):
    species = ["setosa"] * 50 + ["versicolor"] * 50 + ["virginica"] * 50
    (iris,), notes = ask("@df", {"df": frame({"length": np.arange(150) / 10, "species": species})})
    assert line(iris.text, "length") == "range 0 to 14.9, mean 7.45"
    assert line(iris.text, "species") == (
        "3 distinct values: setosa (50), versicolor (50), virginica (50)"
    )
    assert iris.text.endswith("14.9 | virginica")
    assert notes == ["@df: sent as 15 rows, with statistics of each column (over all rows)."]


@LIBRARIES
def test_the_last_of_31_columns_is_shown_and_the_gap_is_told(ask, frame):
    columns = {f"x{n}": np.arange(569.0) for n in range(30)} | {"label": [0] * 212 + [1] * 357}
    (table,), (note,) = ask("@df", {"df": frame(columns)})
    assert line(table.text, "label").endswith("2 distinct values: 1 (357), 0 (212)")
    assert "without 1 column in the middle" in table.text and "x23 | x25" in table.text
    assert "x29 | label\n" in table.text and "30 of 31 columns" in note


@pytest.mark.parametrize("kind", ["str", "object", "category", "polars"])
def test_one_row_in_a_million_is_counted(described, kind):
    labels = pd.Series(["ok", "fraud"], name="y").take((np.arange(1_000_000) == 654_321) * 1)
    series = pl.from_pandas(labels) if kind == "polars" else labels.astype(kind)
    assert line(described(series).text, "y") == "2 distinct values: ok (999,999), fraud (1)"


@LIBRARIES
def test_a_sample_is_named_repeats_and_is_not_misled_by_order(ask, frame, monkeypatch):
    monkeypatch.setattr(summaries, "_BUDGET", 1_000_000)
    rows = np.arange(200_000)
    table = frame(
        {
            "sorted": np.where(rows < 150_000, "a", "b"),
            "cyclic": np.where(rows % 2, "a", "b"),
            "number": rows * 1.0,
        }
    )
    (first,), (note,) = ask("@df", {"df": table})
    summaries.spread.cache_clear()
    assert ask("@df", {"df": table})[0] == (first,)
    assert line(first.text, "sorted").startswith(
        "at least 2 distinct values: a (about 75%), b (about 25%) (in an evenly spread sample of "
    )
    shares = re.findall(r"about ([\d.]+)%", line(first.text, "cyclic"))
    assert list(map(float, shares)) == pytest.approx([50, 50], abs=1.5)
    assert line(first.text, "number") == "range 0 to 199999, mean 99999.5"
    assert "from a sample for 2 columns" in note


@pytest.mark.parametrize(
    ("values", "told"),
    [
        (
            np.arange(90) % 3 - 1,
            "range -1 to 1, mean 0; 3 distinct values: -1 (30), 0 (30), 1 (30)",
        ),
        (np.arange(90) < 7, "2 distinct values: False (83), True (7)"),
        (np.full(90, np.nan), "90 missing"),
        (
            np.r_[np.nan, np.arange(89, dtype="float32") * 100],
            "range 0 to 8800, mean 4400; 1 missing",
        ),
        (pd.array([*range(89), None], "Int64"), "range 0 to 88, mean 44; 1 missing"),
        (pd.date_range("2020-01-01", periods=90), "range 2020-01-01 to 2020-03-30"),
        (pd.Categorical(["a", None] * 45, ["z", "a"]), "1 distinct value: a (45); 45 missing"),
        ([[1], None] * 45, "45 missing"),
        ([f"u{n}" for n in range(88)] + ["u7"] * 2, "88 distinct values, commonest: u7 (3)"),
    ],
)
def test_kinds_of_column(described, values, told):
    assert line(described(pd.DataFrame({"c": values})).text, "c") == told


def test_an_array_is_summarised_beyond_its_corner(described):
    assert described(np.repeat([0, 1], [900, 100])).text.endswith("0 (900), 1 (100)")
    assert described(np.arange(4000.0).reshape(40, 100)[:, ::2]).text.endswith(
        "The whole array has range 0 to 3998, mean 1999"
    )


@LIBRARIES
def test_statistics_tell_nothing_of_secrets(ask, frame):
    # The rows in the middle are beyond those that are searched for secrets.
    words = ["abc"] * 6000 + ["mid-Secret9"] * 20_000 + ["abc"] * 6000
    table = frame(
        {"password": words, "api_key": [7654321, None] * 16_000, "passed": [True] * 32_000}
    )
    passwords = frame({"word": words})["word"]
    attached, _ = ask("@df @passwords", {"df": table, "passwords": passwords})
    assert not re.search("mid-Secret9|7654321|abc", attached[0].text)
    assert "mid-Secret9" not in attached[1].text
    assert line(attached[0].text, "passed") == "1 distinct value: True (32,000)"


@pytest.mark.parametrize("name", ["error", "out", "plot"])
def test_a_variable_that_hides_a_keyword_is_told_with_the_way_round(ask, name):
    keywords = {name: lambda: Content("from the cell")}
    (variable,), (note,) = ask(f"@{name}", {name: 0.25}, keywords=keywords)
    assert variable.text == "float\n0.25" and note.endswith(f"write @above.{name}.")
    (keyword,), notes = ask(f"See @above.{name}.", {name: 0.25}, keywords=keywords)
    assert (keyword.text, notes) == ("from the cell", [])
