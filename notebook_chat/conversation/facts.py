"""What is known about a model. `None` means unknown: try, and learn from a refusal."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from notebook_chat.conversation.messages import Usage

_Price = Annotated[float, Meta(ge=0, lt=2**53)]


class PriceTier(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The prices of a whole request whose input, cached or not, is more than `above` tokens."""

    above: Annotated[int, Meta(ge=1)]
    input_price: _Price
    output_price: _Price
    cache_read_price: _Price | None = None
    cache_write_price: _Price | None = None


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
    price_tiers: tuple[PriceTier, ...] | None = None

    # Learned from refusals
    token_ratio: float = 1.0  # real tokens for each estimated one
    state_from: int = 0  # reasoning state logged before this event is not sent back
    alternate_roles: bool = False  # a user message cannot follow a tool result
    echo_reasoning: bool = False  # every assistant message needs `reasoning_content`
    max_completion_tokens: bool = False  # the output limit goes by that name
    extras: bool = True  # takes optional fields: cache hints, usage and reasoning summaries
    constrained_output: bool = True  # takes a reply's schema in a field, and not only in words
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
        reached = (tier for tier in self.price_tiers or () if usage.input > tier.above)
        prices = max(reached, key=lambda tier: tier.above, default=None) or self
        price, read, write = prices.input_price, prices.cache_read_price, prices.cache_write_price
        if price is None or prices.output_price is None:
            return None
        return (
            (usage.input - usage.cache_read - usage.cache_write) * price
            + usage.cache_read * (price if read is None else read)
            + usage.cache_write * (price if write is None else write)
            + usage.output * prices.output_price
        ) / 1e6
