"""What is known about a model. `None` means unknown: try, and learn from a refusal."""

from typing import Literal

from msgspec import Struct, structs

from notebook_chat.conversation.messages import Usage


class ModelFacts(Struct, frozen=True, omit_defaults=True):
    """A model's limits, abilities and prices."""

    context: int | None = None
    max_output: int | None = None
    vision: bool | None = None
    tools: bool | None = None
    system_role: bool | None = None
    max_images: int | None = None
    max_image_bytes: int = 14_000_000  # in all; in base64 they fit the least of the usual limits
    image_tokens: int | None = None  # for each image, where its size makes no difference
    vocabulary: int | None = None  # the tokenizer's size, where a server tells it
    reasoning: bool | None = None  # whether it takes an effort
    efforts: tuple[str, ...] | None = None  # the levels that it takes
    # Effort goes as a level, as tokens, or only to turn thinking off.
    thinking: Literal["adaptive", "budget", "switch"] | None = None

    # US dollars for a million tokens
    input_price: float | None = None
    output_price: float | None = None
    cache_read_price: float | None = None
    cache_write_price: float | None = None

    # Learned from refusals
    token_ratio: float = 1.0  # real tokens for each estimated one
    state_from: int = 0  # reasoning state logged before this event is not sent back
    alternate_roles: bool = False  # a user message cannot follow a tool result
    echo_reasoning: bool = False  # every assistant message needs `reasoning_content`
    max_completion_tokens: bool = False  # the output limit goes by that name
    extras: bool = True  # takes optional fields: cache hints, usage and reasoning summaries
    plain: bool = False  # gets no field that the protocol and the user do not ask for
    output_cap: int = 0  # an output limit up to this is always sent
    calls_as_text: Literal["", "without_tools", "always"] = ""  # when earlier calls go as text
    refused_efforts: tuple[str, ...] = ()
    window_guessed: bool = False

    def for_effort(self, effort: str | None) -> "ModelFacts":
        """The facts that shape a request with that effort. A plain one thinks only if asked to."""
        if not self.plain:
            return self
        return structs.replace(self, extras=False, reasoning=self.reasoning if effort else False)

    def needs_calls_as_text(self, *, tools_offered: bool) -> bool:
        """Whether earlier tool calls go as text. Some servers drop the others without a word."""
        if self.tools is False or self.calls_as_text == "always":
            return True
        return not tools_offered and (self.tools is None or self.calls_as_text != "")

    def cost(self, usage: Usage) -> float | None:
        """The price of this usage in US dollars, if the prices are known."""
        if self.input_price is None or self.output_price is None:
            return None
        read = self.input_price if self.cache_read_price is None else self.cache_read_price
        write = self.input_price if self.cache_write_price is None else self.cache_write_price
        return (
            (usage.input - usage.cache_read - usage.cache_write) * self.input_price
            + usage.cache_read * read
            + usage.cache_write * write
            + usage.output * self.output_price
        ) / 1e6
