"""Commands as people type them: done where the meaning is plain, and else the right hint."""

import re

import pytest

from notebook_chat import ChatError
from notebook_chat.notebook.syntax import misplaced_prompt


def test_a_prompt_on_the_first_line_is_asked_kept_and_replayed(notebook, server, sent, mail, shown):
    cells = {
        "%%chat what is a p-value?": "what is a p-value?",
        '%%chat --temperature 0 what\'s #3 in "it"\n': 'what\'s #3 in "it"',
        "%%chat Explain this:\n  x = 1": "Explain this:\n  x = 1",
        "%%chat local variables": "local variables",
        "%%chat lab/b help me with this": "help me with this",
        "%%chat 解释\nx": "解释\nx",
        "%%capture\n%%chat Under a wrapper:\nx": "Under a wrapper:\nx",
    }
    for number, source in enumerate(cells):
        notebook.run(f"c{number}", source)
    assert sent() == list(cells.values())
    assert (server.requests[1].body["temperature"], server.requests[4].model) == (0, "b")
    notebook.delete("c6")
    mail(notebook).run_all()
    assert len(server.requests) == len(cells)
    notebook.cells["c0"] = "%%chat what is a z-score?"
    shown(notebook)
    notebook.chat("last", "more")
    assert sent()[0] == "what is a z-score?"


def test_ways_to_name_models(notebook, server):
    lines = {
        "--model lab/b": "b",
        "--model=lab/b --max-tokens 9": "b",
        "lab/b": "b",
        "-m lab:b": "b",
        "-m lab:org/b:8b": "org/b:8b",
        "-m lab/b,lab/c": "b c",
        "-m lab/b, lab/c": "b c",
        "lab/b lab:c --fresh": "b c",
    }
    for number, (line, models) in enumerate(lines.items()):
        server.requests.clear()
        notebook.run(f"c{number}", f"%%chat {line}\nhi")
        assert sorted(request.model for request in server.requests) == models.split(), line
        assert server.requests[-1].turns[-1][1].startswith("hi")
    notebook.run("select", "%chat model lab:c")
    assert notebook.session.selection.route == "lab/c"


def test_what_is_not_plain_gets_a_hint_and_has_no_effect(notebook, server, tmp_path):
    hints = {
        "%chat reset": "Did you mean %chat new?",
        "%chat lab/b": "Did you mean %chat model lab/b?",
        "%chat model lab/a,lab/b": "%%chat -m ROUTE -m ROUTE",
        "%chat model mistral:7b": "Did you mean ollama/mistral:7b?",
        "%chat model openai-chat:gpt-4o": "Did you mean openai?",
        "%chat\nwhat is a p-value?": "start a cell with %%chat",
        "%chat\nwhy?": "start a cell with %%chat",
        "%%chat gpt-4o": "-m PROVIDER/MODEL",
        "%chat -m lab/b\nExplain the table": "start a cell with %%chat",
        "%chat model lab/b\n\n这是什么？": "start a cell with %%chat",
        "x = 1\n%%chat\nhi": "first line of its cell",
        "%chat open {name}.jsonl": "{name} is not filled in",
        "%chat export $name.md": "$name is not filled in",
        "%chat system {prompt}": "%chat system @name",
        "%%chat {question}": "@name",
        "%%chat -m {route}\nhi": "{route} is not filled in",
        "%%chat model lab/b": "%chat model lab/b",
        "%%chat reset": "%chat new",
        "%%chat fresh\nhi": "Did you mean --fresh?",
        "%%chat —fresh\nhi": "Did you mean --fresh?",
        "%%chat gpt-4o\nhi": "-m PROVIDER/MODEL",
        "%%chat what is it? --fresh": "options first",
    }
    for source, hint in hints.items():
        with pytest.raises(ChatError, match=re.escape(hint)):
            notebook.run("cell", source)
    assert server.requests == [] and not list(tmp_path.glob("*name*"))
    assert notebook.session.selection.route == "lab/a"


def test_code_below_a_line_is_no_prompt():
    for code in ("df.head()", "df?", "import x as y", "a, b = 1, 2", "x = 1  # why?", "!pip list"):
        assert not misplaced_prompt(f"%chat model lab/a\n{code}")
    assert not misplaced_prompt("%chat system Be brief, \\\n  and answer in Welsh")


def test_a_line_built_in_python_and_a_system_prompt_from_a_file(notebook, server, tmp_path):
    (tmp_path / "prompt.md").write_text("Answer in Welsh.")
    notebook.chat("before", "one")
    notebook.run("open", f'get_ipython().run_line_magic("chat", "open {tmp_path}/x.jsonl")')
    notebook.run("system", f"%chat system @{tmp_path}/prompt.md")
    notebook.chat("after", "two")
    assert "Answer in Welsh." in server.requests[-1].system
    assert server.requests[-1].turns == [("user", "two")]
    assert notebook.session.path.name == "x.jsonl"
