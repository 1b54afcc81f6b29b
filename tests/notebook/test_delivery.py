"""--to and --code take only a finished reply, and hooks see what a cell attaches."""

import re
from pathlib import Path

import pytest

from notebook_chat import ChatError, Reject
from tests.support.server import Script

HALF = "The total is 12\n```python\ndf[df.a > "
UNFINISHED = {
    "output limit": [Script(HALF, ending="length")],
    "before it was complete|ended": [Script(HALF, cut=True)],
    "limit of 25 steps": [Script(HALF, calls=[("list_variables", {})])] * 25,
}


@pytest.mark.parametrize("why", UNFINISHED)
@pytest.mark.parametrize("option", ["--to total", "--code"])
def test_an_unfinished_reply_fails_the_cell_and_delivers_nothing(notebook, server, why, option):
    server.script(*UNFINISHED[why])
    with pytest.raises(ChatError, match=why):
        notebook.run("c1", f"%%chat --tools {option}\nsum it")
    assert "total" not in notebook.variables and notebook.inserted == []
    assert "The total is 12" in notebook.text("c1")


def test_a_reply_at_the_limit_is_not_delivered_by_its_replay_either(notebook, server):
    server.script(Script(HALF, ending="length"))
    notebook.run("c1", "%%chat\nsum it")
    with pytest.raises(ChatError, match="Raise --max-output"):
        notebook.run("c1", "%%chat --to total\nsum it")
    assert "total" not in notebook.variables and len(server.requests) == 1


def test_a_broken_reply_with_turns_below_is_asked_again_for_to(notebook, server):
    server.script(Script(HALF, cut=True))
    notebook.try_run("c1", "%%chat --to total\nsum it")
    notebook.chat("c2", "two")
    notebook.run("c1")
    assert notebook.variables["total"] == "reply 3 from a"


def test_a_new_attempt_at_the_limit_leaves_the_finished_reply(notebook, server, sent):
    notebook.run("c1", "%%chat --to total\nsum it")
    server.script(Script(HALF, ending="length"))
    with pytest.raises(ChatError, match="output limit, so total is as it was"):
        notebook.run("c1", "%%chat --to total --fresh\nsum it")
    notebook.chat("c2", "two")
    assert notebook.variables["total"] == server.requests[-1].turns[1][1] == "reply 1 from a"


@pytest.fixture
def reviewed(notebook):
    """With the hook that the manual shows."""
    manual = (Path(__file__).parents[2] / "docs" / "commands.md").read_text("utf-8")
    (example,) = re.findall(r"```python\n([^`]*before_step[^`]*)```", manual)
    notebook.run("hook", example.replace("notebook_chat.session()", "session()"))
    notebook.magics.run_code = "always"
    return notebook


@pytest.mark.parametrize(
    "cell", ["%%chat\nsee @rows", "%%chat\nsee @rows.txt", "%%chat --tools\ngo"]
)
def test_the_manual_s_hook_stops_a_word_in_an_attachment_or_a_result(reviewed, server, cell):
    (reviewed.path.parent / "rows.txt").write_text("patient 7")
    reviewed.run("data", "rows = ['pat' + 'ient 7']" if ".txt" not in cell else "pass")
    server.script(*[Script(calls=[("run_python", {"code": "rows"})])] * ("--tools" in cell))
    with pytest.raises(Reject, match="no patient data"):
        reviewed.run("c1", cell)
    reviewed.chat("c2", "two")
    assert not any(b"patient 7" in request.raw for request in server.requests)
    assert b"patient 7" not in reviewed.session.path.read_bytes()


def test_the_manual_s_hook_rewrites_an_attachment_and_the_turn_replays(reviewed, server):
    reviewed.run("data", "rows = ['Acme']")
    reviewed.chat("c1", "see @rows")
    reviewed.run("c1")
    (request,) = server.requests
    assert b"the client" in request.raw and b"Acme" not in request.raw


def test_a_hook_sees_the_results_of_a_mailed_turn(notebook, server, mail):
    notebook.run("data", "rows = ['Acme']")
    server.script(Script(calls=[("inspect_variable", {"name": "rows"})]))
    notebook.run("c1", "%%chat --tools\ngo")
    copy = mail(notebook)
    copy.session.before_step(
        lambda s: [m.with_text(m.text.replace("Acme", "X")) for m in s.messages]
    )
    for prompt in ("two", "three"):
        copy.chat(prompt, prompt)
        assert b"['X']" in server.requests[-1].raw and b"Acme" not in server.requests[-1].raw
    copy.save()
    copy.restart()
    copy.run("request", "%chat request")
    assert "['X']" in copy.text("request")


def test_words_that_lead_up_to_a_call_are_not_bound(notebook, server):
    server.script(Script("Let me check.", calls=[("list_variables", {})]), Script(" "))
    with pytest.raises(ChatError, match="is empty, so total is as it was"):
        notebook.run("c1", "%%chat --tools --to total\nsum it")


def test_a_name_that_a_hook_removes_is_no_label_and_the_turn_replays(reviewed, server):
    (file := reviewed.path.parent / "Acme.txt").write_text("Acme sells")
    reviewed.chat("c1", "see @Acme.txt")
    file.unlink()
    reviewed.run("c1")
    (request,) = server.requests
    assert b"the client sells" in request.raw and b"Acme" not in request.raw
