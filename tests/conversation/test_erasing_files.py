"""A purge and the files around its log: forks, drafts, exports, other processes and kills."""

import errno
import os
import shutil
import subprocess
import sys
import warnings

import pytest

from notebook_chat import ChatError, Session
from notebook_chat.conversation import writer
from notebook_chat.views.export import export
from tests.support.pictures import png
from tests.support.server import Script


def traces(*folders):
    """The files that have the private turn's text or image."""
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return [p.name for p in files if b"private" in p.read_bytes() or p.read_bytes() == png("red")]


def prompts(session):
    return [message.text for message in session.messages if message.role == "user"]


@pytest.fixture
def private(session, server):
    server.script(Script("private reply"))
    session.ask("private prompt", images=[png("red")])
    session.ask("keep", images=[png("blue")])
    return session


@pytest.fixture
def fork(private, open_session):
    """The path of an automatic fork. Both logs are closed."""
    with open_session() as second, pytest.warns(UserWarning, match="goes on in a copy"):
        second.ask("in the fork")
    private.close()
    return second.path


@pytest.mark.parametrize("from_fork", [True, False])
def test_a_later_process_erases_it_from_a_fork_and_its_original(
    fork, open_session, tmp_path, from_fork
):
    here, there = (fork, tmp_path / "chat.jsonl")[:: 1 if from_fork else -1]
    modified = there.stat().st_mtime_ns
    with pytest.warns(UserWarning, match=f"also erased from {there}"):
        open_session(here.name).forget(1, purge=True)
    assert (traces(tmp_path), there.stat().st_mtime_ns) == ([], modified)
    assert prompts(open_session(fork.name)) == ["keep", "in the fork"]
    assert len(list(tmp_path.glob("*.images/*"))) == 2


def test_a_script_is_refused_the_prompt(private, open_session, server):
    private.forget(1, purge=True)
    private.close()
    with pytest.raises(ChatError, match="was erased"):
        open_session().ask("private prompt")
    assert len(server.requests) == 2


def test_a_process_that_has_only_read_the_log_neither_sends_nor_copies_it(
    private, open_session, server, tmp_path
):
    reader = open_session()
    private.forget(1, purge=True)
    with pytest.warns(UserWarning, match="goes on in a copy"):
        reader.ask("more")
    assert b"private" not in server.requests[-1].raw and traces(tmp_path) == []


def test_a_process_that_holds_the_log_is_named_and_then_erases_it_itself(
    private, open_session, server, tmp_path
):
    with pytest.warns(UserWarning), pytest.raises(ChatError, match=r"chat\.jsonl still has it"):
        open_session().forget(1, purge=True)
    private.ask("more")
    assert b"private" not in server.requests[-1].raw and traces(tmp_path) == []
    assert (private.path.name, prompts(Session(private.path))) == ("chat.jsonl", ["keep", "more"])


def test_a_turn_under_way_sends_no_more_after_a_purge_elsewhere(
    private, open_session, server, add_tool, tmp_path
):
    @add_tool
    def look() -> str:
        """Looks."""
        with pytest.warns(UserWarning), pytest.raises(ChatError, match="still has it"):
            open_session().forget(1, purge=True)
        return "seen"

    server.script(Script(calls=[("look", {})]))
    with pytest.raises(ChatError, match="has just erased a turn"):
        private.ask("more", tools=True)
    assert (len(server.requests), traces(tmp_path)) == (3, [])


def test_what_earlier_kills_left_is_removed_and_other_files_stay(private, tmp_path):
    shutil.copy(private.path, tmp_path / ".draft-log")
    (tmp_path / "chat.images" / ".draft-image").write_bytes(png("red"))
    (tmp_path / "chat-000000.jsonl").touch()  # a fork that had only copied its images
    shutil.copytree(tmp_path / "chat.images", tmp_path / "chat-000000.images")
    others = {tmp_path / name: b'{"mine": 1}\n' for name in ("data.jsonl", ".draft-mine")}
    for path, data in others.items():
        path.write_bytes(data)
    private.forget(1, purge=True)
    assert traces(tmp_path) == []
    assert {path: path.read_bytes() for path in others} == others


def test_a_damaged_copy_is_named_and_left(private, tmp_path):
    (tmp_path / "old.jsonl").write_bytes(private.path.read_bytes() + b"oops\n")
    with pytest.raises(ChatError, match=r"old\.jsonl still has it, as it is damaged"):
        private.forget(1, purge=True)
    assert traces(tmp_path) == ["old.jsonl"]


def test_the_exports_that_have_it_are_named(private, open_session, tmp_path):
    for name in ("has.md", "deleted.html", "rewritten.json"):
        export(private._conversation, tmp_path / name)
    (tmp_path / "deleted.html").unlink()
    private.forget(1)
    export(private._conversation, tmp_path / "rewritten.json")
    private.close()
    with pytest.warns(UserWarning) as told:
        open_session().forget(1, purge=True)
    assert traces(tmp_path) == ["has.md"]
    assert [f"{tmp_path / 'has.md'} still has" in str(each.message) for each in told] == [True]


@pytest.mark.parametrize("from_spare", [True, False])
def test_a_log_in_a_read_only_folder_and_its_spare(
    private, open_session, monkeypatch, tmp_path, tmp_path_factory, from_spare
):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(data := tmp_path_factory.mktemp("data")))
    private.close()
    take_lock = writer.take_lock

    def read_only(log):  # file modes do not stop the superuser
        if log.parent == tmp_path:
            raise OSError(errno.EROFS, "Read-only file system")
        return take_lock(log)

    with monkeypatch.context() as patch:
        patch.setattr(writer, "take_lock", read_only)
        with open_session() as moved, pytest.warns(UserWarning, match="Cannot write in"):
            moved.ask("more")
        if from_spare:
            with Session(moved.path) as later, pytest.raises(ChatError, match="Read-only file"):
                later.forget(1, purge=True)
            assert (traces(data), prompts(open_session())) == ([], ["keep"])
    with pytest.warns(UserWarning, match="also erased"):
        if from_spare:
            open_session(moved.path).ask("the next write finishes it")
        else:
            open_session().forget(1, purge=True)
    assert traces(tmp_path, data) == []


# Forks a process for each copy of the folder, and kills it at the next file operation in turn.
KILLER = """
import os, shutil, signal, sys, warnings
from itertools import count
from notebook_chat import Session
import jupyter_core.paths

warnings.simplefilter("ignore")

def killing(call):
    def counted(*given, **named):
        global left
        if not (left := left - 1):
            os.kill(os.getpid(), signal.SIGKILL)
        return call(*given, **named)
    return counted

for left in count(1):
    folder = shutil.copytree(sys.argv[1], f"{sys.argv[2]}/{left:03}")
    if not os.fork():
        session = Session(f"{folder}/chat.jsonl")
        for name in "open write fsync replace unlink mkdir ftruncate utime".split():
            setattr(os, name, killing(getattr(os, name)))
        session.forget(1, purge=True)
        os._exit(0)
    if not os.WIFSIGNALED(status := os.wait()[1]):
        sys.exit(os.waitstatus_to_exitcode(status))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_purge_killed_at_any_file_operation_has_not_begun_or_gets_finished(
    fork, open_session, server, tmp_path, tmp_path_factory
):
    copies = tmp_path_factory.mktemp("killed")
    subprocess.run([sys.executable, "-c", KILLER, tmp_path, copies], check=True, timeout=120)
    begun = []
    for folder in sorted(copies.iterdir()):
        files = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        with open_session(folder / "chat.jsonl") as session, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Turn 1 is also erased")
            begun.append(prompts(session) == ["keep"])
            assert {path: path.read_bytes() for path in files} == files  # opening only reads
            session.ask("more")
        assert (b"private" in server.requests[-1].raw) != begun[-1]
        assert server.requests[-1].images == (1 if begun[-1] else 2)
        assert len(traces(folder)) == (0 if begun[-1] else 4)
        assert prompts(Session(folder / fork.name))[-2:] == ["keep", "in the fork"]
    assert begun == sorted(begun) and begun.count(True) > 15 and not begun[0]
