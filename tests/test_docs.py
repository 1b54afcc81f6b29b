"""The reference pages say what the code does."""

import re
import typing
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import msgspec
import pytest

import notebook_chat
from notebook_chat.client.catalogue import SETTABLE
from notebook_chat.client.embedded import known_models
from notebook_chat.client.table import BUILT_IN
from notebook_chat.conversation import events
from notebook_chat.kernel.magics import ChatMagics
from notebook_chat.notebook.grammar import CELL_OPTIONS, COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def rows(page, heading):
    """The table rows under a heading, each as the code spans of its cells."""
    section = (ROOT / "docs" / page).read_text("utf-8").split(f"# {heading}\n")[1].split("\n#")[0]
    lines = (line.split("|")[1:] for line in section.splitlines() if line.startswith("| `"))
    return [[re.findall(r"`([^`]+)`", cell) for cell in line] for line in lines]


def first_column(page, heading):
    return [name for row in rows(page, heading) for name in row[0]]


def test_options_and_commands():
    assert first_column("commands.md", "`%%chat`") == [option.usage for option in CELL_OPTIONS]
    assert first_column("commands.md", "`%chat`") == [each.usage for each in COMMANDS.values()]


def test_settings_and_their_defaults():
    documented = {row[0][0]: eval(row[1][0]) for row in rows("commands.md", "Settings")}
    traits = ChatMagics.class_own_traits(config=True)
    assert documented == {name: trait.default() for name, trait in traits.items()}


def test_the_python_surface(session):
    assert notebook_chat.__all__ == [
        "ChatError",
        "Reject",
        "Session",
        "load_ipython_extension",
        "session",
        "tool",
        "unload_ipython_extension",
    ]
    members = [name.partition("(")[0] for name in first_column("commands.md", "Python")]
    assert len(members) > 10
    assert sorted(members) == [name for name in dir(session) if not name.startswith("_")]


def test_providers_and_models():
    listed = {row[0][0]: (row[1], row[2]) for row in rows("providers.md", "Built-in providers")}
    assert listed == {name: ([row.protocol], list(row.key_envs)) for name, row in BUILT_IN.items()}
    assert set(first_column("providers.md", "What is known about a model")) == set(SETTABLE)
    embedded = set(first_column("local-models.md", "Models"))
    assert embedded == {"local", *(f"local/{name}" for name in known_models())}


def test_every_event_and_field_of_the_log():
    sections = ("The session and its cells", "Turns", "Requests")
    table = [row for section in sections for row in rows("log-format.md", section)]
    documented = {row[0][0]: set(row[1]) for row in table if "/" in row[0][0]}
    documented["request/header"] = {name for row in table for name in row[0] if "/" not in name}
    common = {"seq", "time", "version", "step"}
    assert documented == {
        kind.__struct_config__.tag: {f.name for f in msgspec.structs.fields(kind)} - common
        for kind in typing.get_args(events.AnyEvent)
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text("utf-8"))
    broken = []
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        if not path.exists() or (anchor and anchor not in anchors(path)):
            broken.append(f"{target}#{anchor}")
    assert broken == []


def test_the_functions_that_a_cell_runs_through_are_where_the_page_says():
    for (function,), (file,), *_ in rows("architecture.md", "One cell, to the wire and back"):
        module = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        assert callable(attrgetter(function)(import_module(f"notebook_chat.{module}")))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
