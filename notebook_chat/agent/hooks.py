"""Pre-step hooks: the user's last word on what a step sends."""

import traceback
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from notebook_chat.conversation.messages import Attachment, Message
from notebook_chat.errors import ChatError, Reject


class PendingStep(Struct, frozen=True):
    number: int
    route: str
    messages: list[Message]


Hook = Callable[[PendingStep], Sequence[Message | str] | None]


def add_hook(hooks: list[Hook], hook: Hook) -> None:
    """A function that is defined again, as when its cell is run again, replaces the old one."""
    if not callable(hook):
        raise ChatError(f"A hook is a function of one step, not {type(hook).__name__}.")
    name = _top_level_name(hook)
    for index, known in enumerate(hooks):
        if known == hook or (name and _top_level_name(known) == name):
            hooks[index] = hook
            return
    hooks.append(hook)


def _top_level_name(hook: Hook) -> str:
    name = getattr(hook, "__qualname__", "")
    return f"{hook.__module__}.{name}" if name.isidentifier() else ""


def run_hooks(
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
    """The attachments go back on the prompt, or on what has taken its place."""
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
