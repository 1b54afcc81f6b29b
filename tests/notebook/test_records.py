"""A notebook that arrives alone, and the records in its outputs."""

import hashlib
import json
import os
import random

import pytest

from notebook_chat import ChatError, Session
from notebook_chat.conversation.portable import id_of
from notebook_chat.notebook.records import Answer, BadRecord, parse_record
from tests.support.front_end import records_in
from tests.support.server import Script


def displays(notebook):
    outputs = (output for name in notebook.cells for output in notebook.outputs[name])
    return list(filter(None, (output.get("data") or output.get("text") for output in outputs)))


@pytest.fixture
def story(open_notebook, server, add_tool):
    """A notebook with every kind of turn and line."""
    import PIL.Image

    @add_tool
    def draw():
        return PIL.Image.new("RGB", (9, 7), "teal")

    notebook = open_notebook(keep_recent=2)
    notebook.run("setup", "%chat model lab/a\n%chat system Be brief.")
    notebook.run("data", "total = 'forty-one'")
    notebook.chat("old", "another matter")
    notebook.run("scratch", "%chat new")
    notebook.run("c1", "%%chat --to answer\nIs @total large?")
    notebook.delete("scratch")
    notebook.chat("c2", "forget this")
    notebook.run("f", "%chat forget")
    notebook.run("m", "%chat model other/b")
    server.script(Script("Drawing.", calls=[("draw", {})], reasoning="Hmm."))
    notebook.run("c3", "%%chat --tools\ndraw")
    notebook.run("c4", "%%chat -m lab/a -m lab/c\ncompare")
    notebook.session._conversation.pick("lab/d")
    notebook.run("c5", "%%time\n%%chat\nlast")
    return notebook


@pytest.mark.parametrize("mode", ["notebook", "headless"])
def test_run_all_sends_nothing_and_shows_the_same(story, mail, server, mode, tmp_path):
    story.run("k", "%chat compact")
    story.chat("c6", "after the summary")
    story.cells["c5"] = "%%chat\nlast"  # no times to compare
    story.run("c5")
    before = len(server.requests), len(server.lookups)
    copy = mail(story, mode=mode, keep_recent=2, offline=mode == "headless", providers={})
    copy.settings["providers"] = story.settings["providers"]
    copy.restart()
    copy.run_all()
    assert (len(server.requests), len(server.lookups)) == before
    assert displays(copy) == displays(story)
    assert [records_in(copy.outputs[name])[0]["answers"] for name in ("c1", "c3", "c4")] == [
        records_in(story.outputs[name])[0]["answers"] for name in ("c1", "c3", "c4")
    ]
    assert (copy.variables["answer"], copy.told) == (story.variables["answer"], [])
    assert (tmp_path / "inbox" / ".notebook_chat").exists() == (mode == "notebook")


def test_it_goes_on_with_a_placeholder_for_an_attachment_and_says_so_once(story, mail, server):
    copy = mail(story)
    story.chat("next", "next", model="lab/a")
    copy.chat("next", "next", model="lab/a")
    theirs, ours = server.requests[-2:]
    assert (ours.turns[1:], ours.images) == (theirs.turns[1:], 1)
    assert ours.turns[0][1] == (
        "Is @total large?\n\n[attachment @total is left out: it is no longer available]"
    )
    copy.chat("then", "then", model="lab/a")
    assert "placeholders: @total (turn 2)" in copy.text("next")
    assert "placeholders" not in copy.text("then")


def test_a_replay_attaches_again_what_the_notebook_came_without(story, mail, server):
    copy = mail(story)
    copy.run_all()
    copy.restart()
    copy.chat("next", "next")
    assert "forty-one" in server.requests[-1].turns[0][1]
    assert "placeholders" not in copy.text("next")


def test_without_its_data_it_still_replays_and_with_other_data_it_asks(story, mail, server):
    copy, before = mail(story), len(server.requests)
    assert (copy.run("c1").text, len(server.requests)) == ("reply 2 from a", before)
    copy.run("data", "total = 'nine'")
    copy.run("c1")
    assert "nine" in server.requests[before].turns[0][1]


def test_an_edited_model_line_moves_the_cells_that_came_from_it(story, mail, server):
    copy, before = mail(story), len(server.requests)
    copy.cells["m"] = "%chat model other/z"
    copy.run_all()
    assert server.requests[before].model == "z"
    assert server.requests[-1].model == "d"


def test_a_reply_is_not_lost_to_a_typing_error_or_a_failed_run_all(three, mail, server):
    copy = mail(three)
    copy.try_run("c1", "%%chat --nonsense\none")
    copy.outputs.clear()
    copy.cells["c1"] = "%%chat\none"
    copy.save()
    copy.restart()
    assert (len(copy.run_all()), len(server.requests)) == (3, 3)


def test_replies_that_python_code_asked_for_replay_too(notebook, mail, server):
    notebook.run("loop", "for n in 'ab': get_ipython().run_cell_magic('chat', '', f'row {n * 3}')")
    copy = mail(notebook)
    assert "row aaa" not in copy.path.read_text()
    copy.run_all()
    assert (displays(copy), len(server.requests)) == (displays(notebook), 2)


def test_a_record_holds_nothing_that_the_cell_hides(open_notebook, server, add_tool):
    @add_tool
    def rows():
        return "seen " * 1000 + "hidden end"

    providers = {"far": {"url": server.url("anthropic"), "protocol": "anthropic"}}
    notebook = open_notebook(providers=providers, model="far/claude")
    notebook.variables.update(diagnosis="confidential", db_password="Zq7vKx92pp")
    server.script(Script("Looking.", reasoning="Hmm.", calls=[("rows", {})]))
    notebook.run("c1", "%%chat --tools\nSee @diagnosis with Zq7vKx92pp")
    signed = notebook.session.messages[1].state
    saved = json.dumps(notebook.outputs)
    assert signed and "signature" in json.dumps(signed)
    assert [
        word for word in ("confidential", "Zq7v", "hidden end", "signature") if word in saved
    ] == []


def test_data_that_only_local_models_saw_is_still_asked_about(notebook, mail, server, add_tool):
    @add_tool
    def rows():
        return "private rows"

    server.script(Script(calls=[("rows", {})]))
    notebook.run("c1", "%%chat --tools\nlook")
    copy = mail(notebook, providers={"far": {"url": server.url(), "remote": True}})
    asked = []
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ChatError, match="Nothing was sent"):
        patch.setattr("builtins.input", lambda question: asked.append(question) or "n")
        copy.chat("c2", "and you?", model="far/b")
    assert "Turn 1: look (with result of rows)" in asked[0] and len(server.requests) == 2


def test_a_purged_turn_is_not_taken_back_from_its_record(three, sent, shown):
    three.run("f", "%chat forget 2 --purge")
    three.delete("f")
    three.insert(3, "twin", three.cells["c2"], three.outputs["c2"])
    three.save()
    three.restart()
    three.chat("c4", "four")
    assert sent() == ["one", "three", "four"]
    assert b"reply 2" not in three.session.path.read_bytes()


def test_a_line_that_came_with_the_notebook_opens_no_path(three, mail, sent, tmp_path):
    three.insert(1, "o", f"%chat open {tmp_path / 'inbox' / 'named.jsonl'}")
    copy = mail(three)
    copy.chat("c4", "four")
    assert (sent(), list(tmp_path.glob("inbox/named*"))) == (["two", "three", "four"], [])


def test_a_figure_that_was_cut_from_the_output_is_a_placeholder(story, mail, server):
    for output in story.outputs["c3"]:
        output["data"]["text/html"] = "<p>tidied</p>"
    mail(story).chat("next", "next")
    request = server.requests[-1]
    assert (request.images, b"figure 1 of draw is left out" in request.raw) == (0, True)


def replaced_text(record):
    record["answers"][0]["messages"][-1]["text"] = "Another answer."


DAMAGE = {
    "edited": (replaced_text, "was edited by hand"),
    "newer": (lambda record: record.update(format=3, answers="?"), "a newer notebook_chat"),
    "huge": (lambda record: record.update(padding="x" * 21_000_000), "over the limit of 20 MB"),
    "wrong type": (lambda record: record.update(turn="two"), "is damaged"),
    "no such answer": (lambda record: record.update(kept=7), "is damaged"),
}


@pytest.mark.parametrize("kind", DAMAGE)
@pytest.mark.parametrize("alone", [True, False], ids=["alone", "beside its log"])
def test_a_damaged_record_is_reported_once_and_left_out(three, mail, server, sent, kind, alone):
    damage, report = DAMAGE[kind]
    damage(records_in(three.outputs["c2"])[0])
    three.save()
    three.restart()
    notebook = mail(three) if alone else three
    notebook.chat("c4", "four")
    notebook.chat("c5", "five")
    assert sent() == ["one", "three", "four", "five"]
    (told,) = notebook.told
    assert "cell 2 is not in the conversation" in told and report in told
    assert notebook.run("c2").text == ("reply 6 from a" if alone else "reply 2 from a")


def test_an_output_that_lost_its_record_is_reported_unless_the_log_has_it(three, mail, sent):
    three.outputs["c2"][0]["metadata"] = {}
    copy = mail(three)
    three.restart()
    three.chat("c4", "four")
    assert (sent(), three.told) == (["one", "two", "three", "four"], [])
    copy.chat("c4", "four")
    assert sent() == ["one", "three", "four"] and "has lost its record" in copy.told[0]


ODD = [
    None,
    True,
    -1,
    0,
    7,
    2**70,
    1e300,
    "",
    "x",
    "lab/a",
    "tool",
    "notice",
    "\x00<b>",
    [],
    [{}],
    {},
]


def mutate(value, chance):
    """Changes, drops or repeats one part, at any depth."""
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if isinstance(value[key], dict | list) and value[key] and chance.random() < 0.85:
        mutate(value[key], chance)
    elif chance.random() < 0.25:
        del value[key]
    elif isinstance(value, list) and chance.random() < 0.5:
        value.insert(chance.randrange(len(value)), json.loads(json.dumps(value[key])))
    else:
        value[key] = chance.choice(ODD)


def forge_ids(record):
    """As somebody would who has read the format."""
    import msgspec

    for answer in record["answers"]:
        read = msgspec.convert(answer, Answer)
        answer["id"] = id_of(read.began, record.get("prompt", ""), read.messages)


@pytest.mark.fuzz
@pytest.mark.parametrize("live", [False])
def test_no_record_crashes_a_cell_or_spoils_the_log(story, open_notebook, server):
    story.run("k", "%chat compact")
    sound, accepted = json.dumps(story.outputs), 0
    for seed in range(int(os.environ.get("NOTEBOOK_CHAT_FUZZ", 500)) // 8):
        chance = random.Random(seed)
        copy = open_notebook(f"inbox-{seed}/a.ipynb", story.cells)
        copy.outputs = json.loads(sound)
        for record in records_in(output for each in copy.outputs.values() for output in each):
            if chance.random() < 0.6:
                mutate(record, chance)
                try:
                    forge_ids(record)
                    parse_record(json.dumps(record))
                    accepted += 1
                except (BadRecord, ValueError, TypeError, KeyError):
                    pass
        copy.save()
        assert copy.chat("next", "next", model="lab/a"), seed
        for line in ("%chat trajectory", "%chat export a.html", "%chat usage", "%chat request"):
            copy.run("view", line)
        for name in story.cells:
            copy.try_run(name)
        logs = [session.path for session in copy.notebook.logs.opened if session.path.exists()]
        copy.close()
        assert all(Session(path).events for path in logs)
    assert accepted > 20 and server.rejections == []


def test_a_record_with_a_huge_number_spoils_no_later_one(three, mail, sent):
    records_in(three.outputs["c3"])[0]["turn"] = 10**9
    copy = mail(three)
    copy.chat("c4", "four")
    mail(copy, "again/mailed.ipynb").chat("c5", "five")
    assert sent() == ["one", "two", "three", "four", "five"]


def test_an_id_is_made_as_the_manual_says_whatever_the_libraries(notebook):
    notebook.variables["total"] = 41
    notebook.chat("c1", "Is @total large, 你好?")
    (record,) = records_in(notebook.outputs["c1"])
    (answer,) = record["answers"]
    parts = [round(answer["began"] * 1000), record["prompt"], answer["messages"]]
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    assert answer["id"] == hashlib.sha256(text.encode()).hexdigest()[:24]


def test_a_comparison_with_a_failed_model_travels(notebook, mail, server):
    server.script(Script(status=403, error="no good"), model="a")
    notebook.run("c1", "%%chat -m lab/a -m lab/b\nwho?")
    copy = mail(notebook)
    copy.run_all()
    assert (displays(copy), len(server.requests)) == (displays(notebook), 2)
    assert "no good" in copy.text("c1")
