"""A JSON schema in the form that every server takes."""

from itertools import count
from typing import Any

Schema = dict[str, Any]

_CHOICES = ("anyOf", "oneOf", "allOf")
_MOST_NODES = 50_000  # a few references that each name the next twice would never end


def inlined(schema: Schema) -> Schema:
    """A schema without $ref, which several servers reject, unless a type holds itself.

    A reference that leads nowhere in the schema is dropped.
    """
    recursive: dict[str, str] = {}
    nodes = count()

    def expand(node: Any, within: tuple[str, ...]) -> Any:
        if next(nodes) > _MOST_NODES:
            raise ValueError("the schema is too large")
        if isinstance(node, list):
            return [expand(item, within) for item in node]
        if not isinstance(node, dict):
            return node
        if isinstance(path := node.get("$ref"), str):
            beside = {key: value for key, value in node.items() if key != "$ref"}
            if path not in within:
                return expand(_target(schema, path) | beside, (*within, path))
            name = recursive.setdefault(path, path.rpartition("/")[2].strip("#") or "root")
            return beside | {"$ref": f"#/$defs/{name}"}
        expanded = {key: expand(value, within) for key, value in node.items()}
        choices = node.get("enum")
        if isinstance(choices, list) and all(isinstance(choice, str) for choice in choices):
            expanded.setdefault("type", "string")  # some servers want a type beside every enum
        return expanded

    root: Schema = expand(_target(schema, "#"), ())
    while missing := [
        path for path, name in recursive.items() if name not in root.get("$defs", ())
    ]:
        root.setdefault("$defs", {})[recursive[missing[0]]] = expand({"$ref": missing[0]}, ())
    return root


def _target(schema: Schema, path: str) -> Schema:
    start, *steps = path.split("/")
    node: Any = schema if start == "#" else {}
    for step in steps:
        node = node.get(step.replace("~1", "/").replace("~0", "~")) if type(node) is dict else None
    apart = ("$defs", "definitions", "$schema", "$id")
    return {k: v for k, v in node.items() if k not in apart} if isinstance(node, dict) else {}


def as_one_object(schema: Schema) -> Schema:
    """Providers refuse a choice at the top, so its branches' properties are offered together."""
    properties, required = schema.get("properties") or {}, list(schema.get("required") or ())
    for key in _CHOICES:
        for branch in map(as_one_object, schema.get(key, ())):
            properties = branch["properties"] | properties
            required += branch["required"] if key == "allOf" else ()
    kept: Schema = {key: schema[key] for key in ("$defs", "additionalProperties") if key in schema}
    return {"type": "object", "properties": properties, "required": required, **kept}


def give_arrays_items(schema: Schema) -> None:
    """Describes each array by one `items` schema, without which OpenAI refuses the request.

    Gateways to Gemini refuse `prefixItems` and `uniqueItems`. The tool's own types still check
    each place of a tuple, and a set drops what is repeated.
    """
    if isinstance(schema.get("items"), list):  # a tuple, before draft 2020-12
        schema["prefixItems"] = schema.pop("items")
    inner = [
        *schema.get("properties", {}).values(),
        *schema.get("$defs", {}).values(),
        *(branch for key in _CHOICES for branch in schema.get(key, ())),
        *schema.get("prefixItems", ()),
        schema.get("items"),
        schema.get("additionalProperties"),
    ]
    for each in inner:
        if isinstance(each, dict):
            give_arrays_items(each)
    if "array" not in schema.get("type", ""):  # which may be a list of types
        return
    schema.pop("uniqueItems", None)
    items, places = schema.get("items"), schema.pop("prefixItems", [])
    kinds = [place for index, place in enumerate(places) if place not in places[:index]]
    if len(kinds) > 1:
        order = f"In order: {', '.join(map(_name, places))}."
        schema["description"] = f"{schema.get('description', '')} {order}".lstrip()
        schema["items"] = {} if {} in kinds else {"anyOf": kinds}
    else:
        schema["items"] = kinds[0] if kinds else items if isinstance(items, dict) else {}


def _name(schema: Schema) -> str:
    if "anyOf" in schema:
        return " or ".join(map(_name, schema["anyOf"]))
    return str(schema.get("title") or schema.get("enum") or schema.get("type", "any"))
