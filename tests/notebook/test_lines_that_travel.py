"""`%chat` lines and Python calls, in a notebook that is edited, copied or mailed."""

import shutil
from pathlib import Path

import pytest

from tests.support.server import Model, Script


@pytest.mark.parametrize(
    "code",
    [
        "session().set_system('Be brief.')",
        "session().forget(1)",
        "ask('asked')",
        '"""Set-up."""\n%chat system Be brief.',
        "if True:\n    %chat system Be brief.",
        "%chat system Be brief.\nask('asked')",
    ],
)
def test_what_code_did_holds_until_its_cell_runs_again(notebook, server, shown, code):
    notebook.chat("c0", "zero")
    notebook.run("code", code)
    notebook.chat("c1", "one")
    notebook.cells["code"] += "\n# a comment"
    shown(notebook)
    notebook.chat("c2", "two")
    before, after = server.requests[-2:]
    assert (after.system, after.turns[:-2]) == (before.system, before.turns)

    notebook.save()
    notebook.restart()
    notebook.run("code", "x = 1")
    notebook.chat("c3", "three")
    assert (server.requests[-1].system, len(server.requests[-1].turns)) == ("", 7)


def test_a_copy_does_not_get_what_the_originals_code_asked_later(notebook, mail, sent):
    notebook.run("code", "ask('first')")
    copy = mail(notebook, "copy.ipynb")
    notebook.run("code", "ask('later')")
    notebook.save()
    copy.chat("c1", "one")
    assert "later" not in sent()


def test_an_ask_whose_reply_is_printed_travels(notebook, mail, server, sent):
    notebook.run("code", "print(ask('one').text)")
    notebook.chat("c2", "two")
    copy = mail(notebook)
    copy.run_all()
    copy.chat("c3", "three")
    assert (sent(), len(server.requests), copy.told) == (["one", "two", "three"], 3, [])

    unrun = mail(notebook, "other/mailed.ipynb")
    unrun.chat("c3", "three")
    assert sent() == ["two", "three"] and "cell 1 is not in the conversation" in unrun.told[0]


def test_an_ask_whose_reply_is_not_shown_stays_out_of_the_notebook(notebook):
    notebook.run("code", "label = ask('one').text; print('done')")
    notebook.save()
    assert "reply 1" not in notebook.path.read_text()


def test_a_cell_that_asks_keeps_its_turns_under_a_new_id(notebook, server, shown):
    notebook.run("code", "x = ask('one')")
    notebook.chat("c2", "two")
    notebook.insert(0, "pasted", notebook.cells["code"])
    notebook.delete("code")
    shown(notebook)
    notebook.run_all()
    assert len(server.requests) == 2


@pytest.mark.parametrize("line", ["%chat forget", "%chat forget 3"])
@pytest.mark.parametrize("change", ["delete", "insert"])
def test_forget_means_the_same_turn_in_a_mailed_notebook(
    three, mail, server, sent, shown, line, change
):
    three.run("f", line)
    if change == "delete":
        three.delete("c3")
    else:
        three.insert(3, "between", "%%chat\nbetween")
        shown(three)
        three.run("between")
    copy, before = mail(three), len(server.requests)
    copy.chat("c4", "four")
    copy.chat("c5", "five")
    copy.run_all()
    assert sent() == ["one", "two", *["between"] * (change == "insert"), "four", "five"]
    assert len(server.requests) == before + 2


def test_an_effort_line_has_its_route_with_it(notebook, mail, server):
    notebook.session._conversation.pick("lab/b")
    notebook.run("e", "%chat model --effort low")
    notebook.chat("c1", "one")
    assert mail(notebook, model=None).run_all() == ["reply 1 from b"]


@pytest.mark.parametrize("name", ["inbox/mailed.ipynb", "copy.ipynb"])
def test_a_line_that_goes_back_to_the_first_conversation(three, mail, server, sent, name):
    first = three.session.path
    three.run("n", "%chat new")
    three.chat("c4", "four")
    three.run("o", f"%chat open {first.stem}")
    three.chat("c5", "five")
    copy, before = mail(three, name), first.read_bytes()
    copy.chat("c6", "six")
    for _ in range(2):
        copy.run_all()
    assert (sent(), len(server.requests)) == (["one", "two", "three", "five", "six"], 6)
    assert first.read_bytes() == before


def test_new_that_never_ran_ends_with_its_cell(three, sent, shown):
    three.cells |= {"n": "%chat new", "u": "%chat usage"}
    shown(three)
    three.run("u")
    three.delete("n")
    shown(three)
    three.chat("c4", "four")
    assert sent() == ["one", "two", "three", "four"]


def test_a_reply_that_is_dragged_away_leaves_the_break_behind(three, sent, shown):
    three.run("n", "%chat new")
    three.chat("c4", "four")
    three.chat("c5", "five")
    three.delete("n")
    three.move("c4", 0)
    shown(three)
    three.chat("c6", "six")
    assert sent() == ["five", "six"]


def test_a_reply_that_is_pasted_brings_no_break(three, open_notebook, sent, shown):
    other = open_notebook("elsewhere/other.ipynb")
    other.chat("p1", "above")
    other.run("n", "%chat new")
    other.chat("p2", "pasted")
    three.insert(3, "pasted", other.cells["p2"], other.outputs["p2"])
    shown(three)
    three.chat("c4", "four")
    assert sent() == ["one", "two", "three", "pasted", "four"]


def test_open_that_is_edited_to_new_brings_nothing(notebook, open_session, sent, shown):
    with open_session("script.jsonl", model="lab/a") as script:
        script.ask("private")
    notebook.run("o", "%chat open script.jsonl")
    notebook.chat("c1", "one")
    assert sent() == ["private", "one"]
    notebook.cells["o"] = "%chat new"
    shown(notebook)
    notebook.chat("c2", "two")
    assert sent() == ["one", "two"]


def test_two_notebooks_take_turns_on_one_log(open_notebook, server, sent):
    notebooks = {name: open_notebook(f"{name}.ipynb") for name in "ab"}
    notebooks["b"].cells = {"b-open": "", "b1": "", "later": "%%chat\ncontinue"}
    steps = [("a", "a1"), ("a", "continue"), ("a", "a3"), ("b", "b1"), ("a", "a4"), ("b", "b2")]
    for name, prompt in steps:
        notebook = notebooks[name]
        notebook.restart()
        notebook.save()
        notebook.run(f"{name}-open", "%chat open shared.jsonl")
        notebook.chat(prompt, prompt)
        notebook.save()
        notebook.close()
    assert sent() == [prompt for _, prompt in steps]

    notebooks["a"].restart()
    notebooks["a"].run_all()
    notebooks["a"].run("f", "%chat forget 1")
    notebooks["a"].close()
    notebooks["b"].restart()
    notebooks["b"].chat("b3", "b3")
    assert (sent()[0], len(server.requests)) == ("continue", 7)


@pytest.mark.parametrize("change", ["new above", "duplicate"])
def test_purge_erases_the_copies_of_a_turn(notebook, shown, tmp_path, change):
    notebook.chat("c1", "one")
    notebook.chat("c2", "private matter")
    if change == "duplicate":
        notebook.insert(2, "twin", notebook.cells["c2"], notebook.outputs["c2"])
    else:
        notebook.insert(1, "n", "%chat new")
    shown(notebook)
    notebook.chat("c3", "three")
    notebook.run("p", "%chat forget 2 --purge")
    assert not any(b"private" in log.read_bytes() for log in tmp_path.rglob("*.jsonl"))


@pytest.mark.parametrize(
    "result", ["['Context', *step.messages]", "['Mind: ' + step.messages[0].text]"]
)
def test_a_hook_is_not_applied_twice_to_a_mailed_turn(notebook, mail, server, result):
    notebook.run("hook", f"@session().before_step\ndef add(step):\n    return {result}")
    notebook.chat("c1", "one")
    copy = mail(notebook)
    copy.run_all()
    copy.chat("c2", "two")
    assert server.requests[1].turns[0] == server.requests[0].turns[0]


@pytest.mark.parametrize("how", ["edited", "mailed"])
def test_a_remote_writer_gets_no_text_for_a_summary_that_it_was_not_sent(
    open_notebook, mail, server, shown, how
):
    server.models["small"] = Model(context=2500)
    providers = {"far": {"url": server.url(), "remote": True}, "lab": {"url": server.url()}}
    notebook = open_notebook(providers=providers, model="far/cloud", keep_recent=2)
    for number in range(5):
        notebook.chat(f"c{number}", "word " * 400)
    if how == "mailed":
        notebook = mail(notebook, providers=providers, keep_recent=2)
    else:
        notebook.cells["c0"] += "private rows"
        shown(notebook)
    notebook.chat("local", "now locally", "lab/small")
    assert [request.model for request in server.requests[5:]] == ["small"]


@pytest.mark.parametrize("kept_in", ["a committed log", "the outputs"])
def test_a_headless_run_replays_a_broken_turn_that_others_follow(
    notebook, open_notebook, server, kept_in
):
    if kept_in == "a committed log":
        notebook.run("o", "%chat open chat.jsonl")
    server.script(Script("half", cut=True))
    notebook.try_run("c1", "%%chat\none")
    notebook.chat("c2", "two")
    if kept_in == "the outputs":
        notebook.save()
    notebook.close()
    run = open_notebook(cells=notebook.cells, mode="headless", offline=True)
    assert run.run_all() == ["half", "reply 2 from a"]


SAMPLES = Path(__file__).parents[1] / "released" / "samples"


@pytest.mark.parametrize("sample", ["conversations", "table", "committed-lab"])
def test_a_notebook_of_format_1_travels_after_one_run_all(
    open_notebook, mail, server, tmp_path, monkeypatch, sample
):
    server.models |= {name: Model(context=32000) for name in "ab"}
    monkeypatch.setenv("LAB_URL", server.url())
    folder = shutil.copytree(SAMPLES / sample, tmp_path / sample)
    if (folder / "logs").exists():
        (folder / "logs").rename(folder / ".notebook_chat")
    notebook = open_notebook(f"{sample}/{next(folder.glob('*.ipynb')).name}").load()
    replies = notebook.run_all()
    assert (mail(notebook).run_all(), server.requests) == (replies, []) and replies
