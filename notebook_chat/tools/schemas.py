"""A JSON schema in the form that every server takes."""

from notebook_chat.values.json_schemas import JsonSchema

_CHOICES = ("anyOf", "oneOf", "allOf")


def as_one_object(schema: JsonSchema) -> JsonSchema:
    """Providers refuse a choice at the top, so its branches' properties are offered together."""
    properties, required = schema.get("properties") or {}, list(schema.get("required") or ())
    for key in _CHOICES:
        for branch in map(as_one_object, schema.get(key, ())):
            properties = branch["properties"] | properties
            required += branch["required"] if key == "allOf" else ()
    kept: JsonSchema = {
        key: schema[key] for key in ("$defs", "additionalProperties") if key in schema
    }
    return {"type": "object", "properties": properties, "required": required, **kept}


def give_arrays_items(schema: JsonSchema) -> None:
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


def _name(schema: JsonSchema) -> str:
    if "anyOf" in schema:
        return " or ".join(map(_name, schema["anyOf"]))
    return str(schema.get("title") or schema.get("enum") or schema.get("type", "any"))
