"""Loading and unloading the extension."""

from contextlib import ExitStack, suppress
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell

from notebook_chat.agent.session import Session
from notebook_chat.conversation.interrupts import interrupts_deferred
from notebook_chat.errors import ChatError
from notebook_chat.kernel.completion import chat_matcher
from notebook_chat.kernel.magics import ChatMagics
from notebook_chat.kernel.patching import patch
from notebook_chat.kernel.transform import ChatTransformer

# The shell keeps the magics, so that the conversation outlasts %reload_ext.
_installed: dict[InteractiveShell, ExitStack] = {}


def load_ipython_extension(shell: InteractiveShell) -> None:
    with interrupts_deferred():
        _load(shell)


def _load(shell: InteractiveShell) -> None:
    unload_ipython_extension(shell)
    manager: Any = shell.magics_manager
    magics = manager.registry.get(ChatMagics.__name__)
    if not isinstance(magics, ChatMagics):
        magics = ChatMagics(shell)
    if "chat" in manager.magics["cell"]:
        magics.notebook.tell("Another extension had registered %%chat. It is now notebook_chat's.")
    shell.register_magics(magics)
    own, this_cell = manager.magics["cell"]["chat"], ExitStack()

    def before_cell(info: ExecutionInfo) -> None:
        try:
            with interrupts_deferred():
                this_cell.close()
                magics.notebook.before_cell(info)
                magics.activity.before_cell(info)
        except KeyboardInterrupt:
            # IPython would report an interrupt in this callback, and run the cell all the same.
            this_cell.callback(patch(shell, "run_code", _interrupted))

    def after_cell(result: ExecutionResult | None) -> None:
        nonlocal own
        # The cell is over, so an interrupt has nothing left to stop.
        with suppress(KeyboardInterrupt), interrupts_deferred():
            this_cell.close()
            magics.activity.after_cell(result)
            magics.notebook.after_cell(result)
        if manager.magics["cell"].get("chat") is not own:
            own = manager.magics["cell"].get("chat")
            magics.notebook.tell(
                "Another extension has taken over %%chat. %reload_ext notebook_chat takes it back."
            )

    def unregister() -> None:
        for table in manager.magics.values():
            if getattr(table.get("chat"), "__self__", None) is magics:
                del table["chat"]

    def close_widgets() -> None:
        if presenter := vars(magics).get("presenter"):
            presenter.close()

    undo = _installed[shell] = ExitStack()
    undo.callback(unregister)
    undo.callback(magics.notebook.close_tap)
    undo.callback(close_widgets)
    magics.activity.start()
    undo.callback(magics.activity.stop)
    for event, callback in (("pre_run_cell", before_cell), ("post_run_cell", after_cell)):
        shell.events.register(event, callback)
        undo.callback(shell.events.unregister, event, callback)
    for registry, addition in (
        (shell.input_transformers_cleanup, ChatTransformer()),
        (shell.Completer.custom_matchers, chat_matcher(magics)),
    ):
        registry.insert(0, addition)
        undo.callback(registry.remove, addition)


async def _interrupted(*_: Any, **__: Any) -> None:
    raise KeyboardInterrupt


def unload_ipython_extension(shell: InteractiveShell) -> None:
    if undo := _installed.pop(shell, None):
        undo.close()


def session() -> Session:
    """The conversation of this notebook. Loads the extension if that has not been done."""
    shell: Any = get_ipython()
    if shell is None:
        raise ChatError("There is no notebook here. In a script, use notebook_chat.Session(path).")
    if shell not in _installed:
        shell.extension_manager.load_extension("notebook_chat")
    magics: ChatMagics = shell.magics_manager.registry[ChatMagics.__name__]
    return magics.sessions.current()
