"""Servers that others wrote, on loopback ports of their own, serving a small real model."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from notebook_chat.client import embedded
from notebook_chat.prompt.build import rebuild

ROOT = Path(__file__).parents[2]
SMALL_MODEL = "smollm2-135m"
START_SECONDS = 60
OLLAMA_PROTOCOLS = ("ollama", "openai-chat", "openai-responses", "anthropic")


@dataclass
class RealServer:
    root: str
    model: str
    protocols: tuple
    key: str = ""

    def url(self, protocol):
        """The base URL for `connect`."""
        return f"{self.root}/v1" if protocol.startswith("openai") else self.root


def refusals(session):
    return [event.text for event in session.events if event.type == "request/error"]


def last_request(session):
    return json.loads(
        rebuild(session._conversation.log, len(session._conversation.log.contents.headers))
    )


def _quiet(doing, share):
    pass


@contextmanager
def llamacpp(model=SMALL_MODEL):
    """The embedded provider's own server, which ends with this process. It needs its `key`."""
    pytest.importorskip("xllamacpp", reason="the extra `local` is not installed")
    url, key = embedded.serve(model, _quiet)
    protocols = ("openai-chat", "openai-responses", "anthropic")
    yield RealServer(url.removesuffix("/v1"), model, protocols, key)


@contextmanager
def ollama(model=SMALL_MODEL, modelfile=""):
    """`modelfile` holds further lines, such as "PARAMETER num_ctx 2048"."""
    program = shutil.which("ollama") or shutil.which("ollama", path=ROOT / ".tools/ollama/bin")
    if not program:
        pytest.skip("ollama is neither on PATH nor in .tools/ollama/bin")
    weights = embedded.gguf_path(model, _quiet)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host = f"127.0.0.1:{probe.getsockname()[1]}"
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {
            "HOME": home,
            "OLLAMA_MODELS": f"{home}/models",
            "OLLAMA_HOST": host,
            "OLLAMA_NO_CLOUD": "1",
        }
        quietly = {"env": environment, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        recipe = Path(home, "Modelfile")
        # More threads than free cores slow it down a hundredfold.
        recipe.write_text(f'FROM "{weights}"\nPARAMETER num_thread 1\n{modelfile}\n')
        with subprocess.Popen([program, "serve"], **quietly) as process:
            try:
                _wait_until_up(process, f"http://{host}/api/version")
                subprocess.run([program, "create", model, "-f", recipe], check=True, **quietly)
                yield RealServer(f"http://{host}", model, OLLAMA_PROTOCOLS)
            finally:
                process.terminate()


def _wait_until_up(process, url):
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            httpx.get(url, trust_env=False)
            return
        except httpx.TransportError:
            time.sleep(0.1)
    pytest.fail(f"ollama did not start (exit status {process.poll()})")
