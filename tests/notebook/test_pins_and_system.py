"""`--pin`, `--aside`, `--system` and long attachments, as the cells read."""

import re

import pytest

from notebook_chat import ChatError
from notebook_chat.prompt.build import rebuild

FILLER = "words that only take up some room here. " * 25
WINDOWS = {"lab/small": {"context": 4096}}
FACT = "The boiler was last serviced by Hanna Quist."


def test_an_aside_is_marked_and_travels_as_one(three, mail, sent, server):
    three.run("a", "%%chat --aside\nby the way")
    assert sent() == ["one", "two", "three", "by the way"]
    assert "not in the conversation" in three.text("a")
    copy = mail(three)
    copy.run_all()
    copy.chat("c4", "four")
    assert (sent(), len(server.requests)) == (["one", "two", "three", "four"], 5)


def test_the_option_counts_as_the_cell_reads_and_costs_no_request(three, shown, sent, server):
    three.cells["c2"] = "%%chat --aside  # for now\ntwo"
    shown(three)
    three.chat("c4", "four")
    assert sent() == ["one", "three", "four"]
    for line in ("--aside", "--pin", "# --aside"):
        three.run("c2", f"%%chat {line}\ntwo")
    assert len(server.requests) == 4
    three.chat("c5", "five")
    assert sent() == ["one", "two", "three", "four", "five"]


def test_a_pin_that_is_added_later_holds_in_a_copy(open_notebook, mail, server, sent):
    notebook = open_notebook(models=WINDOWS)
    notebook.chat("rule", "Answer in French.")
    for number in range(14):
        notebook.chat(f"c{number}", f"{number} {FILLER}")
    notebook.cells["rule"] = "%%chat --pin\nAnswer in French."
    copy = mail(notebook, models=WINDOWS)
    copy.chat("last", "next", "lab/small")
    assert sent()[0] == "Answer in French." and len(sent()) < 8


def test_a_system_cell_holds_for_the_turns_below(notebook, shown, server, sent):
    notebook.chat("c1", "one")
    notebook.run("s", "%%chat --system\nBe brief.\n\nUse {braces} and $5.")
    assert notebook.printed == "System prompt set for the turns below.\n"
    notebook.chat("c2", "two")
    assert (server.requests[-1].system, sent()) == (
        "Be brief.\n\nUse {braces} and $5.",
        ["one", "two"],
    )
    notebook.run_all()
    assert len(server.requests) == 2
    notebook.cells["s"] = "%%chat --system\nBe long."
    shown(notebook)
    notebook.run("c2")
    assert server.requests[-1].system == "Be long."


def test_a_chat_cell_becomes_a_system_cell_and_back(three, shown, server, sent):
    three.run("c2", "%%chat --system\ntwo")
    three.chat("c4", "four")
    assert (server.requests[-1].system, sent()) == ("two", ["one", "three", "four"])
    three.chat("c2", "two")
    three.chat("c5", "five")
    assert (server.requests[-1].system, sent()[:2]) == ("", ["one", "two"])


def test_system_takes_no_other_option(notebook):
    with pytest.raises(ChatError, match="stands alone"):
        notebook.run("s", "%%chat --system -m lab/b\nBe brief.")


@pytest.mark.parametrize(
    "cell", ["%%chat --system\nFollow @style.md", "%chat system Follow @style.md"]
)
def test_a_system_prompt_mentions_a_file(notebook, mail, server, tmp_path, cell):
    (tmp_path / "style.md").write_text("Short sentences.\nDB_PASSWORD=Zq7vKx92")
    notebook.run("s", cell)
    assert "Attached: @style.md. Masked in it: DB_PASSWORD." in notebook.printed
    notebook.chat("c1", "one")
    assert "Short sentences.\nDB_PASSWORD=[masked" in server.requests[-1].system

    copy = mail(notebook)
    assert "Short sentences" not in copy.path.read_text()
    copy.run_all()
    assert len(server.requests) == 1
    copy.chat("c2", "two")
    assert "@style.md is left out" in server.requests[-1].system

    (tmp_path / "style.md").write_text("Long sentences.")
    notebook.run_all()
    assert "Long sentences." in server.requests[-1].system


def test_a_system_cell_that_has_not_run_reads_no_file(notebook, shown, server, tmp_path):
    (tmp_path / "diary.txt").write_text("private")
    notebook.insert(0, "s", "%%chat --system\nSee @diary.txt")
    shown(notebook)
    notebook.chat("c1", "one")
    assert server.requests[-1].system == "See @diary.txt"


def test_the_setting_is_the_default_system_prompt(open_notebook, server):
    notebook = open_notebook(system="Be kind. password: Zq7vKx92!")
    notebook.chat("c1", "one")
    notebook.run("s", "%chat system Be brief.")
    notebook.chat("c2", "two")
    notebook.run("t", '%chat system ""')
    notebook.chat("c3", "three")
    systems = [request.system for request in server.requests]
    assert systems == ["Be kind. password: [masked: password]", "Be brief.", ""]


@pytest.fixture
def manual(tmp_path):
    """A file of 300 kB, with a fact on line 4,000 and another on line 5,000."""
    lines = [f"Paragraph {number} says nothing of note at all." for number in range(1, 7001)]
    lines[0], lines[3999], lines[4999] = "House manual", FACT, "The attic key hangs in the shed."
    (tmp_path / "manual.txt").write_text("\n".join(lines))
    return lines


@pytest.mark.parametrize("live", [True])
@pytest.mark.parametrize("route", ["lab/small", "lab/unknown"])
@pytest.mark.parametrize("mention", ["@manual.txt", "@text"])
def test_a_long_attachment_gives_its_opening_and_what_matches(
    open_notebook, server, manual, mention, route
):
    notebook = open_notebook(models=WINDOWS, model=route)
    notebook.variables["text"] = "\n".join(manual)
    notebook.chat("c1", f"Who serviced the boiler? See {mention}")
    asked = server.requests[-1].turns[0][1]
    assert "House manual\nParagraph 2 " in asked and FACT in asked and "attic" not in asked
    assert len(asked) < (3500 if route == "lab/small" else 140_000)
    first, last, text = re.findall(r"\[\.\.\. lines (\d+)-(\d+):\]\n([^[]*)", asked)[-1]
    assert text.splitlines() == manual[int(first) - 1 : int(last)]
    assert f"Clipped to fit {route}: {mention}" in notebook.text("c1")

    notebook.chat("c2", "And where is the attic key?")
    request = server.requests[-1]
    assert request.turns[0][1] == asked
    assert re.search(
        rf"(?s)Attachment {mention}, lines \d+-\d+: .*attic key hangs", request.turns[-1][1]
    )
    assert FACT not in request.turns[-1][1]
    assert "Recalled" in notebook.text("c2")
    assert rebuild(notebook.session._conversation.log, 2) == request.raw


def test_a_change_late_in_a_long_file_is_asked_again(notebook, server, manual, tmp_path):
    notebook.chat("c1", "Who serviced the boiler? @manual.txt")
    notebook.run("c1")
    (tmp_path / "manual.txt").write_text("\n".join(manual).replace("Hanna", "Jonna"))
    notebook.run("c1")
    assert len(server.requests) == 2 and b"Jonna Quist" in server.requests[-1].raw


def test_a_pinned_attachment_is_not_clipped(open_notebook, server, tmp_path):
    (tmp_path / "rules.txt").write_text(rules := FILLER * 5 + "The end.")
    notebook = open_notebook(models=WINDOWS, model="lab/small")
    notebook.run("c0", "%%chat --pin\nKeep to @rules.txt")
    for number in range(1, 10):
        notebook.chat(f"c{number}", f"{number} {FILLER}")
    steps = [request for request in server.requests if b"Write a summary" not in request.raw]
    assert len(steps) == 10 < len(server.requests)
    assert all(rules in request.turns[0][1] for request in steps)
