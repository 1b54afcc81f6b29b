"""Making an erasure, and blanking a turn's text in a log's events while each keeps its place."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set

from msgspec.structs import replace

from notebook_chat.conversation import events as ev
from notebook_chat.conversation.contents import LogContents
from notebook_chat.conversation.erasures import is_erased, name_of, prompt_digests, version_name
from notebook_chat.conversation.history import (
    Readings,
    covered_versions,
    fingerprints,
    history_of,
    listings,
    mark_in,
)
from notebook_chat.conversation.images import images_in
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.turns import Directive, Turn, Version


def erased_by(contents: LogContents, erasure: ev.Erasure) -> list[Version]:
    """The versions that still have its text: those it names, and their turns' other answers."""
    prompts, names = set(erasure.prompts), set(erasure.versions)
    alike = [v for v in contents.versions.values() if v.prompt in prompts and not is_erased(v)]
    turns = {version.start.turn for version in alike if name_of(version) in names}
    return [version for version in alike if version.start.turn in turns]


def erasure_of(turn: Turn, origin: str, logs: Mapping[LogContents, Readings]) -> ev.Erasure:
    """Makes the erasure of a turn.

    `logs` are all that may hold the turn or a copy, each with how its cells read now.
    """
    versions = [version for version in turn.versions if not is_erased(version)]
    names, prompts = set(map(name_of, versions)), {turn.run.text, *(v.prompt for v in versions)}
    known = ev.Erasure(origin, turn.number, round(time.time(), 3), tuple(names), tuple(prompts))
    cells: set[str] = set()
    images: set[str] = set()
    contexts: dict[int, int] = {}
    for contents, readings in logs.items():
        found = erased_by(contents, known)
        # The turns below may have been answered before its cell was edited, or after.
        unedited = {version: each for version, each in readings.items() if version not in found}
        for read in (unedited, readings) if unedited != readings else (readings,):
            contexts |= _contexts_without(contents, read, set(found))
        for version in found:
            names.add(name_of(version))
            cells.add(contents.turns[version.start.turn].run.cell)
            messages = [e.message for e in version.events if isinstance(e, ev.MessageEvent)]
            images.update(image.hash[:16] for each in messages for image in images_in(each))
            if (reading := readings.get(version)) and reading.prompt:
                prompts.add(reading.edit)
                messages.append(reading.prompt)
            said = (each.text for each in messages if each.source == "prompt")
            prompts.update(digest for text in said for digest in prompt_digests(text))
    return replace(
        known,
        versions=_listed(names),
        prompts=_listed(prompts),
        cells=_listed(cells),
        images=_listed(images),
        contexts=tuple(contexts.items()),
    )


def format1_erasure(contents: LogContents, turn: Turn, prompt: str) -> ev.Erasure:
    """Makes the erasure of a turn that format 1 purged.

    That format kept no digest, so the turn's cell must tell the prompt.
    """
    digests, contexts = prompt_digests(prompt), dict[int, int]()
    for version in contents.versions.values():
        before = version.start.context
        after, now = fingerprints([version.mark], before)[-1], contexts.get(before, before)
        if version.start.turn == turn.number:
            contexts[after] = now
        elif before in contexts:
            contexts[after] = fingerprints([version.mark], now)[-1]
    return ev.Erasure(
        contents.event(0, ev.SessionStart).origin,
        turn.number,
        turn.versions[-1].start.time,
        _listed(version_name(version.start.time, digests[0]) for version in turn.versions),
        _listed(digests),
        contexts=tuple(contexts.items()),
    )


def _listed(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(filter(None, names))))


def _contexts_without(
    contents: LogContents, readings: Readings, gone: Set[Version]
) -> dict[int, int]:
    """For each history that has one of those versions, its fingerprint with and without them."""
    contexts = {
        each.context: each.context for each in _summaries_of(contents, gone) if each.context
    }
    # The turns above a `%chat forget` line were answered under another history than those below.
    forgetting = (
        line
        for line in contents.shown
        if isinstance(line, Directive) and line.command
        if (turn := contents.turns.get(line.command.turn)) and turn.chosen
    )
    for above in (*forgetting, None) if gone else ():
        history, now = history_of(contents, above, readings), 0
        for version, before in zip(history.versions, history.contexts[1:], strict=True):
            if version not in gone:
                now = fingerprints([mark_in(version, readings)], now)[-1]
            if now != before:
                contexts[before] = now
    return contexts


def _summaries_of(
    contents: LogContents, versions: Iterable[Version]
) -> Iterator[ev.HistorySummary]:
    numbers = {version.id for version in versions}
    return (each for each in contents.summaries if not numbers.isdisjoint(covered_versions(each)))


def blanked(
    contents: LogContents, gone: Sequence[Version], contexts: Mapping[int, int]
) -> list[ev.Event]:
    """The events without those versions' text and images, and every summary made from them.

    The turns below get their new `contexts`, so that they still replay.
    """
    versions = {version.id for version in gone}
    summaries = {summary.seq for summary in _summaries_of(contents, gone)}
    messages = {e.seq for version in gone for e in version.events if isinstance(e, ev.MessageEvent)}
    tainted = {
        header.seq
        for header, listed in listings(contents.headers)
        if not messages.isdisjoint(listed) or header.version in versions
    }

    events: list[ev.Event] = []
    asked: dict[int, bool] = {}  # by version: whether its last request held the turn
    for event in contents.events:
        if isinstance(event, ev.RequestHeader):
            asked[event.version] = event.seq in tainted
            if event.seq in tainted:
                event = replace(event, hash="")
        elif isinstance(event, ev.SummaryReply | ev.RequestError):
            # These are blanked too, as a server's error can quote the request.
            if asked.get(event.version) or event.version in versions:
                event = replace(event, text="")
        elif event.seq in summaries:
            event = replace(event, text="")
        elif isinstance(event, ev.TurnEvent) and event.version in versions:
            event = _blank(event)
        elif isinstance(event, ev.TurnEnd) and asked.get(event.version):
            event = replace(event, error="")
        elif isinstance(event, ev.TurnStart) and event.context in contexts:
            event = replace(event, context=contexts[event.context])
        events.append(event)
    return events


def _blank(event: ev.TurnEvent) -> ev.TurnEvent:
    if isinstance(event, ev.MessageEvent) and event.message.source != "notice":
        message = event.message
        blank = Message(message.role, source=message.source, route=message.route)
        return replace(event, message=blank)
    if isinstance(event, ev.AssistantCheckpoint):
        return replace(event, text="", reasoning="")
    if isinstance(event, ev.TurnStart):
        return replace(event, key="", prompt="", copied=None)
    if isinstance(event, ev.TurnEnd):
        return replace(event, error="", notes=(), touched=None)
    return event
