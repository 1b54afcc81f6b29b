"""Python functions as tools: the `tool` decorator, and a spec from a signature and docstring."""

import inspect
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any, Optional, TypeVar, get_type_hints, overload

import msgspec
from msgspec import Struct

from notebook_chat.conversation.messages import ToolSpec
from notebook_chat.errors import ChatError
from notebook_chat.text.plain import clean
from notebook_chat.text.secrets.names import is_secret
from notebook_chat.tools.schemas import give_arrays_items
from notebook_chat.tools.tool import Tool, ToolOutput
from notebook_chat.values.json_schemas import pydantic_value, schema_of

Function = TypeVar("Function", bound=Callable[..., Any])
_registered: dict[str, Tool] = {}


@overload
def tool(function: Function, /, *, ask: bool = False) -> Function: ...
@overload
def tool(*, ask: bool = False) -> Callable[[Function], Function]: ...
def tool(function: Any = None, /, *, ask: bool = False) -> Any:
    """Offer a function to the model under `--tools`. With `ask=True`, each call needs approval."""

    def register(function: Function) -> Function:
        made = function_tool(function, ask=ask)
        _registered[made.spec.name] = made
        return function

    return register if function is None else register(function)


def registered_tools() -> list[Tool]:
    """The user's tools by name, so that requests do not depend on the order of cells."""
    return [_registered[name] for name in sorted(_registered)]


def function_tool(function: Callable[..., Any], *, ask: bool = False) -> Tool:
    if not inspect.isroutine(function):
        raise ChatError(
            f"A tool must be a function, not {type(function).__name__}.\n"
            "Write @tool or @tool(ask=True) above a def."
        )
    name = function.__name__
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", name):
        raise ChatError(
            f"Providers refuse {name!r} as the name of a tool.\n"
            "Define it with def, and name it with up to 64 ASCII letters, digits and _."
        )
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ChatError(f"The tool {name} is a generator.\nMake it return its result.")
    spec, arguments_type = _read_signature(function)

    def call(arguments: str) -> object:
        try:
            given = _read_arguments(clean(arguments).strip() or "{}", arguments_type)
        except (msgspec.DecodeError, RecursionError) as error:
            schema = msgspec.json.encode(spec.parameters).decode()
            problem = f"Bad arguments for {name}: {error}."
            return ToolOutput(f"{problem}\nSend a JSON object that fits {schema}", is_error=True)
        bound = inspect.signature(function).bind_partial()
        bound.arguments.update(msgspec.structs.asdict(given))
        return function(*bound.args, **bound.kwargs)

    return Tool(spec, call, ask, function=function)


def _read_arguments(text: str, arguments_type: type[Struct]) -> Struct:
    """Not strict, because models write "3" for 3, and "[1, 2]" for [1, 2]."""
    given = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    for field in msgspec.structs.fields(arguments_type):
        if (value := given.get(field.name)) and bytes(value).startswith((b'"[', b'"{')):
            try:
                _decode(value, type=field.type)
            except msgspec.ValidationError:
                with suppress(msgspec.DecodeError):
                    inner = msgspec.json.decode(value, type=str)
                    given[field.name] = msgspec.json.decode(inner, type=msgspec.Raw)
    arguments: Struct = _decode(msgspec.json.encode(given), type=arguments_type)
    return arguments


_decode = partial(msgspec.json.decode, strict=False, dec_hook=pydantic_value)


def _read_signature(function: Callable[..., Any]) -> tuple[ToolSpec, type[Struct]]:
    """The tool's definition, and the type that checks its arguments."""
    name = function.__name__
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:
        raise ChatError(f"{name} has no signature.\nWrap it in a function with hints.") from None
    fields = [_field(function, parameter) for parameter in parameters.values()]
    arguments_type = msgspec.defstruct(
        "ToolArguments", fields, kw_only=True, forbid_unknown_fields=True
    )
    description, explanations = _read_docstring(clean(inspect.getdoc(function) or ""), parameters)
    schema = schema_of(arguments_type)
    del schema["title"]
    for key, parameter in parameters.items():
        if key in explanations:
            schema["properties"][key].setdefault("description", explanations[key])
        default = parameter.default
        if type(default) in (int, float, bool) or (
            type(default) is str and not is_secret(key, default)
        ):
            schema["properties"][key]["default"] = default
    give_arrays_items(schema)
    return ToolSpec(name, description or name.replace("_", " "), schema), arguments_type


def _field(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    where = f"The parameter {parameter.name} of the tool {function.__name__}"
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        raise ChatError(f"{where} takes any number of values.\nName each parameter, or use a list.")
    if parameter.name.startswith("__"):
        raise ChatError(f"{where} starts with two underscores.\nGive it another name.")
    hint: Any = Any if parameter.annotation is parameter.empty else parameter.annotation
    try:
        # One hint at a time: the return type need not resolve, and errors name the parameter.
        holder = SimpleNamespace(__annotations__={"hint": hint})
        scope = getattr(inspect.unwrap(function), "__globals__", {})
        hint = get_type_hints(holder, scope, include_extras=True)["hint"]
        if parameter.default is None and hint is not Any:
            hint = Optional[hint]  # noqa: UP045
        schema_of(hint)
    except Exception as error:
        raise ChatError(
            f"{where} has a type that a model cannot write as JSON: {hint}.\n"
            "Use str, int, float, bool, list, dict, Literal, an Enum, a dataclass "
            "or a pydantic model."
        ) from error
    if parameter.default is parameter.empty:
        return parameter.name, hint
    return parameter.name, hint, msgspec.field(default_factory=lambda: parameter.default)


def _read_docstring(text: str, names: Iterable[str]) -> tuple[str, dict[str, str]]:
    """Split off what a Google, NumPy or Sphinx docstring says about each parameter."""
    explanations = {}
    for name in names:
        heading = rf"{name} : .*|:param (?:\S+ )?{name}:|{name}(?: \(.*?\))?:"
        entry = re.search(rf"\n( *)(?:{heading})(.*(?:\n\1 +\S.*)*)", text)
        if entry and entry[2].strip():
            explanations[name] = " ".join(entry[2].split())
            text = text[: entry.start()] + text[entry.end() :]
    emptied = r"(?m)^(?:Args:|Arguments:|Parameters:|Parameters\n-+)(?:\n\n|\n?\Z)"
    return re.sub(emptied, "", text).strip(), explanations
