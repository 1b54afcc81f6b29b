"""The seam between the prompt and the wire: a neutral request in, a neutral reply out."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.messages import Ending, Image, Message, ToolCall, ToolSpec, Usage

# Called at least every 50 ms during slow work, with what is going on and the share done.
# Whatever it raises cancels the work and passes through.
Tick = Callable[[str, float | None], None]


class Request(Struct, frozen=True, kw_only=True):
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
    tools: Sequence[ToolSpec]
    max_output: int
    effort: str | None
    temperature: float | None
    cache_key: str
    read_image: Callable[[Image], bytes]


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
