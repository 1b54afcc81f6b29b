"""One run of a chat cell: a replay if the log has one, else a new version or a comparison."""

import threading
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from notebook_chat.agent.conversation import Conversation, nothing_selected
from notebook_chat.agent.logged_client import LoggedClient, drive
from notebook_chat.agent.loop import StepLoop, standing_note
from notebook_chat.agent.masking import masked, masked_schema, with_earlier
from notebook_chat.agent.observer import LiveTurn, TurnObserver
from notebook_chat.agent.question import Question, check_question
from notebook_chat.agent.replay import find_replay, selection_for, selection_on
from notebook_chat.conversation import events as ev
from notebook_chat.conversation.contents import LogContents
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.messages import Attachment, Message
from notebook_chat.conversation.repair import end_open_turns
from notebook_chat.conversation.routes import Selection
from notebook_chat.conversation.turns import Directive, Turn, Version
from notebook_chat.errors import ChatError
from notebook_chat.text.secrets import Secrets
from notebook_chat.text.wording import some

ERASED = "This turn was erased, and its prompt is not sent again. Reword it, or delete it."


class Outcome(Struct, frozen=True):
    """A turn that got as far as the log. Show it, then raise `error` if there is one."""

    turn: Turn
    version: Version  # the one to show; in a comparison, the one that is the turn
    replayed: bool = False
    error: BaseException | None = None
    given_up: bool = False  # the new attempt did not finish, and `version` is the earlier reply
    key: str = ""  # for a replay, the question's; a version of format 1 has another
    erasure: ev.Erasure | None = None  # the prompt is an erased one, and `version` is empty


class PreparedTurn(Struct, frozen=True):
    """A prompt that has its place, and is ready to be asked."""

    conversation: Conversation
    turn: Turn
    question: Question
    edited: bool = False  # its cell has changed since it last ran
    opens: str = ""  # the `%chat new` or `open` entry, if this is the first turn after it


# What a text's mentions attach, and notes for the user. It is also given what they last held.
Attach = Callable[[str, Secrets, Sequence[Attachment]], tuple[tuple[Attachment, ...], list[str]]]


def prepare_turn(
    conversation: Conversation,
    prompt: str,
    options: ev.Options,
    *,
    fresh: bool = False,
    images: Sequence[bytes] = (),
    attach: Attach | None = None,
    schema: object = None,
) -> PreparedTurn:
    """Checks a prompt, gives it its turn, and masks it. `schema` is the type of its reply."""
    workspace, log = conversation.workspace, conversation.log
    workspace.turn_lock.refuse_if_busy()
    check_question(prompt, options)
    typed = None
    if schema is not None:
        from notebook_chat.values.schemas import schema_for

        typed = schema_for(schema)
    conversation.catch_up()
    log.blobs.drop_staged()
    try:
        options = replace(options, models=tuple(map(conversation.full_route, options.models)))
    except ChatError:
        if not log.contents.erasures.of_prompt(prompt):  # which goes nowhere, and needs no route
            raise
    added = tuple(log.blobs.add(data, f"image {n}") for n, data in enumerate(images, 1))
    seq = len(log.contents.events)
    turn, _ = workspace.placement.place(log, "turn", prompt)
    assert isinstance(turn, Turn)
    secrets = with_earlier(workspace.secrets.search(), turn.chosen, prompt)
    if turn.role != options.role:
        log.append(ev.CellRole(turn.number, options.role))
    attachments, notes = attach(prompt, secrets, _last_attached(turn)) if attach else ((), [])
    message = Message("user", prompt, added, source="prompt", attachments=attachments)
    edited = turn.run.seq >= seq and not any(each.start.seq >= seq for each in turn.versions)
    options = replace(options, schema=masked_schema(typed.json, secrets) if typed else None)
    question = Question(masked(message, secrets), options, fresh, tuple(notes), schema=typed)
    return PreparedTurn(conversation, turn, question, edited)


def _last_attached(turn: Turn) -> list[Attachment]:
    """What each mention of the turn held when it last resolved."""
    versions = [*turn.versions, turn.chosen] if turn.chosen else turn.versions
    held = {
        attachment.identity[0]: replace(attachment, name=attachment.identity[0])
        for version in versions
        for event in version.events
        if isinstance(event, ev.UserMessage)
        for attachment in event.message.attachments
    }
    return list(held.values())


def run_turn(prepared: PreparedTurn, observer: TurnObserver) -> Outcome:
    """Replays the turn or asks it, and saves the log."""
    conversation, turn = prepared.conversation, prepared.turn
    conversation.settle_selection()
    with conversation.workspace.turn_lock.occupied():
        try:
            outcome = _answer(conversation, turn, prepared.question, observer)
        except BaseException:
            conversation.save_if_possible()
            raise
    try:
        conversation.save(sync=not outcome.replayed)
    except ChatError as error:
        outcome = replace(outcome, error=outcome.error or error)
    contents = conversation.log.contents  # new ones, if another kernel has erased a turn meanwhile
    version = contents.versions.get(outcome.version.id, outcome.version)
    return replace(outcome, turn=contents.turns[turn.number], version=version)


def _answer(
    conversation: Conversation, turn: Turn, asked: Question, observer: TurnObserver
) -> Outcome:
    """Replays a version that fits, or asks each model for a new one and chooses among them."""

    workspace, log, fitter = conversation.workspace, conversation.log, conversation.fitter
    contents, options = log.contents, asked.options
    selection, line = selection_for(workspace, turn, options)
    erasure = contents.erasures.of_prompt(asked.prompt.text, turn.run.text)
    if selection is None:
        if erasure:
            return _refused(turn, options, erasure)
        raise nothing_selected(workspace)
    history = conversation.sync_history(above=turn)
    key, context = asked.key(history.system_key), history.contexts[-1]

    def same_question(version: Version) -> bool:
        return asked.was_asked_by(version, history.system_key, key)

    version = (
        None
        if asked.fresh
        else find_replay(workspace, log, turn, options, selection, context, same_question)
    )
    if version:
        workspace.selector.use(replayed=True)
        if version is not turn.chosen or version is not turn.latest:
            log.append(ev.TurnChoose(version=version.id))
        _restore_attachments(log, turn.compared_with(version), asked.prompt)
        return Outcome(turn, version, replayed=True, key=key)
    if erasure:
        workspace.selector.use(replayed=True)
        return _refused(turn, options, erasure)
    if workspace.settings.offline:
        raise ChatError(
            f"Offline, and no recorded reply of {selection.route} fits this cell: "
            "its text, options, attachments or the turns above it are new.\n"
            "Run it once with %config ChatMagics.offline = False."
        )

    comparing = len(options.models) > 1
    compared = [selection_on(workspace, route) for route in options.models]
    selections = compared if comparing else [selection]
    for each in selections:
        workspace.providers.canonical(each.route)
    workspace.selector.use()
    notes = (*_missing_attachments(contents), *_if_forgotten(contents, turn), *asked.notes)
    group = len(contents.versions) + 1 if comparing else 0
    finished = turn.chosen if turn.chosen and not turn.chosen.shortfall else None
    tentative = finished is not None and (
        asked.regenerate or (finished.start.context == context and same_question(finished))
    )
    wake, spending = threading.Event(), workspace.spending()
    versions: list[Version] = []
    loops: list[StepLoop] = []
    error: BaseException | None = None
    try:
        for each in selections:
            number = len(contents.versions) + 1
            start = ev.TurnStart(turn.number, each, key, context, options, line, version=number)
            start.group, start.prompt = group, turn.run.text
            start.tentative = tentative
            log.append(start)
            versions.append(contents.versions[number])
            live = LiveTurn(versions[-1], each.route)
            client = LoggedClient(workspace, log, observer, wake, live, spending)
            loops.append(StepLoop(client, fitter, versions[-1], asked.schema))
        observer.begin([loop.live for loop in loops])
        drive([loop.run(asked.prompt, history, notes) for loop in loops], wake, observer)
    except KeyboardInterrupt as interrupt:
        if not versions:
            raise
        error = interrupt
    finally:
        if any(version.end is None for version in versions):
            end_open_turns(log, "stopped")

    version = min(
        versions,
        key=lambda each: (
            not each.replies,
            each.status != "done",
            bool(tentative and each.shortfall),
        ),
    )
    if comparing and not (tentative and version.shortfall):
        log.append(ev.TurnChoose(version=version.id))
    errors = [loop.error for loop in loops if loop.error]
    if error is None and errors and version.status != "done":
        error = _joined(errors, standing_note(turn, version)) if comparing else errors[0]
    if tentative and finished and turn.chosen is finished:
        return Outcome(turn, finished, error=error, given_up=True)
    return Outcome(turn, version, error=error)


def _refused(turn: Turn, options: ev.Options, erasure: ev.Erasure) -> Outcome:
    """The outcome for an erased prompt. Nothing of it is logged."""
    start = ev.TurnStart(turn.number, Selection(""), "", 0, options, version=0)
    empty = Version(start, [], {}, "", ev.FORMAT, end=ev.TurnEnd("done", version=0))
    return Outcome(turn, empty, replayed=True, error=ChatError(ERASED), erasure=erasure)


def _restore_attachments(log: Log, versions: list[Version], prompt: Message) -> None:
    """Logs the attachments that a copied turn lacked, which its replay has just read."""
    found = {each.outline: each for each in prompt.attachments if not each.missing}
    for version in versions if found else ():
        for event in version.opening[:1]:
            held = event.message.attachments
            whole = tuple(found.get(each.missing, each) if each.missing else each for each in held)
            if whole != held:
                # The labels stay, since the version's id is made from them.
                whole = tuple(
                    replace(new, name=old.name, origin=old.origin, clipped=old.clipped)
                    for new, old in zip(whole, held, strict=True)
                )
                message = replace(event.message, attachments=whole)
                log.append(replace(event, later="restored", message=message))


def _joined(errors: list[ChatError], last_line: str) -> ChatError:
    """One error for several. Advice that they share comes once, after the last of them."""
    lines = [line for error in errors for line in str(error).splitlines()]
    return ChatError("\n".join([*reversed(dict.fromkeys(reversed(lines))), last_line]))


def _if_forgotten(contents: LogContents, turn: Turn) -> list[str]:
    commands = (entry.command for entry in contents.shown if isinstance(entry, Directive))
    if turn.versions and any(command and command.turn == turn.number for command in commands):
        return [f"A %chat forget line keeps turn {turn.number} out of the conversation."]
    return []


def _missing_attachments(contents: LogContents) -> list[str]:
    """A note on the attachments that copied turns have lacked since the last reply."""
    missing: list[str] = []
    for version in reversed(contents.versions.values()):
        if not version.start.copied:
            if version.replies:
                break
        elif version is contents.turns[version.start.turn].chosen:
            lacking = (each.name for each in version.attachments if each.missing)
            missing[:0] = (f"{name} (turn {version.start.turn})" for name in lacking)
    if not missing:
        return []
    return [
        f"Not saved with the notebook, so sent as placeholders: {some(missing)}. "
        "Run those cells again to attach them."
    ]
