"""A server's tools, results and errors, made fit to show and to send to any provider."""

import base64
import re
from contextlib import suppress
from typing import Any

import msgspec

from notebook_chat.conversation.messages import ToolSpec
from notebook_chat.text.plain import clean, shortened, text_digest
from notebook_chat.text.secrets import Secrets, mask, mask_known
from notebook_chat.tools.schemas import as_one_object, give_arrays_items
from notebook_chat.tools.tool import ToolOutput
from notebook_chat.values.json_schemas import inlined

_MOST_DESCRIPTION = 4000
_MOST_SCHEMA = 50_000
_MOST_IMAGES = 4
_MOST_SAID = 400


def safe_name(text: str) -> str:
    """A name that every provider takes for a tool or a parameter. Distinct ones stay distinct."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", text[:64])
    return text if text and name == text else numbered(name, text)


def numbered(name: str, original: str) -> str:
    return f"{name[:57]}_{text_digest(original)[:6]}"


def one_line(text: str, secrets: Secrets) -> str:
    """Masked, and with no control character for a terminal to obey."""
    words = mask(clean(text), secrets)[0].split()
    return "".join(filter(str.isprintable, " ".join(words)))


def problem_text(server: str, problem: str, secrets: Secrets) -> str:
    what, _, said = problem.partition("\n")
    said = one_line(said[-100_000:], secrets)
    end = f" It said: {'…' * (len(said) > _MOST_SAID)}{said[-_MOST_SAID:]}" if said else ""
    return f"The MCP server {server} {one_line(what, secrets)[:_MOST_SAID]}.{end}"


def spec_of(server: str, tool: Any, secrets: Secrets) -> tuple[ToolSpec, dict[str, str]]:
    """The definition, and the server's own name of each parameter. A bad schema raises."""
    from jsonschema import Draft202012Validator  # type: ignore[import-untyped]

    text = msgspec.json.encode(tool.input_schema).decode()
    schema = as_one_object(inlined(msgspec.json.decode(mask_known(text, secrets))))
    give_arrays_items(schema)
    if len(msgspec.json.encode(schema)) > _MOST_SCHEMA:
        raise ValueError("the schema is too large")
    names = {safe_name(name): name for name in schema["properties"]}
    schema["properties"] = {safe: schema["properties"][name] for safe, name in names.items()}
    schema["required"] = [safe for safe, name in names.items() if name in schema["required"]]
    Draft202012Validator.check_schema(schema)
    name = safe_name(f"{server}__{one_line(tool.name[:1000], secrets)}")
    description = mask(clean((tool.description or name)[: 2 * _MOST_DESCRIPTION]), secrets)[0]
    return ToolSpec(name, shortened(description, _MOST_DESCRIPTION), schema), names


def output_of(result: Any, first_line: str) -> ToolOutput:
    """The caller masks and clips it, like the result of any tool. No link is followed."""
    texts: list[str] = []
    images: list[bytes] = []
    for block in result.content:
        held = getattr(block, "resource", block)
        kind = getattr(held, "mime_type", None) or block.type
        data = getattr(held, "data", None) or getattr(held, "blob", "")
        if hasattr(held, "text"):
            texts.append(held.text)
            continue
        if data and kind.startswith("image") and len(images) < _MOST_IMAGES:
            with suppress(ValueError):
                images.append(base64.b64decode(data))
                continue
        texts.append(f"[not included: {kind} {getattr(held, 'uri', '')}".rstrip() + "]")
    if not texts and result.structured_content is not None:
        texts.append(msgspec.json.encode(result.structured_content).decode())
    text = "\n".join(texts) or ("" if images else "(no output)")
    return ToolOutput(first_line + clean(text), tuple(images), bool(result.is_error))
