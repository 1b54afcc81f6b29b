"""Python functions that a model may call."""

import inspect
import re
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar, overload

import msgspec
from msgspec import Struct

from notebook_chat.agent.tool_schema import read_signature
from notebook_chat.conversation.events import Touched
from notebook_chat.conversation.messages import ToolCall, ToolSpec
from notebook_chat.errors import ChatError
from notebook_chat.text.plain import clean, without_addresses
from notebook_chat.text.secrets import Secrets
from notebook_chat.values.content import Content

Function = TypeVar("Function", bound=Callable[..., Any])


class ToolOutput(Struct, frozen=True):
    text: str
    images: tuple[bytes, ...] = ()
    is_error: bool = False

    @classmethod
    def of(cls, content: Content) -> "ToolOutput":
        return cls(content.text, () if content.image is None else (content.image,))


class Tool(Struct, frozen=True):
    spec: ToolSpec
    ask: bool
    function: Callable[..., Any]
    arguments_type: type[Struct]

    @classmethod
    def from_function(cls, function: Callable[..., Any], *, ask: bool = False) -> "Tool":
        if not inspect.isroutine(function):
            raise ChatError(
                f"A tool must be a function, not {type(function).__name__}.\n"
                "Write @tool or @tool(ask=True) above a def."
            )
        name = function.__name__
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", name):
            raise ChatError(
                f"Providers refuse {name!r} as the name of a tool.\n"
                "Define it with def, and name it with up to 64 ASCII letters, digits and _."
            )
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ChatError(f"The tool {name} is a generator.\nMake it return its result.")
        spec, arguments_type = read_signature(function)
        return cls(spec, ask, function, arguments_type)

    def run(self, arguments: str, secrets: Secrets) -> ToolOutput:
        """Call the function with a model's JSON. `secrets` are masked before a result is cut."""
        from notebook_chat.values.describe import describe_result

        try:
            # Not strict, because small models write "3" for 3.
            given = msgspec.json.decode(
                clean(arguments).strip() or "{}", type=self.arguments_type, strict=False
            )
        except (msgspec.DecodeError, RecursionError) as error:
            schema = msgspec.json.encode(self.spec.parameters).decode()
            problem = f"Bad arguments for {self.spec.name}: {error}."
            return ToolOutput(f"{problem}\nSend a JSON object that fits {schema}", is_error=True)
        try:
            value = self._call(msgspec.structs.asdict(given))
            if isinstance(value, ToolOutput):
                return value
            if isinstance(value, str):
                return ToolOutput(clean(value))
            return ToolOutput.of(describe_result(value, secrets))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            return ToolOutput(error_line(error), is_error=True)

    def _call(self, values: dict[str, Any]) -> object:
        bound = inspect.signature(self.function).bind_partial()
        bound.arguments.update(values)
        result = self.function(*bound.args, **bound.kwargs)
        return run_coroutine(result) if inspect.iscoroutine(result) else result


class Toolbox:
    """The tools of one turn. A notebook adds its own, and notes what they read and change."""

    def tools(self) -> list[Tool]:
        return registered_tools()

    def check(self, tool: Tool, call: ToolCall) -> None:
        """Raises `ChatError` if the call must not run now."""

    def watching(self, tool: Tool) -> AbstractContextManager[None]:
        return nullcontext()

    def touched(self) -> Touched | None:
        return None


def error_line(error: BaseException) -> str:
    """The last line of a traceback, with the error's notes."""
    import traceback

    return clean(without_addresses("".join(traceback.format_exception_only(error)).rstrip()))


def run_coroutine(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Run on a thread of its own, since a kernel's event loop is busy with the cell."""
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


_registered: dict[str, Tool] = {}


@overload
def tool(function: Function, /, *, ask: bool = False) -> Function: ...
@overload
def tool(*, ask: bool = False) -> Callable[[Function], Function]: ...
def tool(function: Any = None, /, *, ask: bool = False) -> Any:
    """Offer a function to the model under `--tools`. With `ask=True`, each call needs approval."""

    def register(function: Function) -> Function:
        made = Tool.from_function(function, ask=ask)
        _registered[made.spec.name] = made
        return function

    return register if function is None else register(function)


def registered_tools() -> list[Tool]:
    """In order of name, so that requests do not depend on the order in which cells ran."""
    return [_registered[name] for name in sorted(_registered)]
