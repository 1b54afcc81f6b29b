"""Every private part of IPython, ipykernel, ipywidgets and Colab that is used, and patching.

Look here first when one of those changes.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

Undo = Callable[[], None]
_NEEDED = ("_publish_status", "comm_manager", "pre_handler_hook", "post_handler_hook", "set_parent")
_COLAB_SECONDS = 20


def patch(owner: object, name: str, replacement: object) -> Undo:
    """Replaces an attribute. Returns the undo, which does nothing if it was replaced again."""
    attributes = vars(owner)
    was_own, previous = name in attributes, attributes.get(name)
    setattr(owner, name, replacement)

    def undo() -> None:
        if attributes.get(name) is not replacement:
            return
        if was_own:
            setattr(owner, name, previous)
        else:
            delattr(owner, name)

    return undo


def shell_receiver(kernel: Any) -> Callable[[list[Any]], Any] | None:
    """What queues the kernel's shell messages. None if they cannot be intercepted."""
    receiver = getattr(getattr(kernel, "shell_stream", None), "_recv_callback", None)
    return receiver if callable(receiver) and all(hasattr(kernel, n) for n in _NEEDED) else None


def replace_shell_receiver(kernel: Any, receiver: Callable[[list[Any]], Any]) -> Undo:
    return patch(kernel.shell_stream, "_recv_callback", receiver)


def publish_status(kernel: Any, status: str, parent: dict[str, Any] | None = None) -> None:
    kernel._publish_status(status, "shell", parent)


def refuse_input(kernel: Any) -> Undo:
    """Makes `input()` fail instead of waiting for the user."""
    return patch(kernel, "_allow_stdin", False)


def divert_tracebacks(shell: Any, receive: Callable[[BaseException], None]) -> Undo:
    """Hands `receive` the errors that magics such as `%run` show and do not raise."""
    return patch(shell, "_showtraceback", lambda _kind, error, _lines: receive(error))


def hide_traceback(error: BaseException) -> None:
    vars(error)["_render_traceback_"] = lambda: [type(error).__name__]


def styled_widget(kind: Any, classes: tuple[str, ...], traits: dict[str, Any]) -> Any:
    """Makes a widget with these CSS classes. `add_class` would send a message for each."""
    return kind(_dom_classes=classes, **traits)


def colab_notebook() -> object:
    """The notebook as Colab's page has it, or None if the page does not answer."""
    messages = import_module("google.colab._message")
    try:
        return messages.blocking_request("get_ipynb", timeout_sec=_COLAB_SECONDS)["ipynb"]
    except (messages.MessageError, TypeError, LookupError):
        return None
