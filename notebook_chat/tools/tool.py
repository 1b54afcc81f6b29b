"""A tool is a spec and a callable. This runs one."""

import inspect
from collections.abc import Callable
from concurrent.futures import Future
from threading import Event

from msgspec import Struct

from notebook_chat.conversation.messages import ToolSpec
from notebook_chat.text.plain import clean, without_addresses
from notebook_chat.text.secrets import Secrets
from notebook_chat.tools.waiting import Poll, run_coroutine, wait_for
from notebook_chat.values.content import Content


class Cancelled(Exception):
    """Ends a call that is being waited for. The model is told its text."""


class ToolOutput(Struct, frozen=True):
    """What goes back to the model."""

    text: str
    images: tuple[bytes, ...] = ()
    is_error: bool = False

    @classmethod
    def of(cls, content: Content) -> "ToolOutput":
        return cls(content.text, () if content.image is None else (content.image,))


class Tool(Struct, frozen=True):
    """Something that a model may call."""

    spec: ToolSpec
    # Takes the model's JSON on the cell's thread. Gives a value, or a coroutine or future of one.
    call: Callable[[str], object]
    ask: bool = False  # each call needs the user's approval
    always: Event | None = None  # if Always is on offer; set once the user has chosen it
    function: object = None  # the Python function behind it, if there is one

    def needs_approval(self) -> bool:
        return self.ask and not (self.always and self.always.is_set())

    def run(self, arguments: str, secrets: Secrets, poll: Poll = lambda: None) -> ToolOutput:
        """Calls it, and describes its value or its error. Secrets are masked before any cut."""
        from notebook_chat.values.describe import describe_result

        try:
            value = self.call(arguments)
            if inspect.iscoroutine(value):
                value = run_coroutine(value, poll)
            elif isinstance(value, Future):
                value = wait_for(value, poll)
            if isinstance(value, ToolOutput):
                return value
            if isinstance(value, str):
                return ToolOutput(clean(value))
            return ToolOutput.of(describe_result(value, secrets))
        except KeyboardInterrupt:
            raise
        except Cancelled as error:
            return ToolOutput(str(error), is_error=True)
        except BaseException as error:
            return ToolOutput(error_line(error), is_error=True)


def error_line(error: BaseException) -> str:
    """The last line of a traceback, with the error's notes."""
    import traceback

    return clean(without_addresses("".join(traceback.format_exception_only(error)).rstrip()))
