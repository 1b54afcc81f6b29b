"""Fitting history to a window, and the notes that tell the user what was left out."""

from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate, chain
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from notebook_chat.client.protocols import instruction
from notebook_chat.conversation.contents import LogContents
from notebook_chat.conversation.events import HistorySummary, MessageEvent, Recalled
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.history import History
from notebook_chat.conversation.images import images_in
from notebook_chat.conversation.messages import ToolSpec
from notebook_chat.errors import ChatError
from notebook_chat.prompt.build import Selected, prompt_of
from notebook_chat.prompt.rebind import Clipping, clipped_in, image_limit, images_left_out
from notebook_chat.prompt.summary import MISSING_TURNS, pinned_section, summary_section
from notebook_chat.prompt.tokens import Meter, clippable
from notebook_chat.text.wording import count, some

if TYPE_CHECKING:
    from notebook_chat.prompt.recall import Recaller

RECALLED = "Recalled"  # the first word of that note
LONGEST_SUMMARY = 2_000
_BRIEF_SUMMARY = 400
_SHORTEST_SUMMARY = 40
_SMALLEST_CLIP = 40
_PIN_LABEL = 12  # tokens that name a pinned turn, besides its route


class Fit(Struct, frozen=True):
    """How a draft goes into a window."""

    whole: int  # the estimate with nothing left out
    estimate: int
    clip: int
    cut: int = 0  # how many of the oldest turns do not go as they are
    summary: HistorySummary | None = None  # what stands for them
    to_write: int = 0  # else, the size in tokens of the summary to write for them
    pinned: tuple[int, ...] = ()  # the pinned versions that there is room for
    recalled: tuple[Recalled, ...] = ()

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
    pin: bool = False  # whether the turn under way is pinned
    schema: str | None = None

    @property
    def pins(self) -> list[int]:
        """The pinned versions, in the order that they get room."""
        pinned = self.history.pinned
        earlier = [each.id for each in self.history.versions if each.id in pinned] if pinned else []
        return earlier + [self.current[0].version] * self.pin

    def events(self) -> list[MessageEvent]:
        return [*chain.from_iterable(self.history.passages), *self.current]

    def selected(self, fit: Fit) -> Selected:
        skip, clipping = self.history.messages_in(fit.cut), Clipping(fit.clip, fit.pinned)
        return Selected(self.events(), skip, clipping, fit.summary, fit.recalled)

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
    """Fits drafts, and keeps the token counts and the index of their messages."""

    def __init__(self) -> None:
        self._meters: dict[tuple[ModelFacts, int | None], Meter] = {}
        self._recaller: Recaller | None = None

    def _meter(self, facts: ModelFacts, clip: int | None) -> Meter:
        if (facts, clip) not in self._meters:
            self._meters[facts, clip] = Meter(facts, clip)
        return self._meters[facts, clip]

    def _sizes(self, draft: Draft, clip: int, pins: Sequence[int]) -> "_Sizes":
        return _Sizes(draft, self._meter(draft.facts, clip), self._meter(draft.facts, None), pins)

    def fit(
        self, contents: LogContents, draft: Draft, strategy: str, keep_recent: int, recall: int = 0
    ) -> Fit:
        """Where to cut, and what stands for the rest. `recall` is the most room to leave."""
        room = draft.room
        sizes = self._sizes(draft, room // 4 if room else 0, draft.pins)
        fit = sizes.using(draft.history.compacted)
        if room is None or fit.estimate <= room:
            return fit

        sizes = self._with_pins(self._with_current(sizes, room), room)
        if (fit := sizes.using(draft.history.compacted)).estimate <= room:
            return fit
        if strategy == "full":
            raise ChatError(
                f"The conversation takes about {fit.estimate:,} tokens, and {draft.route} has "
                f"room for {room:,}.\nPick a larger model, run %chat compact in a cell above, or "
                'set %config ChatMagics.history = "summary".'
            )
        summarised = strategy == "summary" and sizes.summarised(contents, room, keep_recent, recall)
        return summarised or sizes.truncated(room)

    def _with_current(self, sizes: "_Sizes", room: int) -> "_Sizes":
        """The turn under way comes first: its attachments and results shrink until it fits."""
        draft = sizes.draft
        sizes = self._sizes(draft, sizes.meter.clip, ()) if sizes.pins else sizes
        spare = room // 4 if draft.history.passages else 0
        shrinks = any(e.message.attachments or clippable(e.message) for e in draft.current)
        while shrinks and sizes.base + spare > room and sizes.meter.clip >= 2 * _SMALLEST_CLIP:
            sizes = self._sizes(draft, sizes.meter.clip // 2, ())
        if sizes.base <= room:
            return sizes
        is_system = 2 * sizes.meter.text(draft.history.system) > sizes.base
        what, part = (
            ("With the system prompt, this turn", "system ")
            if is_system
            else ("This turn alone", "")
        )
        fix = f"Shorten the {part}prompt"
        if sum(len(images_in(event.message)) for event in draft.current) > 1 and not is_system:
            fix = "Attach fewer images or scanned pages"
        raise ChatError(
            f"{what} takes about {sizes.base:,} tokens, and {draft.route} has room "
            f"for {room:,}.\n{fix}, or pick a model with a larger window."
        )

    def _with_pins(self, sizes: "_Sizes", room: int) -> "_Sizes":
        """Adds the pins that there is room for. The others are treated like any turn."""
        draft, meter, whole = sizes.draft, sizes.meter, self._meter(sizes.draft.facts, None)
        if not (pins := draft.pins):
            return sizes
        passages = {passage[0].version: passage for passage in sizes.history.passages}
        left, kept = room - sizes.base - meter.text(MISSING_TURNS + pinned_section([])), []
        for pin in pins:
            if passage := passages.get(pin):
                cost = whole.events(passage) + meter.text(passage[-1].message.route) + _PIN_LABEL
            else:
                cost = whole.events(draft.current) - meter.events(draft.current)
            if cost <= left:
                left -= cost
                kept.append(pin)
        return self._sizes(draft, meter.clip, kept)

    def with_summary(self, draft: Draft, fit: Fit, summary: HistorySummary) -> Fit:
        return self._sizes(draft, fit.clip, fit.pinned).using(summary)

    def with_recall(self, contents: LogContents, draft: Draft, fit: Fit, most: int) -> Fit:
        """Fills the room that is left with passages, if the window leaves any out."""
        room = min(most, draft.room - fit.estimate) if draft.room else most
        if draft.room and draft.tools:
            # Room is kept for results, so that the passages stay the same through a tool loop.
            steps = (event for event in draft.current if event.message.role != "user")
            grown = self._meter(draft.facts, fit.clip).events(steps)
            room = min(room, draft.room - fit.estimate + grown - draft.room // 4)
        is_cut = draft.room is not None and fit.whole > draft.room
        if room <= 0 or not (is_cut or self._meter(draft.facts, fit.clip).has_clipped):
            return fit
        from notebook_chat.prompt.recall import LeftOut, Recaller, recalled_text

        selected = draft.selected(fit)
        left_out = LeftOut.of(
            selected.events[: -len(draft.current)],
            selected.skip,
            is_cut,
            selected.clipping,
            draft.facts,
        )
        if not (left_out.cut or left_out.clipped):
            return fit
        self._recaller = self._recaller or Recaller()
        prompt = prompt_of(draft.current[0].version, draft.current)
        recalled = self._recaller.choose(contents, left_out, prompt, room, draft.facts)
        text = recalled_text(contents, selected.events, recalled, prompt) if recalled else ""
        size = self._meter(draft.facts, fit.clip).text(text)
        return replace(fit, recalled=tuple(recalled), estimate=fit.estimate + size)


class _Sizes:
    """The sizes of a draft's parts, and the ways to cut it."""

    def __init__(self, draft: Draft, meter: Meter, whole: Meter, pins: Collection[int]) -> None:
        self.draft, self.history, self.meter, self.pins = draft, draft.history, meter, tuple(pins)
        pins = frozenset(pins)
        current = (whole if draft.current[0].version in pins else meter).events(draft.current)
        self.base = meter.text(self.history.system) + meter.tools(draft.tools) + current
        self.base += meter.text(instruction(draft.schema)) if draft.schema else 0
        sizes = list(map(meter.events, self.history.passages))
        pinned = [
            n for n, each in enumerate(self.history.versions if pins else ()) if each.id in pins
        ]
        for index in pinned:
            self.base += whole.events(self.history.passages[index])
            sizes[index] = 0
        if pinned:
            self.base += meter.text(pinned_section(self.history.versions[n] for n in pinned))
        self.before = list(accumulate(sizes, initial=0))

    def without(self, cut: int) -> int:
        return self.base + self.before[-1] - self.before[cut]

    def _fit(self, cut: int, extra: int, summary: HistorySummary | None, to_write: int = 0) -> Fit:
        estimate = self.without(cut) + extra
        return Fit(self.without(0), estimate, self.meter.clip, cut, summary, to_write, self.pins)

    def _section(self, text: str, cut: int) -> int:
        return self.meter.text(summary_section(text, self.history.versions[:cut])) + 2

    def using(self, summary: HistorySummary | None) -> Fit:
        if summary is None:
            return self._fit(0, 0, None)
        cut = self.history.covered_by(summary)
        return self._fit(cut, self._section(summary.text, cut), summary)

    def summarised(
        self, contents: LogContents, room: int, keep_recent: int, recall: int
    ) -> Fit | None:
        turns = len(self.history.passages)
        label = self._section("", turns)
        # Recall brings back the details, so with it a summary takes less of a window.
        share = max(room // 8, _BRIEF_SUMMARY) if recall else room
        size = min(LONGEST_SUMMARY, room // 4, share, room - self.base - label)
        if size < _SHORTEST_SUMMARY:
            return None
        compacted = self.using(self.history.compacted).cut
        cut = max(1, compacted, recent_cut(self.history, keep_recent))
        while self.without(cut) + label + size > room:
            cut += 1

        # The route's own last summary comes first, so that its prompt cache stays warm.
        own = (h for h in reversed(contents.headers) if h.route == self.draft.route and not h.until)
        last_used = next((header.summary for header in own), 0)
        # The turns since a summary may take half of the room that a new one would leave for recall.
        spare = min(recall, (room - self.without(cut) - label - size) // 2)
        for summary in sorted(
            contents.summaries, key=lambda each: (each.seq != last_used, -each.seq)
        ):
            covers = summary.turns
            most = turns if summary.seq == last_used else cut
            if compacted <= covers <= most and self.without(covers) < room:
                fit = self.using(summary)
                if fit.cut and fit.estimate <= (room if covers >= cut else room - spare):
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


def notes_on(
    contents: LogContents, draft: Draft, fit: Fit, *, tools_withheld: bool = False
) -> dict[str, str]:
    """Notes on what a request leaves out, by subject so that later ones replace earlier."""
    route, facts, selected = draft.route, draft.facts, draft.selected(fit)
    images = some(dict.fromkeys(image.name for image in images_left_out(selected.sent(), facts)))
    clipped = clipped_in(draft.current, selected.clipping, facts)
    unpinned = turn_list(contents, (pin for pin in draft.pins if pin not in fit.pinned))
    return {
        "window": _window_note(draft, fit),
        **selection_notes(contents, selected),
        "unpinned": unpinned and f"{route} has no room to send pinned {unpinned} word for word.",
        "images": images and f"{route} {image_limit(facts)}. Images left out: {images}.",
        "clipped": f"Clipped to fit {route}: {some(clipped)}." if clipped else "",
        "tools": f"{route} cannot call tools, so none were offered." if tools_withheld else "",
    }


def selection_notes(contents: LogContents, selected: Selected) -> dict[str, str]:
    """Notes on what a request holds from among the turns that it cuts."""
    pinned = turn_list(contents, (event.version for event in selected.pinned()))
    sources = turn_list(contents, (selected.events[each[0]].version for each in selected.recalled))
    return {
        "pinned": pinned and f"Pinned, and sent word for word: {pinned}.",
        "recalled": sources
        and f"{RECALLED} {count(len(selected.recalled), 'passage')} from {sources}.",
    }


def turn_list(contents: LogContents, versions: Iterable[int]) -> str:
    """The turns of these versions in words. Empty if there are none."""
    numbers = [str(contents.versions[each].start.turn) for each in dict.fromkeys(versions)]
    if len(numbers) > 8:
        return f"{count(len(numbers), 'turn')}, from turn {numbers[0]} to turn {numbers[-1]}"
    return f"turn{'s' * (len(numbers) > 1)} {', '.join(numbers)}" if numbers else ""


def _window_note(draft: Draft, fit: Fit) -> str:
    if not fit.cut:
        return ""
    turns = count(fit.cut, "earlier turn")
    if fit.summary is None:
        return f"{turns} {fit.fate} to fit {draft.route}."
    compacted = fit.summary is draft.history.compacted
    why = "after %chat compact" if compacted else f"to fit {draft.route}"
    return f"{turns} summarised {fit.summary.credit}, {why}."
