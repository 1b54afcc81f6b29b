"""Logs as released formats wrote them. Never regenerate these: every release must open them."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from tests.support.notices import notice

SAMPLES = Path(__file__).with_name("samples")


@pytest.fixture
def sample(open_session, tmp_path):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    return open_session("format-1.jsonl")


def within(written, read):
    if isinstance(written, dict):
        return all(name in read and within(value, read[name]) for name, value in written.items())
    return written == read


def test_no_event_or_field_of_format_1_is_lost(sample):
    written = list(map(json.loads, (SAMPLES / "format-1.jsonl").read_bytes().splitlines()))
    read = json.loads(msgspec.json.encode(sample.events[: len(written)]))
    assert len({event["type"] for event in written}) == 25
    assert [old for old, new in zip(written, read, strict=True) if not within(old, new)] == []


def test_format_1_gives_the_same_conversation(sample):
    assert [(m.route or m.source or m.tool, m.text) for m in sample.messages] == [
        ("prompt", "third"),
        ("lab/a", "reply 3 from a"),
        ("prompt", "See @x and @plot"),
        ("lab/a", "reply 4 from a"),
        ("prompt", "text only"),
        ("notice", notice("lab/a", "lab/blind")),
        ("lab/blind", "reply 6 from blind"),
        ("prompt", "use a tool"),
        ("notice", notice("lab/blind", "far/claude")),
        ("far/claude", "Looking."),
        ("look", "a heron"),
        ("far/claude", "reply 8 from claude"),
        ("prompt", "switch"),
        ("notice", notice("far/claude", "lab/a")),
        ("lab/a", "half"),
        ("notice", notice("lab/a", "other/b")),
        ("other/b", "reply 10 from b"),
        ("prompt", "compare"),
        ("other/b", "reply 12 from b"),
        ("prompt", "last"),
        ("other/b", "reply 15 from b"),
    ]
    assert sample._conversation.log.blobs.read(sample.messages[2].attachments[1].image).startswith(
        b"\x89PNG"
    )


def test_format_1_goes_on_with_its_selection_system_prompt_and_summary(sample, server):
    assert sample.ask("more").route == "other/b"
    assert server.requests[0].system.startswith("Be brief.\n\n[Summary of")
    assert sample.path.read_bytes().startswith((SAMPLES / "format-1.jsonl").read_bytes())
