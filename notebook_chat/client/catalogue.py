"""Facts about models from each source, checked and laid over one another."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.routes import EFFORTS
from notebook_chat.errors import ChatError

TABLES = Path(__file__).with_name("data")  # one for each provider, so that only it is read
UNKNOWN = ModelFacts()
FIELDS = ModelFacts.__struct_fields__
_LEARNED_ONLY = ("token_ratio", "state_from", "refused_efforts", "window_guessed")
SETTABLE = tuple(name for name in FIELDS if name not in _LEARNED_ONLY)


def layered(top: Mapping[str, Any], base: ModelFacts = UNKNOWN) -> ModelFacts:
    """`base` with what a server or a log says on top. Values that make no sense are skipped."""
    values = {}
    for name, value in top.items():
        if value is not None and name in FIELDS:
            try:
                values[name] = _checked(name, value)
            except ValueError:
                continue
    return structs.replace(base, **values) if values else base


def overridden(base: ModelFacts, route: str, override: object) -> ModelFacts:
    what = f"The `models` setting for {route}"
    if not isinstance(override, Mapping):
        raise ChatError(f"{what} must be a dict, such as {{'context': 32768}}.")
    values = {}
    for name, value in override.items():
        if name not in SETTABLE:
            raise ChatError(f"{what} has the unknown key {name!r}.\nUse: {', '.join(SETTABLE)}.")
        try:
            values[name] = _checked(name, value)
        except ValueError as error:
            raise ChatError(f"{what} has a bad {name!r}: {error}.") from None
    return _with(base, values)


def _with(base: ModelFacts, values: dict[str, Any]) -> ModelFacts:
    """A source's own price does not keep the tiers of the source below it."""
    has_price = values.keys() & {"input_price", "output_price"}
    return structs.replace(base, **({"price_tiers": None} if has_price else {}) | values)


@lru_cache(maxsize=256)
def merged(top: ModelFacts, base: ModelFacts) -> ModelFacts:
    known = {name: value for name, value in structs.asdict(top).items() if value is not None}
    return _with(base, known)


@lru_cache(maxsize=256)
def bundled(dialect: str, model: str) -> ModelFacts:
    if dialect in ("", "ollama"):
        return UNKNOWN
    # An Azure deployment is usually named after its OpenAI model.
    rows = _rows("openai" if dialect == "azure" else dialect)
    if dialect == "bedrock":
        model = model.rpartition("/")[2]  # from an ARN
    # Without a date or a version.
    plain = re.sub(r"-(\d{8}|\d{4}-\d\d-\d\d|latest)$|@\w+$", "", model)
    row = rows.get(model) or rows.get(plain)
    if not row and dialect == "bedrock":
        row = rows.get(model.partition(".")[2])  # without a profile's geography
    return msgspec.json.decode(row, type=ModelFacts) if row else UNKNOWN


def bundled_names(dialect: str) -> list[str]:
    return list(_rows(dialect))


@cache
def _rows(dialect: str) -> dict[str, msgspec.Raw]:
    path = TABLES / f"{dialect}.json"
    table = path.read_bytes() if path.exists() else b"{}"
    return msgspec.json.decode(table, type=dict[str, msgspec.Raw])


def _checked(name: str, value: Any) -> Any:
    try:
        value = getattr(msgspec.convert({name: value}, ModelFacts), name)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).partition(" - at ")[0]) from None
    least = {"context": 1, "max_output": 1, "token_ratio": 0.01}.get(name, 0)
    if isinstance(value, int | float) and not least <= value < 2**53:
        raise ValueError(f"Expected a number of at least {least}")
    if name == "efforts" and value is not None and not (value and set(value) <= set(EFFORTS)):
        raise ValueError(f"Expected some of {', '.join(EFFORTS)}")
    return value
