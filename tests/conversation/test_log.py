"""The log on disk: what survives, what is refused, and who may write."""

import errno
import json
import os
import random
import shutil
import stat
from contextlib import suppress

import pytest

from notebook_chat import ChatError, Session
from notebook_chat.agent import replying
from notebook_chat.prompt.build import rebuild
from tests.support.notices import check_history
from tests.support.pictures import png
from tests.support.server import Script
from tests.support.watching import has_shown, watch


def texts(session):
    return [message.text for message in session.messages]


@pytest.fixture
def written(session, server, add_tool, monkeypatch):
    """A closed log with a switch, a tool loop, checkpoints and a summary."""
    monkeypatch.setattr(replying, "_CHECKPOINT_SECONDS", 0.0)

    @add_tool
    def look() -> str:
        """Looks."""
        return "看到了"

    session.ask("一")
    server.script(Script("looking", calls=[("look", {}), ("look", {})], delay=0.02))
    session.ask("two", model="lab/b", tools=True)
    session.compact()
    session.ask("three")
    session.close()
    return session


def test_a_log_cut_at_any_byte_opens_with_its_finished_turns(written, tmp_path):
    data, whole = written.path.read_bytes(), written.messages
    ends, offset = [], 0
    for line in data.splitlines(keepends=True):
        offset += len(line)
        if b'"turn/end"' in line:
            ends.append(offset - 1)
    kept_after = [0, 2, 8, 11]
    assert (len(whole), b"assistant/checkpoint" in data) == (11, True)

    cut = tmp_path / "cut.jsonl"
    for size in range(len(data) + 1):
        cut.write_bytes(data[:size])
        messages = Session(cut).messages
        kept = kept_after[sum(end <= size for end in ends)]
        assert messages[:kept] == whole[:kept]
        check_history(messages)
        assert sum(len(m.calls) for m in messages) == sum(m.role == "tool" for m in messages)


def test_a_repaired_log_goes_on_and_opens_again(written, open_session, server, tmp_path):
    data = written.path.read_bytes()
    line_ends = [index for index, byte in enumerate(data) if byte == ord("\n")]
    for size in [5, *line_ends, *(end - 9 for end in line_ends)]:
        (tmp_path / "cut.jsonl").write_bytes(data[:size])
        with open_session("cut.jsonl") as session:
            session.ask("more", model="anthropic/m")
        assert open_session("cut.jsonl").messages == session.messages
    assert server.rejections == []


def test_a_reply_reaches_the_disk_while_it_streams(session, open_session, server):
    server.script(Script("so far, and more", hold_after=6))
    seen = []

    def checkpointed(lives):
        return lives[0].text and b"checkpoint" in session.path.read_bytes()

    def look():
        seen.extend(open_session().messages)
        session.stop()

    watch(session, checkpointed, look)
    session.ask("one")
    assert [(m.text, m.ending) for m in seen] == [("one", "end"), ("so far", "broken")]


def test_the_log_is_synced_before_a_request_a_tool_and_the_end(
    session, server, add_tool, monkeypatch
):
    @add_tool
    def look() -> str:
        """Looks."""
        return ""

    session.ask("first, so that the file exists")
    synced = []

    def note(descriptor):
        last = json.loads(session.path.read_bytes().splitlines()[-1])
        synced.append((last["type"], len(server.requests)))

    monkeypatch.setattr(os, "fsync", note)
    server.script(Script(calls=[("look", {})]))
    session.ask("two", tools=True)
    assert synced == [
        ("request/header", 1),
        ("tool/start", 2),
        ("request/header", 2),
        ("turn/end", 3),
    ]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lines: [*lines[:3], b"{oops", *lines[4:]], "damaged at line 4"),
        (lambda lines: [*lines[:3], *lines[4:]], "damaged at line 4"),
        (lambda lines: [*lines[:-1], b'{"type":"new/kind"}', b""], "damaged at line"),
        (lambda lines: [lines[0].replace(b'"format":2', b'"format":3'), *lines[1:]], "format 3"),
        (lambda lines: [b" ".join(lines)], "not a notebook_chat log"),
        (lambda lines: [b"\n".join(lines).decode().encode("utf-16")], "not a notebook_chat log"),
        (lambda lines: [lines[0], b"".join(lines[1:])], "damaged at line 2"),
        (lambda lines: [*lines[:-1], b"a note of my own"], "damaged at line"),
        (lambda lines: [*lines[:-2], lines[-2] + b" # mine"], "damaged at line"),
        (lambda lines: [b"\0" * 50], "not a notebook_chat log"),
        (lambda lines: [b"shopping list"], "not a notebook_chat log"),
        (lambda lines: [b'{"a": 1}', b'{"a": 2}'], "not a notebook_chat log"),
    ],
)
def test_other_damage_is_reported_and_the_file_left(written, damage, message):
    data = b"\n".join(damage(written.path.read_bytes().split(b"\n")))
    written.path.write_bytes(data)
    with pytest.raises(ChatError, match=message):
        Session(written.path)
    assert written.path.read_bytes() == data


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: data.replace(b"\n", b"\r") + b'{"type":"cell/run","entry":"}',
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.rstrip(),
        lambda data: data + b"\n\n",
        lambda data: data + b"\0" * 50,
    ],
    ids=[
        "crlf",
        "cr",
        "cr and torn",
        "bom",
        "no final newline",
        "blank lines",
        "zeros after a power cut",
    ],
)
def test_a_log_as_git_or_an_editor_leaves_it(written, open_session, resave):
    written.path.write_bytes(resave(written.path.read_bytes()))
    with open_session() as session:
        assert session.messages == written.messages
        session.ask("more")
    assert (session.path, len(open_session().messages)) == (written.path, 13)


@pytest.mark.fuzz
def test_a_mangled_log_is_refused_or_stays_usable(written, open_session, tmp_path):
    events = [json.loads(line) for line in written.path.read_bytes().splitlines()]
    oddities = [0, 1, 2, 7, -1, 10**9, "", "x", "lab/z", None, [], [0], {}, True, 1.5, "tool"]
    usable = 0
    for seed in range(int(os.environ.get("NOTEBOOK_CHAT_FUZZ", 300))):
        chance, mangled = random.Random(seed), json.loads(json.dumps(events))
        target = chance.choice(mangled)
        while (name := chance.choice(list(target))) and isinstance(target[name], dict):
            if not target[name] or chance.random() < 0.2:
                break
            target = target[name]
        if chance.random() < 0.2:
            del target[name]
        else:
            target[name] = chance.choice(oddities)
        path = tmp_path / "mangled.jsonl"
        path.write_text("".join(json.dumps(event) + "\n" for event in mangled))
        with suppress(ChatError), open_session(path.name) as session:
            for number in range(1, len(session._conversation.log.contents.headers) + 1):
                with suppress(ChatError):
                    rebuild(session._conversation.log, number)
            session._conversation.preview("lab/b").request()
            session.ask("more", model="lab/a")
            session.compact()
            session.forget(1, purge=True)
            usable += 1
    assert usable > 30


def test_a_second_writer_forks_and_says_so(session, open_session):
    session.ask("one", images=[png()])
    second = open_session()
    with pytest.warns(UserWarning, match="goes on in a copy"):
        second.ask("from the second")
    session.ask("from the first")
    assert second.path != session.path
    assert texts(open_session(second.path.name))[::2] == ["one", "from the second"]
    assert texts(open_session())[::2] == ["one", "from the first"]
    assert open_session(second.path.name)._conversation.log.blobs.read(second.messages[0].images[0])


def test_a_log_that_changed_underneath_is_not_appended_to(session):
    session.ask("one")
    theirs = session.path
    older = b"".join(theirs.read_bytes().splitlines(keepends=True)[:2])
    theirs.write_bytes(older)
    with pytest.warns(UserWarning, match="goes on in a copy"):
        session.ask("two")
    assert (theirs.read_bytes(), len(Session(session.path).messages)) == (older, 4)


def test_a_torn_end_is_cut_off_only_if_it_is_still_there(written, open_session):
    whole = written.path.read_bytes()
    written.path.write_bytes(whole[:-9] + b"\0" * 9)
    session = open_session()
    written.path.write_bytes(whole)
    with pytest.warns(UserWarning, match="goes on in a copy"):
        session.ask("more")
    assert written.path.read_bytes() == whole


def test_a_log_that_was_deleted_is_written_again(open_session):
    session = open_session("folder/chat.jsonl", model="lab/a")
    session.ask("one")
    shutil.rmtree(session.path.parent)
    session.ask("two")
    assert len(Session(session.path).messages) == 4


def test_with_a_full_disk_nothing_is_sent_and_nothing_is_lost(session, server, monkeypatch):
    session.ask("one")
    before, write = session.path.read_bytes(), os.write

    def fill_up(descriptor, data):
        if os.path.samestat(os.fstat(descriptor), session.path.stat()):
            write(descriptor, data[:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(descriptor, data)

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", fill_up)
        with pytest.raises(ChatError, match="No space left"):
            session.ask("unsent")
        assert (len(server.requests), session.path.read_bytes()) == (1, before)

        patch.setattr(os, "write", write)
        server.script(Script("arrived all the same", hold_after=7))
        script = server._scripts[0][1]

        def fill_then_finish():
            patch.setattr(os, "write", fill_up)
            script.release.set()

        watch(session, has_shown("arrived"), fill_then_finish)
        with pytest.raises(ChatError, match="No space left"):
            session.ask("two")
    session.ask("three")
    assert texts(Session(session.path))[2:5] == ["two", "arrived all the same", "three"]


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_files_are_owner_only(session):
    session.ask("one", images=[png()])
    for path in (session.path, *session.path.parent.glob("*.images/*")):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_purge_erases_a_turn_its_images_and_its_summaries(session, open_session, server):
    session.ask("keep", images=[png("blue")])
    server.script(Script("secret reply", "secret thought"), Script("secret summary"))
    session.ask("secret prompt", images=[png("red")], model="lab/b")
    session.compact()
    server.script(Script(status=403, error="cannot read 'secret summary'"))
    with pytest.raises(ChatError):
        session.ask("fails")
    session.ask("also keep")

    assert session.forget(2, purge=True) == 2
    session.ask("after")
    files = [path for path in session.path.parent.rglob("*") if path.is_file()]
    assert not any(b"secret" in path.read_bytes() for path in files)
    assert [path.suffix for path in files].count(".png") == 1
    assert b"secret" not in server.requests[-1].raw
    assert [t for t in texts(open_session()) if "reply" not in t] == ["keep", "also keep", "after"]
    assert rebuild(session._conversation.log, 1) == server.requests[0].raw
    with pytest.raises(ChatError, match="purged"):
        rebuild(session._conversation.log, 2)


def test_an_image_is_read_from_the_logs_own_folder_alone(session, open_session, tmp_path):
    session.ask("one", images=[png()])
    session.close()
    (stored,) = tmp_path.glob("*.images/*")
    stored.rename(tmp_path / "elsewhere.png")
    stored.symlink_to(tmp_path / "elsewhere.png")
    with pytest.raises(ChatError, match="image 1 is missing"):
        open_session().ask("two")

    session.path.write_text(session.path.read_text().replace(stored.stem, "../elsewhere"))
    with pytest.raises(ChatError, match="damaged at line"):
        open_session()


def test_the_log_grows_in_proportion_to_the_conversation(session, add_tool):
    @add_tool
    def look() -> str:
        """A description that is logged once."""
        return ""

    session.set_system("A system prompt that is not repeated.")
    sizes = []
    for number in range(120):
        session.ask("same", model=f"lab/{'ab'[number % 2]}", tools=True)
        sizes.append(session.path.stat().st_size)
    assert sizes[119] - sizes[109] < 1.1 * (sizes[19] - sizes[9])
    data = session.path.read_bytes()
    assert (data.count(b"logged once"), data.count(b"not repeated")) == (1, 2)


def test_an_edited_log_fails_the_hash_check(written):
    written.path.write_bytes(written.path.read_bytes().replace(b'"text":"two"', b'"text":"2"'))
    log = Session(written.path)._conversation.log
    assert rebuild(log, 1)
    with pytest.raises(ChatError, match="does not match its hash"):
        rebuild(log, 2)


def test_a_purge_that_reached_only_a_copy_says_so(session, open_session):
    session.ask("secret")
    with (
        pytest.warns(UserWarning),
        pytest.raises(ChatError, match=r"chat\.jsonl still has it, as another"),
    ):
        open_session().forget(purge=True)


def test_a_turn_with_tool_calls_can_be_purged(written, open_session):
    with open_session() as session:
        session.forget(2, purge=True)
    assert "看到了" not in written.path.read_text("utf-8")
    assert texts(open_session())[::2] == ["一", "three"]
