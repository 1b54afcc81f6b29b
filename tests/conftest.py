import socket
from contextlib import ExitStack

import pytest

from notebook_chat import Session
from notebook_chat.agent import tools
from notebook_chat.providers.protocols import PROTOCOLS
from tests.support.environment import provider_variables
from tests.support.server import ScriptedServer


@pytest.fixture(scope="session")
def closed_port():
    """A loopback port that this run owns and that refuses connections."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture(scope="session", autouse=True)
def no_real_providers(closed_port, tmp_path_factory):
    """No test, and no process that a test starts, can reach a provider or the user's settings."""
    with pytest.MonkeyPatch.context() as patch:
        for name in provider_variables():
            patch.delenv(name)
        patch.setenv("OLLAMA_HOST", f"127.0.0.1:{closed_port}")
        for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp(name.lower())))
        yield


@pytest.fixture
def server():
    with ScriptedServer() as running:
        yield running


@pytest.fixture
def open_session(server, tmp_path):
    """Opens the test's log, with the providers `lab` and `other`, and one for each protocol."""
    providers = {name: {"url": server.url()} for name in ("lab", "other")}
    providers |= {name: {"url": server.url(name), "protocol": name} for name in PROTOCOLS}
    with ExitStack() as stack:

        def opener(name="chat.jsonl", **settings):
            settings = {"providers": providers, **settings}
            return stack.enter_context(Session(tmp_path / name, **settings))

        yield opener


@pytest.fixture
def session(open_session):
    return open_session(model="lab/a")


@pytest.fixture
def add_tool(monkeypatch):
    """`notebook_chat.tool`, for this test alone."""
    monkeypatch.setattr(tools, "_registered", {})
    return tools.tool
