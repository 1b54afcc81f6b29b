"""What is known about a model. `None` means unknown: try, and learn from a refusal."""

from typing import Literal

from msgspec import Struct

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
    thinking: Literal["adaptive", "budget"] | None = None  # effort goes as a level, or as tokens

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
