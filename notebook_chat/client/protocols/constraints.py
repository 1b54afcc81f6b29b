"""A reply's schema in the form that a server can hold a model to.

A keyword that the server refuses is left out. The model still reads it in the words that ask for
the schema, and the reply is checked against the whole type.
"""

import re
from functools import lru_cache
from typing import NamedTuple

import msgspec

from notebook_chat.client.request import Json, Request
from notebook_chat.values.json_schemas import nodes

_COMMON = "type title description enum anyOf items properties required additionalProperties format"
_BOUNDS = "minimum maximum minItems maxItems"
CLAUDE = _COMMON
GEMINI = f"{_COMMON} {_BOUNDS} prefixItems"
OPENAI = f"{_COMMON} {_BOUNDS} exclusiveMinimum exclusiveMaximum multipleOf pattern"
GRAMMAR = f"{OPENAI} prefixItems minLength maxLength"  # llama.cpp, Ollama and vLLM

_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
# llama.cpp needs both anchors, and has no classes such as \d. No server looks ahead or behind.
_PLAIN_PATTERN = r"\^(?!.*(\(\?|\\\w)).*\$"
_MOST_STRICT_CHOICES = 1000


class Fitted(NamedTuple):
    schema: msgspec.Raw
    is_closed: bool  # every key is named, and every value has a type
    is_recursive: bool


def is_wanted(request: Request) -> bool:
    """Whether the request carries the server's own field for a schema.

    With tools, most servers refuse that field, or apply it to every token so that no call can be
    written. A vendor's address can be pointed at one of those, so the model's name counts too.
    """
    if not request.schema or request.facts.plain or not request.facts.constrained_output:
        return False
    if not request.tools or request.dialect == "azure":
        return True
    if request.protocol.startswith("openai"):
        return request.dialect == "openai" and bool(re.match(r"(ft:)?(gpt-|o)\d", request.model))
    return request.protocol != "ollama" and bool(
        re.search(r"claude|gemini-([3-9]|\d\d)", request.model)
    )


def for_openai(request: Request) -> Json:
    """What both of OpenAI's protocols take. Strict mode has no optional keys and no open ones."""
    keywords = GRAMMAR if request.dialect in ("", "ollama") else OPENAI
    if request.model.startswith(("anthropic/", "ft:")):  # these take no bounds
        keywords = CLAUDE
    strict = fitted(request.schema, keywords, all_required=True)
    schema = strict.schema if strict.is_closed else fitted(request.schema, keywords).schema
    return {"name": "reply", "schema": schema, "strict": strict.is_closed}


def for_claude(request: Request) -> msgspec.Raw | None:
    """Nothing for a schema that Anthropic and Bedrock cannot compile."""
    if not is_wanted(request):
        return None
    schema, is_closed, is_recursive = fitted(request.schema, CLAUDE)
    return schema if is_closed and not is_recursive else None


@lru_cache(maxsize=32)
def fitted(text: str, keywords: str, *, all_required: bool = False) -> Fitted:
    schema, is_closed, choices = msgspec.json.decode(text), True, 0
    for node in nodes(schema):
        _reduce(node, keywords.split())
        if "properties" in node and not node.get("additionalProperties"):
            node["additionalProperties"] = False
            node |= {"required": list(node["properties"])} if all_required else {}
        elif node.get("type") == "object" or "prefixItems" in node:
            is_closed = False
        choices += len(node.get("enum", ()))
        is_closed = is_closed and not node.keys().isdisjoint(("type", "anyOf", "$ref"))
    is_closed = is_closed and not (all_required and choices > _MOST_STRICT_CHOICES)
    return Fitted(msgspec.Raw(msgspec.json.encode(schema)), is_closed, "$defs" in schema)


def _reduce(node: Json, keywords: list[str]) -> None:
    if "oneOf" in node:
        node["anyOf"] = node["oneOf"]
    if "const" in node:
        node["enum"] = [node["const"]]
    if "enum" in node:
        kinds = sorted({_TYPES.get(type(choice), "array") for choice in node["enum"]})
        node.setdefault("type", kinds[0] if len(kinds) == 1 else kinds)
    unfit = {
        "enum": node.get("type") == "boolean" and len(node.get("enum", ())) > 1,
        "format": node.get("format") not in _FORMATS,
        "pattern": not re.fullmatch(_PLAIN_PATTERN, node.get("pattern", "")),
        "items": node.get("items") is False,  # after the places of a tuple
    }
    for key in node.keys() - {"$ref", "$defs"}:
        if key not in keywords or unfit.get(key) or "$ref" in node:
            del node[key]
    if node.get("type") == "array" and "prefixItems" not in node:
        node.setdefault("items", {})
