"""Values in a form that is the same on every machine, and digests of that."""

import hashlib
import json
from typing import Any

import msgspec


def plain(value: object) -> Any:
    """As JSON has it. Whether msgspec leaves out an empty tuple differs between installations."""
    return _without_empty_lists(msgspec.to_builtins(value))


def stable_digest(*parts: object) -> str:
    text = json.dumps(plain(parts), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def _without_empty_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: _without_empty_lists(each) for key, each in value.items() if each not in ((), [])
        }
    if isinstance(value, list | tuple):
        return [_without_empty_lists(each) for each in value]
    return value
