"""The JSON Schema of a type hint, pydantic models included, and how to read a value of it."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import msgspec

JsonSchema = dict[str, Any]

_MOST_NODES = 50_000  # a few references that each name the next twice would never end


def schema_of(hint: Any) -> JsonSchema:
    """A type that msgspec does not know must be a pydantic model."""
    definitions: JsonSchema = {}

    def pydantic_schema(model: Any) -> JsonSchema:
        if not hasattr(model, "model_json_schema"):
            raise TypeError(f"{model.__name__} has no form in JSON")
        prefix = f"{id(model)}."  # two models may have one name
        schema: JsonSchema = model.model_json_schema(ref_template=f"#/$defs/{prefix}{{model}}")
        definitions.update({prefix + name: each for name, each in schema.pop("$defs", {}).items()})
        return schema

    schema = msgspec.json.schema(hint, schema_hook=pydantic_schema)
    return inlined(schema | {"$defs": schema.get("$defs", {}) | definitions})


def pydantic_value(model: Any, value: object) -> object:
    """msgspec's `dec_hook` for the hints that `schema_of` takes."""
    return model.model_validate_json(msgspec.json.encode(value))


def nodes(schema: Any) -> Iterator[JsonSchema]:
    """A schema and each one within it. A caller may change one before those within it come."""
    if not isinstance(schema, dict):
        return
    yield schema
    inner = [schema.get("items"), schema.get("additionalProperties")]
    for key in ("properties", "patternProperties", "$defs"):
        inner += schema.get(key, {}).values()
    for key in ("anyOf", "oneOf", "allOf", "prefixItems"):
        inner += schema.get(key, ())
    for each in inner:
        yield from nodes(each)


def inlined(schema: JsonSchema) -> JsonSchema:
    """A schema without $ref, which several servers reject, unless a type holds itself.

    Those types are numbered, as their names may hold a module's. A reference that leads nowhere
    in the schema is dropped.
    """
    recursive: dict[str, str] = {}
    visited = count()

    def expand(node: Any, within: tuple[str, ...]) -> Any:
        if next(visited) > _MOST_NODES:
            raise ValueError("the schema is too large")
        if isinstance(node, list):
            return [expand(item, within) for item in node]
        if not isinstance(node, dict):
            return node
        if isinstance(path := node.get("$ref"), str):
            beside = {key: value for key, value in node.items() if key != "$ref"}
            if path not in within:
                return expand(_target(schema, path) | beside, (*within, path))
            name = recursive.setdefault(path, f"type{len(recursive) + 1}")
            return beside | {"$ref": f"#/$defs/{name}"}
        expanded = {key: expand(value, within) for key, value in node.items()}
        choices = node.get("enum")
        if isinstance(choices, list) and all(isinstance(choice, str) for choice in choices):
            expanded.setdefault("type", "string")  # some servers want a type beside every enum
        return expanded

    root: JsonSchema = expand(_target(schema, "#"), ())
    while missing := [
        path for path, name in recursive.items() if name not in root.get("$defs", ())
    ]:
        root.setdefault("$defs", {})[recursive[missing[0]]] = expand({"$ref": missing[0]}, ())
    return root


def _target(schema: JsonSchema, path: str) -> JsonSchema:
    start, *steps = path.split("/")
    node: Any = schema if start == "#" else {}
    for step in steps:
        node = node.get(step.replace("~1", "/").replace("~0", "~")) if type(node) is dict else None
    apart = ("$defs", "definitions", "$schema", "$id")
    return {k: v for k, v in node.items() if k not in apart} if isinstance(node, dict) else {}
