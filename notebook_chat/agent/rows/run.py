"""A run over rows, from its checks to its event in the log."""

import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial

import msgspec
from msgspec.structs import replace

from notebook_chat.agent.answer import Answer
from notebook_chat.agent.conversation import Conversation, nothing_selected
from notebook_chat.agent.masking import mask_error, masked_schema
from notebook_chat.agent.observer import LiveTurn, TurnObserver
from notebook_chat.agent.replay import selection_on
from notebook_chat.agent.rows.asking import Asker
from notebook_chat.agent.rows.progress import show_progress
from notebook_chat.agent.rows.sheet import Row, Sheet
from notebook_chat.agent.spending import OverBound, Spending
from notebook_chat.client.calls import POLL_SECONDS
from notebook_chat.client.embedded.pool import ALWAYS_KEPT
from notebook_chat.client.table import EMBEDDED
from notebook_chat.conversation import events as ev
from notebook_chat.conversation.interrupts import interrupts_deferred, raise_if_interrupted
from notebook_chat.conversation.params import Params
from notebook_chat.conversation.routes import provider_of
from notebook_chat.errors import ChatError
from notebook_chat.text.secrets import mask_known
from notebook_chat.text.wording import count, some
from notebook_chat.values.rows import is_missing
from notebook_chat.values.schemas import Schema

_MOST_CONCURRENCY = 512  # each has a socket, and a process may have only 1,024 files open
_BATCH_SECONDS = 0.01  # waking for each reply would cost more than the reply


class RowsOutcome(msgspec.Struct, frozen=True):
    """For each route, in the order given, its answers and its tally."""

    answers: dict[str, list[Answer]]
    tallies: tuple[ev.RowsTally, ...]
    notes: list[str]  # for the user: what was masked, and which rows failed


class Stopped(ChatError):
    """The user has stopped the run."""


def run_rows(
    conversation: Conversation,
    prompts: Iterable[str | None],
    *,
    models: Sequence[str],
    params: Params,
    schema: Schema | None,
    concurrency: int | None,
    fresh: bool,
    spending: Spending,
    observer: TurnObserver,
) -> RowsOutcome:
    """Asks each model, or else the selected one, each prompt that the cache has no reply to."""
    workspace, log = conversation.workspace, conversation.log
    texts = _checked(prompts, params, concurrency)
    log.refuse_if_forked()
    with interrupts_deferred(), workspace.turn_lock:
        workspace.turn_lock.refuse_if_busy()
        conversation.catch_up()
        history = conversation.sync_history(workspace.placement.first_below(log))
        history = replace(history, versions=[], passages=[])
        conversation.settle_selection()
        routes, secrets = _routes(conversation, models), workspace.secrets.search()
        params = replace(params, schema=schema and masked_schema(schema.json, secrets))
        run = _Run(conversation, spending, observer, concurrency)
        status: ev.Status = "failed"
        try:
            with workspace.turn_lock.occupied():
                for route in routes:
                    effort = params.effort or selection_on(workspace, route).effort
                    system = mask_known(workspace.hooks.history(history, route).system, secrets)
                    sheet = Sheet(
                        conversation, route, replace(params, effort=effort), system, schema
                    )
                    run.lives[sheet] = LiveTurn(None, route)
                run.ask(texts, fresh=fresh)
            status = "done"
        except BaseException as error:
            if isinstance(error, Stopped | OverBound | KeyboardInterrupt):
                status = "stopped"
            elif isinstance(error, ChatError):
                mask_error(error, secrets)
            raise
        finally:
            tallies = tuple(sheet.tally for sheet in run.lives)
            if any(tally.requests for tally in tallies):
                log.append(ev.RowsRun(tallies, status))
                conversation.save(sync=True)
                if status != "done" and (told := _masked(run.lives)):
                    workspace.host.tell_once(told[0])
    notes = _masked(run.lives) + [_failures(sheet) for sheet in run.lives if sheet.tally.failed]
    return RowsOutcome({sheet.route: sheet.answers for sheet in run.lives}, tallies, notes)


def _checked(prompts: Iterable[object], params: Params, concurrency: object) -> list[str]:
    """The prompts, with an empty one for each that is missing."""
    try:
        msgspec.convert(params.params(), Params).check()
    except msgspec.ValidationError as error:
        raise ChatError(f"An option has the wrong type: {error}.") from None
    if concurrency is not None and concurrency not in range(1, _MOST_CONCURRENCY + 1):
        raise ChatError(f"concurrency is from 1 to {_MOST_CONCURRENCY}, not {concurrency!r}.")
    is_whole = isinstance(prompts, str | bytes | Mapping) or hasattr(type(prompts), "columns")
    if is_whole or not isinstance(prompts, Iterable):
        raise ChatError(f"Give a list or a column of prompts, not a {type(prompts).__name__}.")
    texts: list[str] = []
    for prompt in prompts:
        if not (isinstance(prompt, str) or is_missing(prompt)):
            raise ChatError(f"A prompt is a string, and [{len(texts)}] is {type(prompt).__name__}.")
        texts.append(prompt if isinstance(prompt, str) else "")
    return texts


def _routes(conversation: Conversation, models: Sequence[str]) -> list[str]:
    if not models:
        if conversation.selection is None:
            raise nothing_selected(conversation.workspace)
        models = [conversation.selection.route]
    return list(dict.fromkeys(map(conversation.full_route, models)))


def _masked(sheets: Iterable[Sheet]) -> list[str]:
    labels = dict.fromkeys(label for sheet in sheets for label in sheet.masked)
    return [f"Masked before sending: {some(labels, 20)}."] if labels else []


def _failures(sheet: Sheet) -> str:
    first = next(answer.error for answer in sheet.answers if answer.error)
    rows = count(sheet.tally.rows, "row")
    return f"{sheet.tally.failed:,} of {rows} failed on {sheet.route}. The first: {first}"


class _Run:
    """Drives every route's calls on the caller's thread, within the bound on spending."""

    def __init__(
        self,
        conversation: Conversation,
        spending: Spending,
        observer: TurnObserver,
        concurrency: int | None,
    ) -> None:
        self._conversation, self._spending, self._observer = conversation, spending, observer
        self._concurrency, self._wake = concurrency, threading.Event()
        self.lives: dict[Sheet, LiveTurn] = {}
        self._askers: list[Asker] = []

    def ask(self, prompts: Sequence[str], *, fresh: bool) -> None:
        self._observer.begin(list(self.lives.values()))
        with ExitStack() as stack:
            stack.callback(self._observer.end)
            waiting = {}
            for sheet, live in self.lives.items():
                if rows := sheet.fill(prompts, partial(self._tick, live), fresh=fresh):
                    self._refuse_if_offline(sheet, rows)
                    waiting[sheet] = rows
                live.status, live.progress = "Waiting its turn" if rows else "Done", None
            while waiting or self._askers:
                for sheet in filter(self._has_room, list(waiting)):
                    stack.callback(sheet.cache.close)
                    self._askers.append(self._asker(sheet, waiting.pop(sheet)))
                    stack.callback(self._askers[-1].close)
                self._step()

    def _refuse_if_offline(self, sheet: Sheet, rows: list[Row]) -> None:
        if self._conversation.workspace.settings.offline:
            raise ChatError(
                f"Offline, and {sheet.route} has no cached reply to {count(len(rows), 'row')}.\n"
                "Run it once with %config ChatMagics.offline = False."
            )

    def _has_room(self, sheet: Sheet) -> bool:
        """Embedded models take turns, as more than the pool keeps would be loaded for each row."""
        loaded = sum(provider_of(asker.sheet.route) == EMBEDDED for asker in self._askers)
        return provider_of(sheet.route) != EMBEDDED or loaded < ALWAYS_KEPT

    def _asker(self, sheet: Sheet, rows: list[Row]) -> Asker:
        tick = partial(self._tick, self.lives[sheet])
        return Asker(
            self._conversation, sheet, rows, self._concurrency, self._spending, tick, self._wake
        )

    def _step(self) -> None:
        began = time.monotonic()
        self._wake.clear()
        for asker in self._askers:
            asker.collect()
        self._poll()
        for asker in self._askers:
            self._start_rows(asker)
            show_progress(self.lives[asker.sheet], asker)
        self._askers = [asker for asker in self._askers if asker.left]
        if self._askers:
            self._wake.wait(POLL_SECONDS)
            time.sleep(max(0.0, began + _BATCH_SECONDS - time.monotonic()))

    def _start_rows(self, asker: Asker) -> None:
        """At the bound, the rows in flight end first: they are paid for, and may cost less."""
        committed = sum(each.committed for each in self._askers)
        while (price := asker.next_price()) is not None:
            if committed and not self._spending.allows(committed + price):
                return
            if price:
                self._spending.check(self._observer, price)
            asker.start_next(price)
            committed += price

    def _tick(self, live: LiveTurn, status: str, progress: float | None) -> None:
        live.status, live.progress = status, progress
        self._poll()

    def _poll(self) -> None:
        self._observer.poll()
        raise_if_interrupted()
        if self._conversation.workspace.turn_lock.stopping:
            raise Stopped("Stopped. The rows that were answered are kept for the next run.")
