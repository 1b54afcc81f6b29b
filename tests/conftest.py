import os
import re
import socket

import pytest

PROVIDER_VARIABLES = re.compile(
    r"(OPENAI|AZURE_OPENAI|ANTHROPIC|GOOGLE|GEMINI|DEEPSEEK|OPENROUTER|GROQ|MISTRAL|OLLAMA)_.*"
    r"|JPY_SESSION_NAME"
)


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
        for name in filter(PROVIDER_VARIABLES.fullmatch, list(os.environ)):
            patch.delenv(name)
        patch.setenv("OLLAMA_HOST", f"127.0.0.1:{closed_port}")
        for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp(name.lower())))
        yield
