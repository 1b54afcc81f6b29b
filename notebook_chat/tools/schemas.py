"""A JSON schema in the form that every server takes."""

from typing import Any

Schema = dict[str, Any]


def give_arrays_items(schema: Schema) -> None:
    """Describes each array by one `items` schema, without which OpenAI refuses the request.

    Gateways to Gemini refuse `prefixItems` and `uniqueItems`. The tool's own types still check
    each place of a tuple, and a set drops what is repeated.
    """
    inner = [
        *schema.get("properties", {}).values(),
        *schema.get("$defs", {}).values(),
        *schema.get("anyOf", ()),
        *schema.get("prefixItems", ()),
        schema.get("items"),
        schema.get("additionalProperties"),
    ]
    for each in inner:
        if isinstance(each, dict):
            give_arrays_items(each)
    if schema.get("type") != "array":
        return
    schema.pop("uniqueItems", None)
    places = schema.pop("prefixItems", [])
    kinds = [place for index, place in enumerate(places) if place not in places[:index]]
    if len(kinds) > 1:
        order = f"In order: {', '.join(map(_name, places))}."
        schema["description"] = f"{schema.get('description', '')} {order}".lstrip()
        schema["items"] = {} if {} in kinds else {"anyOf": kinds}
    else:
        schema["items"] = kinds[0] if kinds else schema.get("items") or {}


def _name(schema: Schema) -> str:
    if "anyOf" in schema:
        return " or ".join(map(_name, schema["anyOf"]))
    return str(schema.get("title") or schema.get("enum") or schema.get("type", "any"))
