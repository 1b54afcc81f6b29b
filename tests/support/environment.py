"""Keeping tests and benchmarks away from real providers. Uses the standard library alone."""

import os
import re
import socket
from contextlib import contextmanager

_NAMES = re.compile(
    r"(OPENAI|AZURE_OPENAI|ANTHROPIC|GOOGLE|GEMINI|DEEPSEEK|OPENROUTER|GROQ|MISTRAL|OLLAMA)_.*"
    r"|(AWS|BOTO|CLOUDSDK|CLOUD_ML|GCE|GCLOUD)_.*|NO_GCE_CHECK|JPY_SESSION_NAME"
)


@contextmanager
def no_providers():
    """Clears their variables, and points Ollama at a loopback port that we own and that refuses.

    The clouds' libraries find no files of the user's and no metadata server. Gives that port.
    """
    before = {name: os.environ.pop(name) for name in list(os.environ) if _NAMES.fullmatch(name)}
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        addresses = "OLLAMA_HOST", "GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"
        files = "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "CLOUDSDK_CONFIG"
        ours = dict.fromkeys(addresses, f"127.0.0.1:{port}") | dict.fromkeys(files, os.devnull)
        ours |= {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
        os.environ.update(ours)
        try:
            yield port
        finally:
            for name in ours:
                del os.environ[name]
            os.environ.update(before)
