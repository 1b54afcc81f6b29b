from contextlib import ExitStack

import pytest

from notebook_chat import Session
from notebook_chat.client.protocols import PROTOCOLS
from notebook_chat.tools import functions as tools
from tests.support.environment import no_providers
from tests.support.server import ScriptedServer


@pytest.fixture(scope="session", autouse=True)
def closed_port():
    """No test, and no process that a test starts, can reach a real provider."""
    with no_providers() as port:
        yield port


@pytest.fixture(scope="session", autouse=True)
def no_user_settings(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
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
