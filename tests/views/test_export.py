import base64
import json
import os

import pytest
from markdown_it import MarkdownIt

from notebook_chat import ChatError
from notebook_chat.views.export import export
from tests.support.server import Script
from tests.views.pages import HOSTILE, Page


def exported(session, name):
    path = session.path.with_name(name)
    export(session._conversation, path)
    return path.read_text("utf-8")


def test_json_is_openai_style_messages(story):
    messages = json.loads(exported(story, "out.json"))
    roles = "system user assistant user user assistant tool assistant user assistant"
    assert " ".join(message["role"] for message in messages) == roles
    assert messages[0]["content"] == "Be brief."
    url = messages[1]["content"][1]["image_url"]["url"]
    assert base64.b64decode(url.removeprefix("data:image/png;base64,")).startswith(b"\x89PNG")
    assert messages[4]["content"].startswith("[model changed:")
    (call,) = messages[5]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"column": "age"}
    assert messages[6] == {"role": "tool", "tool_call_id": call["id"], "content": "41.5 exactly"}


def test_the_page_needs_no_network_and_no_script(story, server):
    server.script(Script(rf"$\frac{{a}}{{b}}$ {HOSTILE}"))
    story.ask("long " * 10_000 + "prompt's end")
    page = Page(exported(story, "out.HTML"))
    assert [image["src"][:15] for image in page.all("img")] == ["data:image/png;"]
    assert page.all("mfrac")
    assert page.all("script") == page.all("link") == page.all("iframe") == []
    assert "default-src 'none'" in page.all("meta")[-1]["content"]
    assert "prompt's end" in page.text


def test_markdown_is_inert_and_keeps_code_as_written(story, server):
    code = "````html\n<img src=x> ![a](b) $c$\n```\n````"
    server.script(Script(f"{HOSTILE}\n\n{code}\n\n```\nnever closed", reasoning=HOSTILE))
    story.ask(HOSTILE)
    story.ask("After")
    text = exported(story, "out.md")
    assert code in text
    assert story.messages[3].text in text
    page = Page(MarkdownIt("commonmark").render(text))
    assert page.all("img") == page.all("script") == page.all("iframe") == []
    assert {link["href"] for link in page.all("a")} == {"http://127.0.0.1:1/a.png"}
    assert page.code[-1] == "never closed\n"


@pytest.mark.parametrize("name", ["out.md", "out.html", "out.json"])
def test_an_empty_session_exports(session, name):
    assert exported(session, name).startswith(("# chat", "<!doctype html>", "[]"))


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("out.txt", "must end in .md, .html or .json"),
        ("nowhere/out.md", "Cannot write"),
        ("folder.md", "not a file that can be written"),
        ("link.json", "this conversation's log"),
        ("nul\0.md", "Cannot write"),
    ],
)
def test_a_bad_path_is_refused_and_nothing_changes(session, tmp_path, name, why):
    session.ask("Hi")
    (tmp_path / "folder.md").mkdir()
    (tmp_path / "link.json").symlink_to(session.path)
    before = sorted(tmp_path.iterdir()), session.path.read_bytes()
    with pytest.raises(ChatError, match=why):
        export(session._conversation, tmp_path / name)
    assert (sorted(tmp_path.iterdir()), session.path.read_bytes()) == before


def test_a_full_disk_leaves_the_earlier_export_whole(session, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    earlier = exported(session, "out.md")
    session.ask("Hi")
    files = sorted(tmp_path.iterdir())
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ChatError, match="No space left"):
        export(session._conversation, tmp_path / "out.md")
    assert (tmp_path / "out.md").read_text("utf-8") == earlier
    assert sorted(tmp_path.iterdir()) == files
