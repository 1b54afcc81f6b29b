"""A tool is a spec and an async callable. This runs one."""

import inspect
from collections.abc import Callable, Coroutine
from typing import Any

from msgspec import Struct

from notebook_chat.conversation.messages import ToolSpec
from notebook_chat.text.plain import clean, without_addresses
from notebook_chat.text.secrets import Secrets
from notebook_chat.values.content import Content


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
    call: Callable[[str], Coroutine[Any, Any, object]]  # takes the model's JSON
    ask: bool = False  # each call needs the user's approval
    # It never waits, and must run on the cell's thread, as a notebook's own functions expect.
    blocking: bool = False
    function: object = None  # the Python function behind it, if there is one

    def run(self, arguments: str, secrets: Secrets) -> ToolOutput:
        """Calls it, and describes its value or its error. Secrets are masked before any cut."""
        from notebook_chat.values.describe import describe_result

        try:
            value = (_run_here if self.blocking else run_coroutine)(self.call(arguments))
            if inspect.iscoroutine(value):
                value = run_coroutine(value)
            if isinstance(value, ToolOutput):
                return value
            if isinstance(value, str):
                return ToolOutput(clean(value))
            return ToolOutput.of(describe_result(value, secrets))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            return ToolOutput(error_line(error), is_error=True)


def _run_here(coroutine: Coroutine[Any, Any, object]) -> object:
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise RuntimeError("a blocking tool must not wait")


def error_line(error: BaseException) -> str:
    """The last line of a traceback, with the error's notes."""
    import traceback

    return clean(without_addresses("".join(traceback.format_exception_only(error)).rstrip()))


def run_coroutine(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Runs a coroutine on a thread of its own, since a kernel's loop is busy with the cell."""
    import asyncio
    import contextvars
    import threading

    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine)
    finished = threading.Event()

    def drive() -> None:
        try:
            loop.run_until_complete(task)
        except BaseException:
            pass  # task.result() raises it in the caller
        finally:
            finished.set()

    threading.Thread(target=contextvars.copy_context().run, args=(drive,), daemon=True).start()
    try:
        # Short waits, because an endless one cannot be interrupted on Windows.
        while not finished.wait(0.05):
            pass
    except KeyboardInterrupt:
        loop.call_soon_threadsafe(task.cancel)
        finished.wait(1)
        raise
    finally:
        if finished.is_set():
            loop.close()
    return task.result()
