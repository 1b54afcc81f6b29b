"""Each vendor's rules for the schema of a reply."""

import re

from tests.support.server.values import only, require

SHAPE = "type title description enum anyOf items properties required additionalProperties"
SHAPE += " $ref $defs format"
BOUNDS = "minimum maximum minItems maxItems"
FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")


def _within(schema):
    yield schema
    inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    inner += [*schema.get("anyOf", []), *schema.get("prefixItems", [])]
    for each in [*inner, schema.get("items"), schema.get("additionalProperties")]:
        if isinstance(each, dict):
            yield from _within(each)


def _closed(node, head):
    require({"type", "anyOf", "$ref"} & set(node), f"{head} schema must have a 'type' key.")
    require(node.get("format", "date") in FORMATS, f"{head} not a valid format.")
    require(
        node.get("type") != "object" or node.get("additionalProperties") is False,
        f"{head} 'additionalProperties' is required to be supplied and to be false.",
    )


def openai(format):
    head, schema = "Invalid schema for response_format:", format["schema"]
    require(re.fullmatch(r"[\w-]{1,64}", format["name"]), "Invalid 'name'.")
    require(schema.get("type") == "object", f"{head} schema must be of type object.")
    for node in _within(schema):
        has_items = isinstance(node.get("items"), dict)
        require(node.get("type") != "array" or has_items, f"{head} array schema missing items.")
        if format.get("strict"):
            more = "exclusiveMinimum exclusiveMaximum multipleOf pattern"
            only(node, f"{SHAPE} {BOUNDS} {more}", f"{head} '{{}}' is not permitted.")
            _closed(node, head)
            require("$ref" not in node or len(node) == 1, f"{head} $ref cannot have keywords.")
            require(
                set(node.get("required", [])) == set(node.get("properties", [])),
                f"{head} 'required' must include every key in properties.",
            )
    choices = sum(len(node.get("enum", [])) for node in _within(schema))
    require(choices <= 1000 or not format.get("strict"), f"{head} too many enum values.")


def anthropic(schema):
    head = "output_config.format.schema:"
    for node in _within(schema):
        only(node, SHAPE, f"{head} property '{{}}' is not supported")
        _closed(node, head)
        require("$ref" not in node, f"{head} Circular reference detected")


def gemini(schema):
    for node in _within(schema):
        only(node, f"{SHAPE} {BOUNDS} prefixItems", "response_json_schema: unknown keyword {}")
        require("$ref" not in node, "response_json_schema: ref loops are not supported")


def grammar(schema):
    """llama.cpp's, which Ollama uses too."""
    for node in _within(schema):
        pattern = node.get("pattern", "^$")
        require(pattern[0] + pattern[-1] == "^$", "JSON schema conversion failed: no anchors")
        require(node.get("items") is not False, "JSON schema conversion failed: false")


def no_tools(body):
    require("tools" not in body, "The model could not write a call, and nothing would say so.")
