import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
import pytest

from notebook_chat.client import embedded
from notebook_chat.client.embedded import pool
from notebook_chat.errors import ChatError
from tests.client.embedded.support import WINDOW, no_tick, post, running, user, wait_until

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and process groups")

SERVE = "print(*embedded.serve(sys.argv[1], lambda *_: None))\n"


def status(url, key):
    body = {"messages": [user("hi")], "max_tokens": 1}
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    reply = httpx.post(f"{url}/chat/completions", json=body, headers=headers, trust_env=False)
    return reply.status_code


def copies(path, count):
    return [str(shutil.copy(path, Path(path).with_name(f"{n}.gguf"))) for n in range(count)]


def test_the_server_is_private(tiny, children, monkeypatch, capfd):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-secret")
    monkeypatch.setenv("LAB", "made-up-secret")
    monkeypatch.setenv("HF_TOKEN", "made-up-secret")
    url, key = embedded.serve(tiny, no_tick)

    assert [status(url, each) for each in (key, None, "wrong")] == [200, 401, 401]
    [child] = children()
    assert {each.laddr.ip for each in child.net_connections()} == {"127.0.0.1"}
    visible = str([child.cmdline(), child.environ()])
    assert key not in visible
    assert "made-up-secret" not in visible
    assert capfd.readouterr() == ("", "")


def test_a_dead_server_is_restarted_with_a_new_key(tiny, children):
    _, old_key = embedded.serve(tiny, no_tick)
    children()[0].kill()
    wait_until(lambda: embedded.serve(tiny, no_tick)[1] != old_key)
    assert status(*embedded.serve(tiny, no_tick)) == 200


@posix_only
def test_a_forked_worker_leaves_its_parents_server_running(tiny):
    before = embedded.serve(tiny, no_tick)
    if not (worker := os.fork()):
        code = 1
        try:
            code = int(status(*embedded.serve(tiny, no_tick)) != 200)
        finally:
            os._exit(code)
    assert os.waitpid(worker, 0)[1] == 0
    assert (status(*before), embedded.serve(tiny, no_tick)) == (200, before)


def test_a_rewritten_file_is_loaded_again(tiny):
    before = embedded.serve(tiny, no_tick)
    os.utime(tiny, (0, 0))
    assert embedded.serve(tiny, no_tick) != before


def test_cancelling_a_load_stops_the_child(tiny, children):
    def cancel(label, share):
        assert (label, len(children())) == ("Loading tiny model.gguf", 1)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        embedded.serve(tiny, cancel)
    assert not children()


def test_threads_share_one_server_for_each_model(tiny, children):
    with ThreadPoolExecutor(4) as threads:
        servers = list(threads.map(embedded.serve, copies(tiny, 2) * 2, [no_tick] * 4))
    assert servers[:2] == servers[2:]
    assert len(children()) == 2


@pytest.mark.parametrize(("limit", "value"), [("MOST_SERVERS", 2), ("MOST_WEIGHT_BYTES", 1)])
def test_the_least_recently_used_server_makes_room(tiny, children, monkeypatch, limit, value):
    monkeypatch.setattr(pool, limit, value)
    a, b, c = copies(tiny, 3)
    servers = {model: embedded.serve(model, no_tick) for model in (a, b, a, c)}

    wait_until(lambda: len(children()) == 2)
    for model in (a, c):
        assert embedded.serve(model, pytest.fail) == servers[model]


@posix_only
def test_the_server_survives_an_interrupt_and_ends_with_a_killed_kernel(tiny, kernel):
    wait = "try: print('idle'); input()\nexcept KeyboardInterrupt: print('interrupted'); input()"
    with kernel(SERVE + wait, tiny) as process:
        url, key = process.stdout.readline().split()
        [server] = psutil.Process(process.pid).children()
        assert process.stdout.readline() == "idle\n"
        os.killpg(process.pid, signal.SIGINT)
        assert process.stdout.readline() == "interrupted\n"
        assert status(url, key) == 200
        process.kill()
    wait_until(lambda: not running(server))


@posix_only
def test_a_forked_worker_does_not_keep_the_server_alive(tiny, kernel):
    with kernel(SERVE + "os.fork() and print('forked')\nsys.stdin.read()", tiny) as process:
        next(line for line in process.stdout if line == "forked\n")
        family = psutil.Process(process.pid).children()
        [server] = [each for each in family if each.cmdline()[-1].endswith(".server")]
        process.kill()
        wait_until(lambda: not running(server))
        assert sum(map(running, family)) == 1


def test_the_kernel_imports_nothing_heavy(tiny, kernel):
    with kernel(SERVE + "print(*sys.modules)", tiny) as process:
        modules = set(process.communicate()[0].split())
    assert "notebook_chat.client.embedded" in modules
    assert not modules & {"xllamacpp", "huggingface_hub", "numpy", "gguf"}


def test_a_path_may_be_relative_or_start_at_home(tiny, tmp_path, monkeypatch):
    (tmp_path / "xllamacpp.py").write_text("raise SystemExit('the working folder was imported')")
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    spellings = ("tiny model.gguf", "~/tiny model.gguf", tiny)
    assert len({embedded.serve(each, no_tick) for each in spellings}) == 1


def test_a_files_facts_are_corrected_by_its_server(tiny, children):
    before = embedded.facts(tiny)
    assert (before.context, before.tools, children()) == (8192, None, [])

    error = post(tiny, "/v1/chat/completions", messages=[user("x" * 1000)])["error"]
    after = embedded.facts(tiny)
    assert (after.context, error["n_ctx"], after.tools) == (WINDOW, WINDOW, False)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path, _: None, "There is no file"),
        (lambda path, _: path.mkdir(), "There is no file"),
        (lambda path, _: path.write_text("<html>"), "is not a GGUF file"),
        (lambda path, whole: path.write_bytes(whole[:-999]), "Could not load .*incomplete"),
    ],
    ids=["missing", "folder", "other format", "cut short"],
)
def test_a_bad_file_gets_a_short_error(tiny, tmp_path, children, make, message):
    path = tmp_path / "bad.gguf"
    make(path, Path(tiny).read_bytes())
    with pytest.raises(ChatError, match=message) as failure:
        embedded.serve(str(path), no_tick)
    assert len(str(failure.value).splitlines()) == 2
    assert not children()


def test_an_unknown_model_is_told_the_known_ones():
    embedded.check("not/there/yet.GGUF")
    with pytest.raises(ChatError, match=r"no embedded model 'llama'.\n.*local/smollm2-135m"):
        embedded.check("llama")


def test_a_missing_extra_says_how_to_install_it(hub, monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(ChatError, match=r'xllamacpp.\n.*pip install "\.\[local\]"'):
        embedded.serve("smollm2-135m", no_tick)
