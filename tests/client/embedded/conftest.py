import os
import subprocess
import sys
import threading

import psutil
import pytest

from notebook_chat.client import embedded
from notebook_chat.client.embedded import convert
from notebook_chat.client.embedded.pool import Pool
from tests.client.embedded.support import Hub, running, tiny_checkpoint


@pytest.fixture(autouse=True)
def children(monkeypatch):
    """Gives the test a pool of its own, and lists the processes that the test has started."""
    monkeypatch.setattr(embedded, "_pool", Pool())
    earlier = set(psutil.Process().children())

    def started():
        return [each for each in set(psutil.Process().children()) - earlier if running(each)]

    yield started
    for process in started():
        process.kill()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    folder = tmp_path / "my models"
    monkeypatch.setenv("NOTEBOOK_CHAT_MODELS", str(folder))
    return folder


@pytest.fixture
def hub(cache, tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.upper().startswith(("HF_", "HUGGING")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    with Hub() as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.flowing.set()
        server.shutdown()


@pytest.fixture
def tiny(tmp_path):
    """The path of a model that loads at once and writes nonsense."""
    folder = tmp_path / "checkpoint"
    folder.mkdir()
    for name, content in tiny_checkpoint().items():
        (folder / name).write_bytes(content)
    path = tmp_path / "tiny model.gguf"
    list(convert.to_gguf(folder, path, "tiny"))
    return str(path)


@pytest.fixture
def kernel():
    """Runs code in a process group of its own, as Jupyter runs a kernel."""

    def start(code, *arguments):
        preamble = "import os, sys, time\nfrom notebook_chat.client import embedded\n"
        return subprocess.Popen(
            [sys.executable, "-uc", preamble + code, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    return start
