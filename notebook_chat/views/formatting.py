"""Counts, money and time, added up and written for people."""

from collections.abc import Iterable

from msgspec import Struct

from notebook_chat.conversation.events import AssistantMessage, Event, RowsTally, SummaryReply

UNKNOWN = "?"
_LARGEST = 10**15  # larger numbers show as unknown: an edited log can overflow a float


def number(value: int | None) -> str:
    return UNKNOWN if value is None or abs(value) > _LARGEST else f"{value:,}"


def size(count: int) -> str:
    if not 1000 <= count < _LARGEST:
        return f"{number(count)} B"
    return f"{count / 1e3:.1f} kB" if count < 999_950 else f"{count / 1e6:,.1f} MB"


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if 0 <= seconds < 0.9995 else f"{seconds:.1f} s"


def dollars(amount: float) -> str:
    if 0 < amount < 0.0001:
        return "<$0.0001"
    return f"${amount:,.2f}" if amount >= 1 or not amount else f"${amount:.4f}"


def estimate(tokens: int, budget: int | None) -> str:
    return f"about {number(tokens)}{f' of {number(budget)}' if budget else ''} tokens"


def dotted(*parts: str) -> str:
    return " · ".join(filter(None, parts))


class Spend(Struct):
    """The tokens and cost of some replies. What a server did not report is unknown, not zero."""

    replies: int = 0
    counted: int = 0
    priced: int = 0
    input: int = 0
    cache_read: int = 0
    output: int = 0
    cost: float = 0.0

    @classmethod
    def of(cls, events: Iterable[Event]) -> "Spend":
        spend = cls()
        for event in events:
            if isinstance(event, AssistantMessage | SummaryReply):
                spend.add(event)
        return spend

    def add(self, reply: AssistantMessage | SummaryReply) -> None:
        self.replies += 1
        if usage := reply.usage:
            self.counted += 1
            self.input += usage.input
            self.cache_read += usage.cache_read
            self.output += usage.output
        if reply.cost is not None:
            self.priced += 1
            self.cost += reply.cost

    def add_rows(self, tally: RowsTally) -> "Spend":
        self.replies += tally.replies
        self.counted += tally.counted
        self.priced += tally.priced
        self.input += tally.usage.input
        self.cache_read += tally.usage.cache_read
        self.output += tally.usage.output
        self.cost += tally.cost
        return self

    def tokens(self, count: int) -> str:
        return self._qualified(number(count), self.counted)

    def price(self) -> str:
        return self._qualified(dollars(self.cost), self.priced)

    def _qualified(self, figure: str, known: int) -> str:
        """Shows a total as a lower bound, or as unknown, if not every reply counted towards it."""
        if known == self.replies:
            return figure
        return f"≥ {figure.removeprefix('<')}" if known else UNKNOWN

    def __str__(self) -> str:
        cached = f" ({number(self.cache_read)} cached)" if self.cache_read else ""
        tokens = f"{self.tokens(self.input)} in{cached}, {self.tokens(self.output)} out"
        return dotted(tokens if self.counted else "", self.price() if self.priced else "")
