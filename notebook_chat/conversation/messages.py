"""Messages as plain values, in no provider's format."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from notebook_chat.text.plain import text_digest

Role = Literal["user", "assistant", "tool"]
# The last two are only for hooks, which see an attachment or a system prompt as a message.
Source = Literal["", "prompt", "hook", "notice", "repair", "attachment", "system"]

# Why a reply ended: whole; at the output limit; refused or filtered; by a model switch;
# by Stop or an interrupt; because the stream or the kernel died.
Ending = Literal["end", "length", "refusal", "switch", "stopped", "broken"]

MAX_ATTACHED_BYTES = 100_000  # of a description or a result; also the most that goes unranked
MAX_KEPT_BYTES = 4_000_000  # of an attachment's text
LONGEST_RESULT = 4000  # characters of a tool's result that a cell's output holds


class Image(Struct, frozen=True, omit_defaults=True):
    """A picture stored beside the log under its SHA-256."""

    name: str
    hash: Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    media_type: Literal["image/png", "image/jpeg"]
    width: int
    height: int
    size: int
    missing: bool = False  # it did not come with the notebook


class Outline(Struct, frozen=True, omit_defaults=True):
    """An attachment's content, told without the content."""

    digest: str
    size: Annotated[int, Meta(ge=0, le=2**40)]
    image: bool = False
    masked: bool = False


class Attachment(Struct, frozen=True, omit_defaults=True):
    """What one mention held when the prompt was sent. `name` is the mention as typed."""

    name: str
    text: str = ""
    image: Image | None = None
    clipped: bool = False
    origin: str = ""  # the cell whose output it is
    missing: Outline | None = None  # in place of content that did not come with the notebook
    unhooked: tuple[str, str] | None = None  # its name and digest before a hook changed them
    heading: int = 0  # lines of ours that stand before its first
    paged: bool = False  # form feeds end its pages

    @property
    def identity(self) -> tuple[str, str]:
        """The name and digest of what the mention held."""
        return self.unhooked or (self.name, self.outline.digest)

    @property
    def outline(self) -> Outline:
        text, image = self.text, self.image
        return self.missing or Outline(
            text_digest(f"{image.hash if image else ''} {text}"),
            len(text.encode()) + (image.size if image else 0),
            image is not None,
            "[masked: " in text,
        )


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: str  # JSON as the model wrote it, so perhaps not valid


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]


class Usage(Struct, frozen=True, omit_defaults=True):
    """Token counts. `input` includes the cached ones, and `output` includes reasoning."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0


class Message(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    role: Role
    text: str = ""
    images: tuple[Image, ...] = ()
    masked: tuple[str, ...] = ()  # labels of the secrets that were taken out

    # user
    source: Source = ""
    attachments: tuple[Attachment, ...] = ()

    # assistant
    route: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    state: Any = None  # signatures and encrypted reasoning, opaque outside their protocol
    ending: Ending = "end"

    # tool
    call_id: str = ""
    tool: str = ""
    is_error: bool = False
    clipped: bool = False

    def __str__(self) -> str:
        return self.text

    def with_text(self, text: str) -> "Message":
        return structs.replace(self, text=text)
