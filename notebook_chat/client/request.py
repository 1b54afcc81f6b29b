"""What goes to a protocol and comes back: an endpoint, a neutral request and a neutral reply."""

from collections.abc import Awaitable, Callable, Sequence
from functools import lru_cache
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct, field

from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.messages import Ending, Image, Message, ToolCall, ToolSpec, Usage
from notebook_chat.conversation.params import Params
from notebook_chat.errors import ChatError


class Endpoint(Struct, frozen=True, kw_only=True):
    """Where a request goes, and with what key."""

    provider: str
    url: str
    protocol: str
    dialect: str = ""
    remote: bool = False
    model: str = ""
    key: str = ""
    key_env: str = ""
    key_header: str = ""  # when it is not the protocol's usual one
    headers: tuple[tuple[str, str], ...] = ()
    extra_body: dict[str, Any] = {}
    query: str = ""  # never shown, as it may hold a credential
    secrets: tuple[str, ...] = ()  # the credentials besides `key` that a server could echo
    key_advice: str = ""  # how to mend a refused credential that is not in a variable
    # `KeySource.authorise`, where the credential must be fetched. It may change `url` too.
    authorise: Callable[..., Awaitable["Endpoint"]] | None = None
    # From a request's URL, headers and body to the headers with a signature.
    sign: Callable[[str, dict[str, str], bytes], dict[str, str]] | None = None

    @property
    def route(self) -> str:
        return f"{self.provider}/{self.model}" if self.model else self.provider

    def __repr__(self) -> str:
        return f"<Endpoint {self.route} at {self.url}>"

    def __rich_repr__(self) -> list[tuple[str, str]]:
        # Struct's own shows every field, the key included.
        return [("route", self.route), ("url", self.url)]


@lru_cache(maxsize=64)
def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ip_address(host)
    except ValueError:
        return host.rstrip(".") == "localhost"
    # Servers print 0.0.0.0 as their address, and it means this machine.
    return address.is_loopback or address.is_unspecified


# What reading JSON of the wrong shape raises.
MALFORMED = (TypeError, ValueError, LookupError, AttributeError, OverflowError, RecursionError)

Json = dict[str, Any]

# Called at least every 50 ms during slow work, with what is going on and the share done.
# Whatever it raises cancels the work and passes through.
Tick = Callable[[str, float | None], None]


def _no_image(image: Image) -> bytes:
    raise ChatError(f"The request has no way to read the image {image.name}.")


class Request(Params, frozen=True, kw_only=True):
    """Everything that shapes a request body, and nothing that is secret.

    `messages` are already rebound to the model: attachments are part of `text` and `images`,
    no text is blank unless an assistant message has calls, no two user messages or two
    assistant messages are adjacent, each call has one result directly after it with a valid id,
    and `reasoning` and `state` are set only where they may go back to this route.
    """

    protocol: str
    dialect: str
    model: str
    facts: ModelFacts
    system: str
    messages: Sequence[Message]
    max_output: int  # 0 leaves it to the server
    tools: Sequence[ToolSpec] = ()
    extra_body: Json = field(default_factory=dict)  # in a logged request, with secrets masked
    recalled: str = ""  # the end of one user message, which the next turn will not repeat
    cache_key: str = ""
    read_image: Callable[[Image], bytes] = _no_image
    # These two shape no body, and are for learning from a refusal.
    estimate: int = 0  # in tokens, if the messages were fitted to the window
    serial: int = 0  # above the `seq` of each of its messages


class Reply(Struct, frozen=True, kw_only=True):
    """A whole reply. Calls whose arguments were cut off are not among `calls`."""

    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    state: object = None
    ending: Ending = "end"
    usage: Usage | None = None
    cost: float | None = None  # where the server itself reports it

    def priced(self, facts: ModelFacts) -> float | None:
        if self.cost is None and facts.input_price == facts.output_price == 0:
            return 0.0  # known even for a reply that was cut short, and has no counts
        return facts.cost(self.usage) if self.cost is None and self.usage else self.cost


def place_system(
    system: str, messages: list[Message], facts: ModelFacts
) -> tuple[str, list[Message]]:
    """Puts the system prompt at the head of the first message, if there is no system role."""
    if not system or facts.system_role is not False:
        return system, messages
    first, *rest = messages
    labelled = f"[system prompt]\n{system}\n[end of system prompt]\n\n{first.text}"
    return "", [first.with_text(labelled), *rest]
