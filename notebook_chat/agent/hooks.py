"""Pre-step hooks: the user's last word on what a step sends."""

import traceback
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from notebook_chat.conversation.messages import Message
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
    hooks: Sequence[Hook], number: int, route: str, messages: list[Message]
) -> list[Message]:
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
            messages = _checked(name, returned)
    return messages


def _checked(name: str, returned: object) -> list[Message]:
    problem = ChatError(
        f"The hook {name} must return None, or a list of user messages and strings."
    )
    if not isinstance(returned, list | tuple):
        raise problem
    messages = []
    for item in returned:
        message = Message("user", item) if isinstance(item, str) else item
        if not (isinstance(message, Message) and message.role == "user"):
            raise problem
        if not isinstance(message.text, str):
            raise problem
        if message.text.strip() or message.attachments or message.images:
            # Only the loop writes notices.
            source = "prompt" if message.source == "prompt" else "hook"
            messages.append(replace(message, source=source))
    return messages
