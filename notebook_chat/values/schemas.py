"""Typed replies: the JSON Schema of a user's type, and a reply's text as a value of that type."""

import dataclasses
import inspect
import re
from collections.abc import Callable, Container, Iterator, Mapping
from datetime import datetime, time
from enum import Enum
from functools import partial
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import msgspec

from notebook_chat.errors import ChatError
from notebook_chat.values.json_schemas import JsonSchema, inlined, nodes, pydantic_value, schema_of

_KINDS = "a dataclass, TypedDict, pydantic model, msgspec Struct, Enum or Literal, or a list of one"
_INVALID = (msgspec.DecodeError, ValueError, AssertionError, RecursionError)
_FENCE = re.compile(r"^ *```\w*\s*?\n(.*?)^ *```", re.S | re.M)
_OPENING = re.compile(r"[\[{]")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*"?|[][{}]', re.S)

_Classes = dict[type, dict[str, Any]]  # with the hints of their fields


class _Wrapper(msgspec.Struct):
    value: msgspec.Raw


_unwrap = msgspec.json.Decoder(_Wrapper).decode


class InvalidReply(ChatError):
    """A reply holds no value of the type. The message is the cause alone, on one line."""


class Schema:
    """A type that replies are to have."""

    def __init__(self, hint: Any, names: tuple[str, ...]) -> None:
        classes = _classes(hint, {})
        schema, decode = _schema_and_decoder(hint, classes)
        _describe(schema, classes)
        self._is_root_model = getattr(hint, "__pydantic_root_model__", False)
        self._names = () if self._is_root_model else names
        self._wrapped = "properties" not in schema
        self._decode = self._decode_bare = decode
        if self._wrapped:  # servers want an object at the root
            shared = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
            schema = {"type": "object", "properties": {"value": schema}, "required": ["value"]}
            schema |= shared
            self._decode = lambda text: decode(bytes(_unwrap(text).value))
        elif not (schema.get("required") or schema.get("additionalProperties")):
            self._decode = partial(_with_known_keys, decode, schema["properties"])
        self.json: str = msgspec.json.encode(schema).decode()
        self.fields: tuple[str, ...] = self._names or ("value",)

    def parse(self, text: str) -> Any:
        """The one valid value in a reply, which may be in a fence or among prose."""
        try:
            return self._decode(text)
        except _INVALID:
            pass
        found, errors = [], []
        for candidate in _candidates(text):
            is_bare = self._wrapped and not re.match(r'\{.*"value"\s*:', candidate, re.S)
            try:
                found.append((self._decode_bare if is_bare else self._decode)(candidate))
            except _INVALID as error:
                errors.append((len(candidate), _cause(error)))
        if any(value != found[0] for value in found[1:]):
            raise InvalidReply("It holds more than one JSON value")
        if found:
            return found[0]
        is_prose = not _OPENING.search(text) and not (self._wrapped and len(text.split()) == 1)
        raise InvalidReply("It holds no JSON" if is_prose else max(errors)[1])

    def row(self, value: Any) -> tuple[Any, ...]:
        """A table's cell for each of `fields`."""
        if not self._names:
            return (_cell(value.root if self._is_root_model else value),)
        get = value.get if isinstance(value, dict) else partial(getattr, value)
        return tuple([_cell(get(name)) for name in self._names])


def schema_for(hint: Any) -> Schema:
    item = outer = _unannotated(hint)
    while get_origin(item) is list and get_args(item):
        item = _unannotated(get_args(item)[0])
    is_choice = get_origin(item) is Literal or isinstance(item, type(Enum))
    is_type = isinstance(hint, type) or get_origin(hint)
    name = inspect.formatannotation(hint) if is_type else f"a {type(hint).__name__} value"
    if not (is_choice or _field_names(item)):
        raise ChatError(f"A reply cannot have {name} as its schema.\nGive {_KINDS}.")
    try:
        return Schema(hint, _field_names(outer))
    except Exception as error:  # each library has its own
        raise ChatError(
            f"A model cannot write {name} as JSON: {_cause(error)}\nGive each field a type such "
            f"as str, int, float, bool or date, or {_KINDS}."
        ) from error


def repair_prompt(error: InvalidReply) -> str:
    """What a model is told after an invalid reply."""
    return f"That reply is not valid. {error}. Reply again with only the corrected JSON."


def _unannotated(hint: Any) -> Any:
    return get_args(hint)[0] if get_origin(hint) is Annotated else hint


def _field_names(hint: Any) -> tuple[str, ...]:
    """Empty for anything but a class of the kinds that have fields."""
    kind = get_origin(hint) or hint
    if not isinstance(kind, type):
        return ()
    if dataclasses.is_dataclass(kind):
        return tuple(field.name for field in dataclasses.fields(kind))
    if hasattr(kind, "__required_keys__"):  # typing's TypedDict, or typing_extensions'
        return tuple(kind.__annotations__)
    return tuple(getattr(kind, "__struct_fields__", None) or getattr(kind, "model_fields", ()))


def _schema_and_decoder(hint: Any, classes: _Classes) -> tuple[JsonSchema, Callable[[Any], Any]]:
    # msgspec would take pydantic's dataclasses for plain ones, and skip their validators.
    if any(hasattr(kind, "__pydantic_validator__") for kind in (hint, *classes)):
        from pydantic import TypeAdapter

        adapter = TypeAdapter(hint)
        return inlined(adapter.json_schema()), adapter.validate_json
    # Not strict, because models write "3" for 3.
    return schema_of(hint), msgspec.json.Decoder(hint, strict=False, dec_hook=_nested_model).decode


def _with_known_keys(decode: Callable[[str], Any], keys: Container[str], text: str) -> Any:
    """Where no field is required, any object would otherwise pass as the defaults."""
    for key in msgspec.json.decode(text, type=dict[str, msgspec.Raw]):
        if key not in keys:
            raise ValueError(f"Object contains unknown field `{key}`")
    return decode(text)


def _nested_model(model: Any, value: object) -> object:
    try:
        return pydantic_value(model, value)
    except ValueError as error:
        raise ValueError(_cause(error)) from None


def _describe(schema: JsonSchema, classes: _Classes) -> None:
    """Adds what msgspec overlooks, and drops what is noise or may differ between runs."""
    for node in nodes(schema):
        node.pop("default", None)
        node.pop("discriminator", None)
        if "description" in node:
            node["description"] = inspect.cleandoc(node["description"])
        if "properties" not in node and "enum" not in node:
            node.pop("title", None)
        properties = node.get("properties", {})
        for kind, hints in classes.items():
            if kind.__name__ != node.get("title"):
                continue
            if hints.keys() == properties.keys():  # msgspec sorts a TypedDict's
                node["properties"] = {name: properties[name] for name in hints}
            for name in hints.keys() & properties.keys():
                field = getattr(kind, "__dataclass_fields__", {}).get(name)
                _describe_field(properties[name], hints[name], field.metadata if field else {})


def _describe_field(schema: JsonSchema, hint: Any, metadata: Mapping[str, Any]) -> None:
    notes = [getattr(note, "description", note) for note in getattr(hint, "__metadata__", ())]
    for note in (*notes, metadata.get("description")):
        if isinstance(note, str):
            schema["description"] = note
    hint = _unannotated(hint)
    kinds = (hint, *get_args(hint))
    for kind, format in ((datetime, "date-time"), (time, "time")):  # msgspec says only "string"
        if kind in kinds and str not in kinds:
            for node in nodes(schema):
                node |= {"format": format} if node.get("type") == "string" else {}


def _classes(hint: Any, found: _Classes) -> _Classes:
    """Each class with fields within a hint, but for pydantic models and what they hold."""
    kind, inner = get_origin(hint) or hint, list(get_args(hint))
    if _field_names(kind) and kind not in found and not hasattr(kind, "model_fields"):
        found[kind] = get_type_hints(kind, include_extras=True)
        inner += found[kind].values()
    for each in inner:
        _classes(each, found)
    return found


def _candidates(text: str) -> list[str]:
    """The texts that may be the value: what is fenced, else in brackets, else a bare word."""
    pieces = [piece.strip() for piece in _FENCE.findall(text)]
    text = text.strip()
    bracketed = [span for piece in pieces for span in _bracketed(piece)] or [*_bracketed(text)]
    whole = pieces[0] if len(pieces) == 1 else text
    word = msgspec.json.encode(whole.encode(errors="replace").decode().strip("\"'`*.")).decode()
    return bracketed if bracketed and not re.fullmatch(r'"[^"]*"', whole) else [whole, word]


def _bracketed(text: str) -> Iterator[str]:
    """Only the outermost spans, so that part of a broken value is never taken for the whole."""
    end = 0
    while opening := _OPENING.search(text, end):
        depth, end = 0, len(text)
        for token in _STRING_OR_BRACKET.finditer(text, opening.start()):
            depth += (token[0] in "[{") - (token[0] in "]}")
            if not depth:
                end = token.end()
                break
        yield text[opening.start() : end]


def _cause(error: Any) -> str:
    cause = str(error) or type(error).__name__
    if hasattr(error, "error_count"):  # pydantic's own text is long, and repeats the input
        faults = ((each["msg"], ".".join(map(str, each["loc"]))) for each in error.errors()[:5])
        cause = "; ".join(f"{fault} - at `{place}`" if place else fault for fault, place in faults)
    return " ".join(cause.split())[:300].rstrip(".")


def _cell(value: Any) -> Any:
    if type(value) is list:
        return [_cell(item) for item in value]
    return value.value if isinstance(value, Enum) else value
