import json
import shutil
import subprocess
from pathlib import Path

import pytest

from notebook_chat.notebook.syntax import has_magic, is_chat_only, parse_chat_cell, split_chat_cell

PLUGIN = Path(__file__).parents[2] / "frontend" / "static" / "chat-cell.js"

PLAIN = [
    "%%chat",
    "%%chat\nhello",
    "%%chat -m lab/a\r\nhello",
    "\n  # a comment\n\n\t%%chat\nhello",
    "\r\n \r\n# a comment\r\n%%chat\r\nhello",
    "\N{NO-BREAK SPACE}\n%%chat\nhello",
    "\f# a comment\n%%chat\nhello",
    "# %%time\n%%chat\nhello",
    "%%chat\n%%time\nhello",
]
WRAPPED = [
    "%%time\n%%chat\nhello",
    "%%time\r\n%%chat\r\nhello",
    "%%timeit -n 1\n# a comment\n\n%%chat\nhello",
    "# a comment\n  %%capture out\n%%prun\n%%chat\nhello",
]
OTHERS = [
    "",
    "%chat",
    "%chat model lab/a",
    "%%chatty\nhello",
    "%%chat?",
    "%% chat",
    "# %%chat",
    "x = 1\n%%chat",
    "'''\n%%chat\n'''",
    "%%time %%chat",
    "%%time\nx = 1\n%%chat",
    "%%timer\n%%chat",
    "%%writefile a\n%%chat",
    "%time\n%%chat",
]
SOURCES = [*PLAIN, *WRAPPED, *OTHERS]


def test_only_blank_lines_comments_and_wrappers_may_stand_above_the_magic():
    assert list(filter(parse_chat_cell, SOURCES)) == [*PLAIN, *WRAPPED]
    assert list(filter(split_chat_cell, SOURCES)) == PLAIN


def test_a_chat_cell_is_split_into_its_options_and_body():
    assert parse_chat_cell("%%time\n# a\n%%chat -m a \r\nb\n\nc") == ("-m a", "b\n\nc", True)


@pytest.mark.parametrize("source", [*PLAIN, *WRAPPED])
def test_the_wider_checks_take_in_every_chat_cell(source):
    assert is_chat_only(source)
    assert has_magic(source, "turn")


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_the_plugin_takes_the_same_cells_for_chat_cells():
    script = f"""
        import {{ isChatCell }} from {json.dumps(PLUGIN.as_uri())};
        console.log(JSON.stringify({json.dumps(SOURCES)}.filter(isChatCell)));
    """
    printed = subprocess.check_output(
        ["node", "--input-type=module"], input=script, encoding="utf-8", timeout=60
    )
    assert json.loads(printed) == list(filter(parse_chat_cell, SOURCES))
