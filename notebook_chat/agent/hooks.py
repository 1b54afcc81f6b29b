"""Pre-step hooks: the user's last word on what a step sends."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from notebook_chat.agent.masking import masked
from notebook_chat.agent.secret_finder import SecretFinder
from notebook_chat.agent.turn_lock import TurnLock
from notebook_chat.client.registry import Providers
from notebook_chat.conversation.events import MessageEvent
from notebook_chat.conversation.history import History, Reading, with_attachments
from notebook_chat.conversation.messages import Attachment, Message
from notebook_chat.conversation.turns import Version
from notebook_chat.errors import ChatError, Reject


class PendingStep(Struct, frozen=True):
    """What a hook is given: the next request's step, route and new messages."""

    number: int
    route: str
    messages: list[Message]


Hook = Callable[[PendingStep], Sequence[Message | str] | None]


_REMOVED = Message("user", "[this prompt is left out]", source="hook")


class Hooks:
    """The hooks of a kernel or script."""

    def __init__(self, turn_lock: TurnLock, secrets: SecretFinder, providers: Providers) -> None:
        self._turn_lock, self._secrets, self._providers = turn_lock, secrets, providers
        self.functions: list[Hook] = []
        # What they made of earlier messages. The hooks are held with it, so that no new function
        # can take the id of one of them.
        self._earlier: dict[object, tuple[list[Message], tuple[Hook, ...]]] = {}

    def add(self, hook: Hook) -> None:
        """Adds a hook. One that is defined again, as by a second run, replaces the old one."""
        if not callable(hook):
            raise ChatError(f"A hook is a function of one step, not {type(hook).__name__}.")
        hooks, name = self.functions, _top_level_name(hook)
        for index, known in enumerate(hooks):
            if known == hook or (name and _top_level_name(known) == name):
                hooks[index] = hook
                return
        hooks.append(hook)

    def run(
        self, number: int, route: str, offered: list[Message], *, search: bool = True
    ) -> list[Message]:
        """What the hooks leave of a step's messages, masked again after a `search` for secrets."""
        if not self.functions:
            return offered
        with self._turn_lock.calling_out():
            returned = _run_each(self.functions, number, route, offered)
        secrets = self._secrets.search() if search else self._secrets.found
        return [masked(message, secrets) for message in returned]

    def history(self, history: History, route: str) -> History:
        """The history as hooks leave the parts that they have not seen.

        Those are the system prompt, edited and copied turns, and local turns that go to a remote
        route.
        """
        if not self.functions:
            return history
        passages, previous = list(history.passages), ""
        is_remote = self._providers.is_remote(route)
        for index, version in enumerate(history.versions):
            reading = history.readings.get(version, Reading())
            leaves = is_remote and not version.went_remote
            if version.start.copied or reading.prompt or leaves:
                try:
                    passages[index] = self._passage(version, reading, route, previous)
                except Reject as error:
                    raise Reject(f"{error}\nThat is in turn {version.start.turn}.") from None
            previous = version.route
        return replace(history, passages=passages, system=self._system(history, route))

    def _passage(
        self, version: Version, reading: Reading, route: str, previous: str
    ) -> list[MessageEvent]:
        def again(recorded: list[Message], step: int = 1) -> list[Message]:
            if version.start.copied:
                return self._once(recorded, route, step)
            if version.went_remote or route == version.route:
                return recorded
            # Hooks have had these once. Only what they do differently for this route is new.
            returned = self._once(recorded, route, step)
            with suppress(Reject):
                return (
                    recorded if returned == self._once(recorded, version.route, step) else returned
                )
            return returned

        def result(event: MessageEvent) -> MessageEvent:
            returned = again([event.message], event.step + 1)
            return version.event_as(event, result_in(returned, event.message))

        recorded = [event.message for event in version.opening]
        if reading.prompt:
            opening = self._once([reading.prompt], route)
        elif reading.typed and _texts(self._once([reading.typed], route)) == _texts(recorded):
            opening = recorded  # these are the hooks that it was first sent under
        else:
            opening = again(recorded)
        if opening == recorded:
            passage = version.passage(previous)
        else:
            passage = version.passage_with(opening or [_REMOVED], previous)
        return [result(event) if event.message.role == "tool" else event for event in passage]

    def _system(self, history: History, route: str) -> str:
        message, command = Message("user", history.system, source="system"), history.system_set_by
        if command and command.attachments:
            message = replace(message, text=command.text, attachments=command.attachments)
        returned = self._once([message], route) if history.system else []
        return "\n\n".join(with_attachments(each) for each in returned if each.source == "system")

    def _once(self, offered: list[Message], route: str, step: int = 1) -> list[Message]:
        """Runs the hooks on earlier messages, once and not with every later request."""
        key = (*offered, route, *map(id, self.functions))
        if key not in self._earlier:
            self._earlier[key] = self.run(step, route, offered), tuple(self.functions)
        return self._earlier[key][0]


def _texts(messages: list[Message]) -> list[str]:
    return [message.text for message in messages]


def _top_level_name(hook: Hook) -> str:
    name = getattr(hook, "__qualname__", "")
    return f"{hook.__module__}.{name}" if name.isidentifier() else ""


def _run_each(
    hooks: Sequence[Hook], number: int, route: str, offered: Sequence[Message]
) -> list[Message]:
    """What the hooks leave of the messages. They see each attachment as a message of its own."""
    messages = [part for message in offered for part in _taken_apart(message)]
    for hook in list(hooks):
        name = getattr(hook, "__name__", type(hook).__name__)
        try:
            returned = hook(PendingStep(number, route, list(messages)))
        except Reject as error:
            raise Reject(f"The hook {name} rejected the step: {error}") from None
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            place = f" at its line {frames[1].lineno}" if len(frames) > 1 else ""
            raise ChatError(
                f"The hook {name} raised {type(error).__name__}{place}: {error}\n"
                "Fix it, or take it out of session().hooks."
            ) from error
        if returned is not None:
            messages = _checked(name, returned, messages)
    return _put_together(messages, offered)


def _taken_apart(message: Message) -> Iterator[Message]:
    yield message
    for each in message.attachments:
        yield Message("user", each.text, source="attachment", attachments=(each,))


def _put_together(messages: list[Message], offered: Sequence[Message]) -> list[Message]:
    """Puts the attachments back on the prompt, or on what has taken its place."""
    rest = [message for message in messages if message.source != "attachment"]
    typed, sent = ("\n".join(message.text for message in each) for each in (offered, rest))

    def hooked(number: int, attachment: Attachment, text: str) -> Attachment:
        # A name that a hook has taken out of the prompt must not leave as a label.
        is_hidden = attachment.name in typed and attachment.name not in sent
        name = f"attachment {number}" if is_hidden else attachment.name
        changed = replace(attachment, name=name, text="" if attachment.missing else text)
        return changed if changed == attachment else replace(changed, unhooked=attachment.identity)

    parts = [(each, m.text) for m in messages if m.source == "attachment" for each in m.attachments]
    attachments = tuple(hooked(number, *part) for number, part in enumerate(parts, 1))
    at = next((at for at, message in enumerate(rest) if message.source == "prompt"), 0)
    held = [message.attachments for message in offered if message.attachments]
    # A hook that has changed the prompt's own list of attachments has the last word.
    if rest and held and (rest[at].source != "prompt" or rest[at].attachments in held):
        rest = [replace(message, attachments=()) for message in rest]
        rest[at] = replace(rest[at], attachments=attachments)
    return rest


def _checked(name: str, returned: object, given: Sequence[Message]) -> list[Message]:
    problem = ChatError(
        f"The hook {name} must return None, or a list of strings and of messages like those it got."
    )
    if not isinstance(returned, list | tuple):
        raise problem
    roles = {"user", *(message.role for message in given)}
    sources = {message.source for message in given}
    messages = []
    for item in returned:
        message = Message("user", item, source="hook") if isinstance(item, str) else item
        if not (isinstance(message, Message) and message.role in roles):
            raise problem
        if not isinstance(message.text, str):
            raise problem
        if message.role == "tool":
            messages.append(message)
        elif message.text.strip() or message.attachments or message.images:
            # Only the loop writes notices.
            known = message.source and message.source in sources
            messages.append(message if known else replace(message, source="hook"))
    return messages


def result_in(returned: Sequence[Message], result: Message) -> Message:
    """A tool's result as the hooks left it. A call must have one, even if they removed it."""
    kept = next((message for message in returned if message.role == "tool"), None)
    if kept is None:
        return withheld(result)
    return replace(result, text=kept.text, images=kept.images)


def withheld(result: Message) -> Message:
    return replace(
        result, text="[a hook withheld this result]", images=(), masked=(), clipped=False
    )
