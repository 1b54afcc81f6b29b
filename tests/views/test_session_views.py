import json
import shutil

import pytest

from notebook_chat import ChatError
from notebook_chat.agent.observer import TurnObserver
from notebook_chat.agent.question import Question
from notebook_chat.conversation.events import Options
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.messages import Attachment, Message
from notebook_chat.notebook.log_index import overviews
from notebook_chat.prompt.build import rebuild
from notebook_chat.views import tables
from notebook_chat.views.chat import chat_html
from notebook_chat.views.events import KINDS, find_events
from notebook_chat.views.export import export
from notebook_chat.views.inspector import inspector_html, preview_bundle, request_bundle
from notebook_chat.views.reply import progress_html, reply_bundle
from notebook_chat.views.trajectory import (
    trajectory_html,
    trajectory_text,
)
from tests.support import watching
from tests.support.pictures import noise
from tests.support.server import Script
from tests.views.pages import HOSTILE, Page, has_control_characters, inert


def chat(session, start=0, stop=99, replayed=(), fit=None):
    return inert(
        chat_html(
            session._conversation.log,
            session._conversation.sync_history(),
            start,
            stop,
            set(replayed),
            fit,
        )
    )


def test_chat_is_the_conversation_as_the_model_has_it(story):
    page = chat(story, replayed={2})
    places = [page.text.index(message.text.replace("*", "")) for message in story.messages]
    assert places == sorted(places)
    assert "Be brief." in page.text
    assert "Never answered" not in page.text
    assert page.text.count("replayed") == len(page.all("img")) == 1


def test_a_page_of_chat_holds_only_its_turns(story):
    text = chat(story, 1, 2).text
    assert ["What is" in text, "Mean age" in text, "Go on" in text] == [False, True, False]


def test_a_rerun_is_numbered_and_outdates_the_turns_below(story):
    question = Question(Message("user", "Edited", source="prompt"), Options())
    watching.run(story, question, TurnObserver(), story._conversation.log.contents.turns[2])
    pages = [chat(story, index, index + 1).text for index in range(3)]
    assert ["version 2 of 2" in page for page in pages] == [False, True, False]
    assert ["outdated" in page for page in pages] == [False, False, True]


@pytest.mark.parametrize(("history", "fate"), [("summary", "summarised"), ("truncate", "dropped")])
def test_what_does_not_fit_is_told_everywhere(open_session, server, history, fate):
    session = open_session(model="lab/a", history=history, models={"lab/b": {"context": 2048}})
    for _ in range(6):
        session.ask("word " * 300)
    session.select("lab/b")
    session.ask("Short")
    contents, fit = session._conversation.log.contents, session._conversation.preview().fit
    assert fate in chat(session, 0, 1, fit=fit).unfolded
    assert "Short" in chat(session, 6, 7, fit=fit).text
    assert fit.summary is None or fit.summary.text in chat(session, fit=fit).text
    assert f"{fate.title()}: turns 1, 2" in inspector_html(
        session._conversation.log, len(contents.headers)
    )
    last = contents.turns[7]
    assert fate in reply_bundle(session._conversation.log.blobs, last, last.chosen)["text/plain"]
    total = tables.usage_bundle(contents)["text/plain"].splitlines()[3].split()
    assert total[:3] == ["Total", *[str(len(server.requests))] * 2]


def test_a_large_image_is_small_in_chat_and_in_the_inspector(session):
    session.ask("Look", images=[noise()])
    (image,) = chat(session).all("img")
    assert len(image["src"]) < 150_000
    inspected = inspector_html(session._conversation.log, 1)
    assert "MB of base64" in inspected
    assert len(inspected) < 5000


def test_a_missing_image_is_a_note(story):
    shutil.rmtree(story.path.with_suffix(".images"))
    assert "the image is missing" in chat(story).unfolded
    assert "is missing" in inert(inspector_html(story._conversation.log, 1)).text


@pytest.mark.parametrize(
    ("filters", "types"),
    [
        ({"search": "GRÖSSE"}, ["user/message"]),
        ({"search": "looks RED"}, ["assistant/message"]),
        ({"search": "exactly"}, ["tool/result"]),
        ({"search": "tool/"}, ["tool/start", "tool/result"]),
        ({"kind": "errors"}, ["turn/end"]),
        ({"kind": "notices"}, ["user/message"]),
        ({"kind": "replies", "route": "lab/b"}, ["assistant/message"] * 3),
        ({"kind": "prompts", "route": "lab/a", "search": "age"}, ["user/message"]),
        ({"route": "lab/a", "search": "41.5"}, []),
    ],
)
def test_filters_and_search(story, filters, types):
    assert [
        event.type for event in find_events(story._conversation.log.contents, **filters)
    ] == types


def test_every_event_has_one_kind_and_one_row(story):
    contents = story._conversation.log.contents
    kinds = [kind for kind in KINDS if kind != "errors"]
    assert sum(len(find_events(contents, kind=kind)) for kind in kinds) == len(contents.events)
    html, text = (
        trajectory_html(contents, contents.events),
        trajectory_text(contents, contents.events),
    )
    assert html.count("nbc-event") == len(contents.events)
    for shown in (inert(html).unfolded, text):
        for words in ("Turn 3 · lab/b · failed", "Never answered", "step 2", "first token", "$0."):
            assert words in shown


def test_a_comparison_is_told_one_version_at_a_time(session):
    session.ask("Which?", model=["lab/a", "lab/b"])
    contents = session._conversation.log.contents
    first = trajectory_text(contents, contents.events).partition("Turn 1, run 2")[0]
    assert "from a" in first
    assert "from b" not in first


def test_the_inspector_says_what_was_left_out(story):
    story._conversation.workspace.settings.models["other/c"] = {"vision": False, "context": 4096}
    attached = Message("user", "Read", attachments=(Attachment("@big", "word " * 5000),))
    watching.run(story, Question(attached, Options(models=("other/c",))), TurnObserver())
    shown = inert(inspector_html(story._conversation.log, 6)).text
    assert "Images left out: image 1." in shown
    assert "tokens: @big." in shown
    assert "Reasoning by other routes is left out: turn 1." in shown
    assert "Nothing was left out." in inspector_html(story._conversation.log, 1)
    assert "There is no request 7" in inspector_html(story._conversation.log, 7)


@pytest.mark.parametrize(("route", "withheld"), [("anthropic/a", False), ("lab/a", True)])
def test_the_inspector_knows_whether_reasoning_went_back(session, server, route, withheld):
    server.script(Script("One", reasoning="Thinking"))
    session.ask("1", model=route, effort="low")
    session.ask("2", model=route, effort="low")
    assert ("not sent back" in inspector_html(session._conversation.log, 2)) is withheld


def test_a_long_request_is_whole_as_text_and_bounded_as_html(session, server):
    session.ask("word \x9b" * 100_000 + "the end")
    contents = session._conversation.log.contents
    bundle = request_bundle(contents, contents.headers[0], rebuild(session._conversation.log, 1))
    assert json.loads(bundle["text/plain"]) == server.requests[0].body
    assert not has_control_characters(bundle["text/plain"])
    assert len(bundle["text/html"]) < 100_000
    assert "the end" in bundle["text/html"]


def test_an_unknown_cost_is_not_zero(story):
    _, a, b, total, note = tables.usage_bundle(story._conversation.log.contents)[
        "text/plain"
    ].splitlines()
    sent = sum(
        e.usage.input for e in find_events(story._conversation.log.contents, "lab/b", "replies")
    )
    assert a.endswith("?")
    assert b.split()[:4] == ["lab/b", "4", "3", str(sent)]
    assert total.endswith(f"≥ ${sent / 1000:.4f}")
    assert note == "The cost is unknown for 1 of 4 replies."


def test_models_sessions_and_preview(story):
    listing = {"lab/a": ModelFacts(8192, vision=False, input_price=0.25)}
    lines = tables.models_bundle(listing, ["other is down"])["text/plain"].splitlines()
    assert lines[1].split() == ["lab/a", "8,192", "no", "?", "$0.25", "?"]
    assert lines[-1] == "other is down"
    sessions = tables.sessions_bundle(
        overviews(story.path.parent, story._conversation.log), story.path
    )["text/plain"]
    assert "chat (current)      3" in sessions
    for shown in preview_bundle(story._conversation.preview("lab/c")).values():
        assert "the session continues with c]" in shown
        assert "Be brief." in shown


def test_sessions_are_listed_by_what_their_history_holds(story, open_session, tmp_path):
    story.forget(1)
    (tmp_path / "damaged.jsonl").write_bytes(story.path.read_bytes() + b"{}\n")
    listed = overviews(tmp_path, open_session("other.jsonl")._conversation.log)
    assert {each.path.stem: (each.turns, each.opening) for each in listed} == {
        "chat": (2, "Mean age, Größe?"),
        "damaged": (None, ""),
    }


def test_a_request_shows_the_lines_of_a_prompt_as_lines(session):
    session.ask("one\ntwo C:\\new")
    assert "one\\n\ntwo C:\\\\new" in inspector_html(session._conversation.log, 1)


def spoil_text(value):
    if isinstance(value, dict):
        for key, inner in value.items():
            if key in ("text", "route", "name", "tool", "reasoning", "arguments", "error"):
                value[key] = inner if value.get("type") == "cell/command" else HOSTILE + inner
            spoil_text(inner)
        if value.get("type") == "turn/end":
            value["notes"] = [HOSTILE]
    elif isinstance(value, list):
        for inner in value:
            spoil_text(inner)


def spoil_numbers(event):
    event["time"] = (-1) ** event.get("seq", 0) * 1e308
    if event["type"] == "assistant/message":
        huge = {"input": 1, "output": 10**400, "cache_read": 10**400}
        event.update(usage=huge, cost=-1e308, first_token=-1, seconds=1e308)
    elif event["type"] == "request/header":
        event.update(estimate=10**400, clip=5, facts={"token_ratio": 1e308})


def spoil_endings(event):
    if "message" in event:
        event["message"].update(ending="switch", is_error=True)


def test_a_log_with_edited_roles_does_not_reach_the_views(edited):
    with pytest.raises(ChatError, match="holds a message of the role tool"):
        edited(lambda event: event.get("message", {}).update(role="tool"))


@pytest.mark.parametrize("spoil", [spoil_text, spoil_numbers, spoil_endings])
def test_every_view_of_an_edited_log_is_inert(edited, spoil, tmp_path):
    session = edited(spoil)
    contents = session._conversation.log.contents
    bundles = [
        *(
            reply_bundle(session._conversation.log.blobs, turn, turn.chosen)
            for turn in contents.turns.values()
            if turn.chosen
        ),
        tables.usage_bundle(contents),
        tables.models_bundle({HOSTILE: ModelFacts()}, [HOSTILE]),
        tables.sessions_bundle(overviews(tmp_path, session._conversation.log), session.path),
        request_bundle(contents, contents.headers[0], json.dumps([HOSTILE]).encode()),
    ]
    if spoil is spoil_text:
        bundles.append(preview_bundle(session._conversation.preview("lab/a")))
    for bundle in bundles:
        inert(bundle["text/html"])
        assert not has_control_characters(bundle["text/plain"])
    chat(session)
    inert(progress_html(session._conversation.log.blobs, contents.versions[2]))
    inert(trajectory_html(contents, find_events(contents, search="e")))
    assert not has_control_characters(trajectory_text(contents, contents.events))
    assert "cannot be shown" in inert(inspector_html(session._conversation.log, 3)).text
    export(session._conversation, tmp_path / "chat.md")
    export(session._conversation, tmp_path / "chat.html")
    assert Page((tmp_path / "chat.html").read_text("utf-8")).all("script") == []


def test_the_json_export_keeps_more_images_than_a_request_may_hold(session, tmp_path):
    session.ask("look", images=[noise()] * 10)
    assert sum(image.size for image in session.messages[0].images) > ModelFacts().max_image_bytes
    export(session._conversation, tmp_path / "chat.json")
    assert (tmp_path / "chat.json").read_text().count("data:image/png") == 10
