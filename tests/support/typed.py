"""Types for replies, of every kind and shape."""

import datetime
import enum
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypedDict

import msgspec
import pydantic


class Mood(enum.Enum):
    """How the writer feels."""

    GLAD = "glad"
    CROSS = "cross"


@dataclass
class Ticket:
    """A support ticket."""

    mood: Mood
    urgent: bool = field(metadata={"description": "Whether it must be done today"})
    team: Literal["billing", "shipping"] | None = None


class Review(TypedDict):
    verdict: Annotated[Literal["buy", "skip"], "What a friend should do"]
    stars: Annotated[int, msgspec.Meta(ge=1, le=5)]


class Person(pydantic.BaseModel):
    """Somebody who is named."""

    name: str = pydantic.Field(max_length=12, description="The given name")
    age: int = pydantic.Field(gt=0, lt=120)
    kind: Literal["person"] = "person"


class Order(msgspec.Struct, rename="camel"):
    placed_by: Person
    moods: Annotated[list[Mood], msgspec.Meta(min_length=2, max_length=3)]
    code: Annotated[str, msgspec.Meta(pattern="^[A-Z]{2}[0-9]$")]


@dataclass
class Tree:
    size: Literal[1, 2]
    children: "list[Tree]"


@dataclass
class Loose:
    counts: dict[str, int]
    anything: Any


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]


class Odd(pydantic.BaseModel):
    """Its keys are named like keywords, and like the fields of a request."""

    pattern: str = pydantic.Field(pattern=r"\d+")
    default: set[int]
    temperature: Annotated[Cat | Person, pydantic.Field(discriminator="kind")]
    reasoning: Literal[True, False]
    format: pydantic.AnyUrl


@dataclass
class Visit:
    place: tuple[Literal["north", "south"], bool]
    at: datetime.datetime | None


TYPES = {
    "dataclass": Ticket,
    "typeddict": Review,
    "pydantic": Person,
    "struct": Order,
    "enum": Mood,
    "literal": Literal[1, 2, "many"],
    "list": Annotated[list[Ticket], msgspec.Meta(max_length=2)],
    "recursive": Tree,
    "open": Loose,
    "odd": Odd,
    "tuple": Visit,
}
