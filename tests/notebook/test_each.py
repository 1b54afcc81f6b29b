"""`%%chat --each`, through the magic."""

import pytest

from notebook_chat import ChatError
from tests.support.server import Script

SETUP = """
import pandas
from typing import Literal
Mood = Literal["glad", "sad"]
df = pandas.DataFrame({"text": ["won", "lost @df", "won"], "pay": [77, 88, 99]}, index=[5, 5, 2])
"""
CELL = "%%chat --each df --schema Mood --to labels\nMood of: @row.text"


@pytest.fixture
def table(notebook, server):
    notebook.run("setup", SETUP)
    server._next_script = lambda request: Script(
        '{"value": "sad"}'
        if b"lost" in request.raw and request.model == "a"
        else '{"value": "glad"}'
    )
    return notebook


def test_rows_are_asked_alone_once_and_are_no_turn(table, server, sent):
    table.chat("c1", "one")
    table.run("rows", CELL)
    labels = table.variables["labels"]
    assert (list(labels.value), list(labels.index)) == (["glad", "sad", "glad"], [5, 5, 2])
    assert [len(request.turns) for request in server.requests] == [1, 1, 1]
    assert not any("88" in request.turns[0][1] for request in server.requests)
    table.save()
    table.restart()
    table.run_all()
    assert len(server.requests) == 3 and "3 cached" in table.printed
    table.chat("c2", "two")
    assert (sent(), table.told) == (["one", "two"], [])


def test_models_are_compared_and_other_mentions_go_with_each_row(table, server, tmp_path):
    (tmp_path / "guide.md").write_text("Winning is good.")
    table.run("rows", CELL.replace("--to", "-m lab/a -m lab/b --to") + " by @guide.md")
    assert "The models agree on 2 of the 3 rows" in table.printed
    assert list(table.variables["labels"]["value [lab/b]"]) == ["glad"] * 3
    assert all("Winning is good." in request.turns[0][1] for request in server.requests)


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("--each nothing", "no variable nothing"),
        ("--each df --tools", "no --tools"),
        ("--concurrency 2", "goes with --each"),
    ],
)
def test_a_bad_line_sends_nothing(table, server, line, error):
    with pytest.raises(ChatError, match=error):
        table.run("rows", f"%%chat {line}\n@row")
    assert server.requests == []
