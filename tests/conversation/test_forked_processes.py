"""A forked child can neither write its parent's log nor disturb its lock and connections."""

import os
import subprocess
import sys

import pytest

from notebook_chat import Session
from tests.support.kernel import Kernel
from tests.support.server import Script

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

OPENING = """
import gc, multiprocessing, os, sys, threading, time, warnings
from notebook_chat import ChatError, Session

def open_log(name):
    return Session(name, model="lab/a", providers={"lab": {"url": sys.argv[1]}})

Pool = multiprocessing.get_context("fork").Pool
session = open_log("chat.jsonl")
session.ask("before")
"""


@pytest.fixture
def start(tmp_path, server):
    def starter(code):
        command = [sys.executable, "-c", OPENING + code, server.url()]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return subprocess.Popen(command, cwd=tmp_path, text=True, **pipes)

    return starter


def output_of(process):
    try:
        printed, _ = process.communicate(timeout=60)
    finally:
        process.kill()
    assert process.returncode == 0
    return printed.splitlines()


def prompts_in(path):
    return [message.text for message in Session(path).messages if message.role == "user"]


def test_workers_are_refused_the_parents_session_and_can_have_their_own(start, server, tmp_path):
    code = """
def work(number):
    try:
        return session.ask(str(number) * 100_000).text
    except ChatError as error:
        assert "make a notebook_chat.Session" in str(error)
    with open_log(f"worker-{number}.jsonl") as own:
        return own.ask(f"own {number}").text

# Another thread has the session's lock at the fork.
holder = threading.Thread(target=session._conversation.workspace.turn_lock.__enter__)
holder.start()
holder.join()
with Pool(4) as pool:
    print(len(set(pool.map(work, range(8)))))
"""
    assert output_of(start(code)) == ["8"]
    first, *others = server.requests
    assert sorted(each.turns for each in others) == [[("user", f"own {n}")] for n in range(8)]
    assert first.port not in {each.port for each in others}
    assert prompts_in(tmp_path / "chat.jsonl") == ["before"]


def test_a_child_that_closes_and_exits_leaves_the_lock_and_the_connection(start, server, tmp_path):
    code = """
if not os.fork():
    session.close()
    del session
    gc.collect()
    sys.exit()
os.wait()
with warnings.catch_warnings(record=True) as told:
    open_log("chat.jsonl").ask("second writer")
session.ask("after")
print(told[0].message)
"""
    assert "goes on in a copy" in output_of(start(code))[0]
    assert prompts_in(tmp_path / "chat.jsonl") == ["before", "after"]
    assert len({each.port for each in server.requests}) == 1


def test_a_child_keeps_neither_the_lock_nor_a_connection_of_a_dead_parent(
    start, server, open_session, tmp_path
):
    server.script(Script("first"), held := Script("half and more", hold_after=4))
    code = """
threading.Thread(target=session.ask, args=["held"]).start()
input()
if os.fork():
    os._exit(0)
print("forked", flush=True)
sys.stdin.read()
os._exit(0)
"""
    with start(code) as parent:
        assert held.held.wait(60)
        print(file=parent.stdin, flush=True)
        assert parent.stdout.readline() == "forked\n" and parent.wait(60) == 0
        assert held.disconnected.wait(10)
        session = open_session()
        session.ask("after")
        assert session.path == tmp_path / "chat.jsonl"


def test_the_workers_of_a_kernel_get_an_error_and_show_nothing(server, tmp_path):
    setup = (
        f"%load_ext notebook_chat\n%chat connect lab {server.url()}\n%chat model lab/a\n"
        "import multiprocessing, notebook_chat\nheld = notebook_chat.session()"
    )
    work = """
def work(number):
    ask = (
        lambda text: notebook_chat.session().ask(text),
        held.ask,
        lambda text: get_ipython().run_cell_magic("chat", "", text),
    )[number % 3]
    try:
        ask("x" * 100_000)
    except notebook_chat.ChatError as error:
        return error

with multiprocessing.get_context("fork").Pool(4) as pool:
    errors = [str(error) for error in pool.map(work, range(12))]
"""
    with Kernel(tmp_path, {"JPY_SESSION_NAME": tmp_path / "a.ipynb"}) as kernel:
        kernel.run(setup, "setup")
        kernel.run("%%chat\nbefore", "c1")
        result = kernel.run(work, "pool")
        assert (result.status, result.data("text/html")) == ("ok", [])
        assert ["from this fork" in each for each in kernel.value("errors")] == [True] * 12
        assert kernel.run("%%chat\nafter", "c2").status == "ok"
    (log,) = tmp_path.glob(".notebook_chat/*.jsonl")
    assert (prompts_in(log), len(server.requests)) == (["before", "after"], 2)
