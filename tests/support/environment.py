"""Keeping tests and benchmarks away from real providers. Uses the standard library alone."""

import os
import re
import socket
from contextlib import contextmanager

_NAMES = re.compile(
    r"(OPENAI|AZURE_OPENAI|ANTHROPIC|GOOGLE|GEMINI|DEEPSEEK|OPENROUTER|GROQ|MISTRAL|OLLAMA)_.*"
    r"|JPY_SESSION_NAME"
)


@contextmanager
def no_providers():
    """Clears their variables, and points Ollama at a loopback port that we own and that refuses.

    Gives that port.
    """
    before = {name: os.environ.pop(name) for name in list(os.environ) if _NAMES.fullmatch(name)}
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        os.environ["OLLAMA_HOST"] = f"127.0.0.1:{port}"
        try:
            yield port
        finally:
            del os.environ["OLLAMA_HOST"]
            os.environ.update(before)
