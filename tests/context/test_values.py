import collections
import dataclasses
import functools
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from PIL import Image

from notebook_chat.errors import ChatError
from notebook_chat.text.secrets import Secrets
from notebook_chat.values.describe import describe_result

SECRET = "q7Zp2LmX9vKd4RtY8wNb3HcF6sJg1AeU"


@dataclasses.dataclass
class Box:
    items: object
    private: str = dataclasses.field(default="unseen", repr=False)


class Plain:
    size = 1


class Broken:
    def __repr__(self):
        raise ValueError

    def __getattr__(self, name):
        raise RuntimeError


@functools.lru_cache
def double(n):
    return 2 * n


def test_a_pandas_frame(described):
    frame = pd.DataFrame({"城市": ["a|b", "北京"], "n": [0.1, None]}, dtype=object)
    frame = frame.astype({"n": "float32"}).rename_axis("id")
    assert described(frame).text == (
        "pandas DataFrame of shape (2, 2)\n"
        "Index: RangeIndex of int64\n"
        "Columns: '城市': object, 'n': float32\n"
        "All rows:\n"
        "id | 城市 | n\n"
        "0 | 'a|b' | 0.1\n"
        "1 | 北京 | nan"
    )


def test_a_polars_frame(described):
    assert described(pl.DataFrame({"a": [1, None], "b": [[1, 2], []]})).text == (
        "polars DataFrame of shape (2, 2)\n"
        "Columns: 'a': Int64, 'b': List(Int64)\n"
        "All rows:\n"
        "a | b\n"
        "1 | [1, 2]\n"
        "None | []"
    )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_values_that_are_missing_below_the_first_rows_are_counted(described, frame):
    gaps = [None, np.nan] * 600
    table = frame({"a": [1.0] * 30 + gaps, "b": [1] * 1230, "c": ["x"] * 1229 + [None]})
    assert "mean 1; 1 distinct value: 1 (1,230)\n" in described(table[["b"]]).text
    assert "1.0 (30); 1,200 missing\n" in described(table).text
    assert "- 'c' has 1 distinct value: x (1,229); 1 missing\n" in described(table["c"]).text


def test_a_date_has_no_midnight_and_a_groupby_names_its_attributes(described):
    table = pd.DataFrame({"at": pd.to_datetime(["2020-01-02 00:00", "2020-01-02 10:00"])})
    assert described(table).text.endswith("0 | 2020-01-02\n1 | 2020-01-02 10:00:00")
    assert "Attributes: agg" in described(table.groupby("at")).text


def test_a_lazy_frame_is_not_collected(described):
    calls = []
    lazy = pl.LazyFrame({"a": [1]}).map_batches(lambda frame: calls.append(1) or frame)
    assert described(lazy).text == "polars LazyFrame, not collected\nColumns: 'a': Int64\n"
    assert calls == []


@pytest.mark.parametrize(
    ("value", "part"),
    [
        (pd.DataFrame(), "pandas DataFrame of shape (0, 0)"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "0 | 1 | 2"),
        (pd.DataFrame(np.zeros((1, 500))), "159: float64, ... 300 more, 460: float64"),
        (pd.Series(range(100), name="n"), "First 10 and last 5 rows:\n(index) | n\n0 | 0"),
        (pd.Series([7], pd.MultiIndex.from_tuples([("a", "b")])), "('a', 'b') | 7"),
        (pd.Index(["a", "b"], dtype=object), "of length 2, dtype object\na, b"),
        (pl.Series("n", [4]), "All rows:\nn\n4"),
        (np.arange(4, dtype="int8").reshape(2, 2), "(2, 2), dtype int8\n[[0, 1],\n [2, 3]]"),
        (np.ma.array([1, 2], mask=[0, 1]), "[1, None]"),
        (np.array(1.5), "of shape (), dtype float64\n1.5"),
        ({"b", "a", "c", "d"}, "set of length 4\n{'a', 'b', 'c', 'd'}"),
        ([frozenset({"b", 1, ("a",)})], "[frozenset({'b', ('a',), 1})]"),
        (collections.Counter("aab"), "Counter({'a': 2, 'b': 1})"),
        (collections.namedtuple("P", "x")(1), "P(x=1)"),
        (Box(Plain()), "Plain object>)"),
        (Plain(), "Plain object>\nAttributes: size"),
        ([1, Broken()], "[1, <Broken whose repr raised ValueError>]"),
        (Broken(), "<Broken whose repr raised ValueError>"),
        ("two\nlines \ud800", "str of length 11\ntwo\nlines \ufffd"),
        ("code at 0x00400000", "code at 0x00400000"),
        ([1 << 100_000], "[<int of 100,001 bits>]"),
        (double, "@functools.lru_cache\ndef double(n):\n    return 2 * n"),
        (Plain, "class Plain:\n    size = 1"),
        (len, "function len(obj, /), no source\nReturn the number"),
        (np, f"module numpy {np.__version__}"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_descriptions(described, value, part):
    assert part in described(value).text


def test_a_generator_is_not_consumed_and_a_cycle_ends(described):
    numbers = (n for n in range(3))
    loop = [numbers]
    loop.append(loop)
    assert described(loop).text.endswith("<genexpr>>, ...]")
    assert list(numbers) == [0, 1, 2]


HUGE = {
    "pandas": lambda: pd.DataFrame({"a": np.zeros(2_000_000), "b": np.zeros(2_000_000, int)}),
    "array": lambda: np.zeros((2000, 2000)).T,
    "many axes": lambda: np.zeros((2,) * 22),
    "list": lambda: [0] * 2_000_000,
    "dict": lambda: dict.fromkeys(range(200_000)),
    "keys": lambda: dict.fromkeys(range(200_000)).keys(),
    "set": lambda: set(range(200_000)),
    "bytes": lambda: bytes(20_000_000),
    "strings": lambda: ["x" * 20_000_000] * 100,
    "nested": lambda: functools.reduce(lambda inner, _: [inner] * 100, range(50), []),
    "record": lambda: Box([0] * 2_000_000),
    "cell": lambda: pd.DataFrame({"a": [[0] * 2_000_000]}),
}


@pytest.mark.parametrize("kind", HUGE)
def test_a_huge_value_is_neither_copied_nor_sent(described, kind):
    value = HUGE[kind]()
    tracemalloc.start()
    text = described(value).text
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(text) < 15_000
    assert peak < 1_000_000
    assert "raised" not in text


def test_only_a_cut_value_is_marked_as_clipped(described):
    values = [[0] * 10, [0] * 10_000, "x " * 100_000, "x " * 2_100_000]
    assert [described(value).clipped for value in values] == [False, True, False, True]


def test_figures_and_images_become_images(described):
    figure = Figure(figsize=(300, 100))
    axes = figure.subplots()
    image = described(figure).image
    assert 1000 < image.width <= 1568
    assert described(axes).image == image
    assert describe_result(figure, Secrets()).image.startswith(b"\x89PNG")
    picture = Image.new("CMYK", (3136, 10))
    assert described(picture).image.width == 1568
    assert picture.size == (3136, 10)


def test_pictures_that_cannot_be_sent_are_refused(described):
    with pytest.raises(ChatError, match="64 megapixels"):
        described(Image.new("1", (9000, 9000)))
    figure = Figure()
    figure.suptitle(r"$\nonsense$")
    with pytest.raises(ChatError, match="x cannot be drawn"):
        described(figure)


def test_a_secret_is_masked_by_its_name_whatever_it_looks_like(ask):
    config = {"db": {"password": "abc" * 2000, "key": "customer_id"}}
    users = pd.DataFrame({"password": ["abc"], "key": [SECRET]})
    namespace = {"api_key": "abc", "secret_key": b"abc", "config": config, "users": users}
    texts = [a.text for a in ask("@api_key @secret_key @config @users", namespace)[0]]
    assert texts[:2] == ["str\n[masked: api_key]", "bytes\n[masked: secret_key]"]
    assert texts[2].endswith("{'db': {'password': '[masked: password]', 'key': 'customer_id'}}")
    assert texts[3].endswith(f"0 | [masked: password] | {SECRET}")


@pytest.mark.parametrize("padding", range(70, 101, 6))
def test_a_secret_across_the_edge_of_a_cell_leaves_nothing(described, padding):
    frame = pd.DataFrame({"note": ["." * padding + SECRET, ["." * (padding - 20) + SECRET]]})
    assert "q7" not in described(frame, secrets=Secrets({"S": SECRET})).text


def test_no_data_library_is_imported():
    code = (
        "import sys; from notebook_chat.context.mentions import Scope, attach;"
        "assert attach('@x', Scope({'x': [1]}, None))[0];"
        "print({'numpy', 'pandas', 'polars', 'matplotlib', 'PIL', 'IPython'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
