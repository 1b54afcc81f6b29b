"""The provider `local`: llama.cpp in a child process, reached like any `openai-chat` server.

Downloads, conversion and inference all happen in children, so the kernel imports nothing heavy.
"""

import os
from pathlib import Path

from msgspec.structs import replace

from notebook_chat.client.embedded import files
from notebook_chat.client.embedded.models import DEFAULT_MODEL, MODELS, profile_of
from notebook_chat.client.embedded.pool import Pool
from notebook_chat.client.request import Tick
from notebook_chat.conversation.facts import ModelFacts

__all__ = ["DEFAULT_MODEL", "check", "facts", "gguf_path", "known_models", "serve"]

_pool = Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.leave_to_parent)


def known_models() -> dict[str, ModelFacts]:
    return {name: model.profile.facts for name, model in MODELS.items()}


def check(model: str) -> None:
    """Refuse an id that is neither a known model nor the name of a GGUF file."""
    profile_of(model)


def facts(model: str) -> ModelFacts:
    """What is known without starting anything. A file's own server corrects it once it runs."""
    planned = profile_of(model).facts
    if model not in MODELS and (server := _pool.find(files.location(model))):
        return replace(planned, context=server.context, tools=server.tools)
    return planned


def gguf_path(model: str, tick: Tick) -> Path:
    """The model's file, downloaded and converted if this is its first use."""
    check(model)
    return files.obtain(model, tick)


def serve(model: str, tick: Tick) -> tuple[str, str]:
    """The base URL and the key of the model's server, which starts unless it is running."""
    server = _pool.serve(model, gguf_path(model, tick), tick)
    return server.url, server.key
