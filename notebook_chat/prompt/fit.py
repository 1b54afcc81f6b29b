"""Fitting history to a window, and the notes that tell the user what was left out."""

from collections.abc import Sequence
from itertools import accumulate, chain

from msgspec import Struct

from notebook_chat.conversation.contents import LogContents
from notebook_chat.conversation.events import HistorySummary, MessageEvent
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.history import History
from notebook_chat.conversation.messages import ToolSpec
from notebook_chat.errors import ChatError
from notebook_chat.prompt.rebind import clipped_in, image_limit, images_left_out
from notebook_chat.prompt.summary import MISSING_TURNS, summary_section
from notebook_chat.prompt.tokens import Meter, clippable
from notebook_chat.text.wording import count, some

LONGEST_SUMMARY = 2_000
_SHORTEST_SUMMARY = 40
_SMALLEST_CLIP = 40


class Fit(Struct, frozen=True):
    """How a draft goes into a window."""

    whole: int  # the estimate with nothing left out
    estimate: int
    clip: int
    cut: int = 0  # how many of the oldest turns do not go as they are
    summary: HistorySummary | None = None  # what stands for them
    to_write: int = 0  # else, the size in tokens of the summary to write for them

    @property
    def fate(self) -> str:
        """What becomes of the turns that are cut."""
        return "summarised" if self.summary else "to be summarised" if self.to_write else "dropped"


class Draft(Struct, frozen=True):
    """What a step would send if there were room for it all."""

    route: str
    facts: ModelFacts
    room: int | None
    history: History
    current: Sequence[MessageEvent]  # the turn under way, which is never cut
    tools: Sequence[ToolSpec] = ()

    @property
    def calls_as_text(self) -> bool:
        """Whether it has tool calls, and they go as text."""
        if not self.facts.needs_calls_as_text(tools_offered=bool(self.tools)):
            return False
        # A passage with calls has their results too.
        longer = (passage for passage in self.history.passages if len(passage) > 2)
        return any(event.message.calls for event in chain(self.current, *longer))


def recent_cut(history: History, keep_recent: int) -> int:
    """How many turns come before those that hold the newest `keep_recent` messages."""
    cut = len(history.passages)
    while cut and keep_recent > 0:
        cut -= 1
        keep_recent -= sum(event.message.source != "notice" for event in history.passages[cut])
    return cut


class Fitter:
    """Fits drafts, and keeps the token counts of their messages."""

    def __init__(self) -> None:
        self._meters: dict[tuple[ModelFacts, int], Meter] = {}

    def _meter(self, facts: ModelFacts, clip: int) -> Meter:
        if (facts, clip) not in self._meters:
            self._meters[facts, clip] = Meter(facts, clip)
        return self._meters[facts, clip]

    def fit(self, contents: LogContents, draft: Draft, strategy: str, keep_recent: int) -> Fit:
        room = draft.room
        sizes = _Sizes(draft, self._meter(draft.facts, room // 4 if room else 0))
        fit = sizes.using(draft.history.compacted)
        if room is None or fit.estimate <= room:
            return fit

        # The turn under way comes first: its attachments and results shrink until it fits.
        spare = room // 4 if draft.history.passages else 0
        shrinks = any(e.message.attachments or clippable(e.message) for e in draft.current)
        while shrinks and sizes.base + spare > room and sizes.meter.clip >= 2 * _SMALLEST_CLIP:
            sizes = _Sizes(draft, self._meter(draft.facts, sizes.meter.clip // 2))
        if sizes.base > room:
            raise ChatError(
                f"This turn alone takes about {sizes.base:,} tokens, and {draft.route} has room "
                f"for {room:,}.\nShorten the prompt, or pick a model with a larger window."
            )
        if (fit := sizes.using(draft.history.compacted)).estimate <= room:
            return fit
        if strategy == "full":
            raise ChatError(
                f"The conversation takes about {fit.estimate:,} tokens, and {draft.route} has "
                f"room for {room:,}.\nPick a larger model, run %chat compact in a cell above, or "
                'set %config ChatMagics.history = "summary".'
            )
        if strategy == "summary" and (summarised := sizes.summarised(contents, room, keep_recent)):
            return summarised
        return sizes.truncated(room)


class _Sizes:
    """The sizes of a draft's parts, and the ways to cut it."""

    def __init__(self, draft: Draft, meter: Meter) -> None:
        self.draft, self.history, self.meter = draft, draft.history, meter
        self.base = (
            meter.text(self.history.system) + meter.tools(draft.tools) + meter.events(draft.current)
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

    def summarised(self, contents: LogContents, room: int, keep_recent: int) -> Fit | None:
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
        own = (h for h in reversed(contents.headers) if h.route == self.draft.route and not h.until)
        last_used = next((header.summary for header in own), 0)
        for summary in sorted(
            contents.summaries, key=lambda each: (each.seq != last_used, -each.seq)
        ):
            covers = summary.turns
            most = turns if summary.seq == last_used else cut
            if compacted <= covers <= most and self.without(covers) < room:
                fit = self.using(summary)
                if fit.cut and fit.estimate <= room:
                    return fit
        return self._fit(cut, label + size, None, size)

    def truncated(self, room: int) -> Fit:
        """Drops the oldest turns, half a window at a time so that one cut serves many turns."""
        note = self.meter.text(MISSING_TURNS)
        turns, mark = len(self.history.passages), 0
        for cut in range(1, turns):
            if self.before[cut] - self.before[mark] >= room // 2:
                mark = cut
                if self.without(cut) + note <= room:
                    return self._fit(cut, note, None)
        fitting = (cut for cut in range(mark + 1, turns) if self.without(cut) + note <= room)
        return self._fit(next(fitting, turns), note, None)


def notes_on(draft: Draft, fit: Fit, *, tools_withheld: bool = False) -> dict[str, str]:
    """Notes on what a request leaves out, by subject so that later ones replace earlier."""
    route, facts = draft.route, draft.facts
    sent = [*chain.from_iterable(draft.history.passages[fit.cut :]), *draft.current]
    images = some(dict.fromkeys(image.name for image in images_left_out(sent, facts)))
    clipped = clipped_in(draft.current, fit.clip, facts)
    return {
        "window": _window_note(draft, fit),
        "images": images and f"{route} {image_limit(facts)}. Images left out: {images}.",
        "clipped": f"Clipped to fit {route}: {some(clipped)}." if clipped else "",
        "tools": f"{route} cannot call tools, so none were offered." if tools_withheld else "",
    }


def _window_note(draft: Draft, fit: Fit) -> str:
    if not fit.cut:
        return ""
    turns = count(fit.cut, "earlier turn")
    if fit.summary is None:
        return f"{turns} {fit.fate} to fit {draft.route}."
    compacted = fit.summary is draft.history.compacted
    why = "after %chat compact" if compacted else f"to fit {draft.route}"
    return f"{turns} summarised {fit.summary.credit}, {why}."
