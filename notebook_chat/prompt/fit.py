"""Fitting history to a window: what goes whole, and what is summarised or dropped."""

from collections.abc import Sequence
from itertools import accumulate

from msgspec import Struct

from notebook_chat.conversation.events import HistorySummary, MessageEvent
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.history import History
from notebook_chat.conversation.messages import ToolSpec
from notebook_chat.conversation.record import Record
from notebook_chat.errors import ChatError
from notebook_chat.prompt.summary import MISSING_TURNS, summary_section
from notebook_chat.prompt.tokens import Meter, clippable

LONGEST_SUMMARY = 2_000
_SHORTEST_SUMMARY = 40
_SMALLEST_CLIP = 40


class Fit(Struct, frozen=True):
    whole: int  # the estimate with nothing left out
    estimate: int
    clip: int
    cut: int = 0  # how many of the oldest turns do not go as they are
    summary: HistorySummary | None = None  # what stands for them
    to_write: int = 0  # else, the size in tokens of the summary to write for them

    @property
    def fate(self) -> str:
        """Of the turns that are cut."""
        return "summarised" if self.summary else "to be summarised" if self.to_write else "dropped"


class Demand(Struct, frozen=True):
    """What a step would send if there were room for it all."""

    route: str
    facts: ModelFacts
    room: int | None
    history: History
    current: Sequence[MessageEvent]  # the turn under way, which is never cut
    tools: Sequence[ToolSpec] = ()


def recent_cut(history: History, keep_recent: int) -> int:
    """How many turns come before those that hold the newest `keep_recent` messages."""
    cut = len(history.passages)
    while cut and keep_recent > 0:
        cut -= 1
        keep_recent -= sum(event.message.source != "notice" for event in history.passages[cut])
    return cut


class Fitter:
    def __init__(self) -> None:
        self._meters: dict[tuple[ModelFacts, int], Meter] = {}

    def _meter(self, facts: ModelFacts, clip: int) -> Meter:
        if (facts, clip) not in self._meters:
            self._meters[facts, clip] = Meter(facts, clip)
        return self._meters[facts, clip]

    def fit(self, record: Record, demand: Demand, strategy: str, keep_recent: int) -> Fit:
        room = demand.room
        sizes = _Sizes(demand, self._meter(demand.facts, room // 4 if room else 0))
        fit = sizes.using(demand.history.compacted)
        if room is None or fit.estimate <= room:
            return fit

        # The turn under way comes first: its attachments and results shrink until it fits.
        spare = room // 4 if demand.history.passages else 0
        shrinks = any(e.message.attachments or clippable(e.message) for e in demand.current)
        while shrinks and sizes.base + spare > room and sizes.meter.clip >= 2 * _SMALLEST_CLIP:
            sizes = _Sizes(demand, self._meter(demand.facts, sizes.meter.clip // 2))
        if sizes.base > room:
            raise ChatError(
                f"This turn alone takes about {sizes.base:,} tokens, and {demand.route} has room "
                f"for {room:,}.\nShorten the prompt, or pick a model with a larger window."
            )
        if (fit := sizes.using(demand.history.compacted)).estimate <= room:
            return fit
        if strategy == "full":
            raise ChatError(
                f"The conversation takes about {fit.estimate:,} tokens, and {demand.route} has "
                f"room for {room:,}.\nPick a larger model, run %chat compact in a cell above, or "
                'set %config ChatMagics.history = "summary".'
            )
        if strategy == "summary" and (summarised := sizes.summarised(record, room, keep_recent)):
            return summarised
        return sizes.truncated(room)


class _Sizes:
    def __init__(self, demand: Demand, meter: Meter) -> None:
        self.demand, self.history, self.meter = demand, demand.history, meter
        self.base = (
            meter.text(self.history.system)
            + meter.tools(demand.tools)
            + meter.events(demand.current)
        )
        self.before = list(accumulate(map(meter.events, self.history.passages), initial=0))

    def without(self, cut: int) -> int:
        return self.base + self.before[-1] - self.before[cut]

    def _fit(self, cut: int, extra: int, summary: HistorySummary | None, to_write: int = 0) -> Fit:
        estimate = self.without(cut) + extra
        return Fit(self.without(0), estimate, self.meter.clip, cut, summary, to_write)

    def _section(self, text: str, cut: int) -> int:
        return self.meter.text(summary_section(text, self.history.versions[:cut])) + 2

    def using(self, summary: HistorySummary | None) -> Fit:
        if summary is None:
            return self._fit(0, 0, None)
        cut = self.history.covered_by(summary)
        return self._fit(cut, self._section(summary.text, cut), summary)

    def summarised(self, record: Record, room: int, keep_recent: int) -> Fit | None:
        turns = len(self.history.passages)
        label = self._section("", turns)
        size = min(LONGEST_SUMMARY, room // 4, room - self.base - label)
        if size < _SHORTEST_SUMMARY:
            return None
        compacted = self.using(self.history.compacted).cut
        cut = max(1, compacted, recent_cut(self.history, keep_recent))
        while self.without(cut) + label + size > room:
            cut += 1

        # The route's own last summary comes first, so that its prompt cache stays warm.
        own = (h for h in reversed(record.headers) if h.route == self.demand.route and not h.until)
        last_used = next((header.summary for header in own), 0)
        for summary in sorted(
            record.summaries, key=lambda each: (each.seq != last_used, -each.seq)
        ):
            covers = summary.turns
            most = turns if summary.seq == last_used else cut
            if compacted <= covers <= most and self.without(covers) < room:
                fit = self.using(summary)
                if fit.cut and fit.estimate <= room:
                    return fit
        return self._fit(cut, label + size, None, size)

    def truncated(self, room: int) -> Fit:
        """Cuts fall at marks half a window apart, so that one cut serves for many turns."""
        note = self.meter.text(MISSING_TURNS)
        turns, mark = len(self.history.passages), 0
        for cut in range(1, turns):
            if self.before[cut] - self.before[mark] >= room // 2:
                mark = cut
                if self.without(cut) + note <= room:
                    return self._fit(cut, note, None)
        fitting = (cut for cut in range(mark + 1, turns) if self.without(cut) + note <= room)
        return self._fit(next(fitting, turns), note, None)
