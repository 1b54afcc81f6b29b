"""Loading and unloading the extension, and getting chat cells to the magic as typed."""

import re
from contextlib import ExitStack, suppress
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell

from notebook_chat.agent.question import MAX_PROMPT_BYTES
from notebook_chat.agent.session import Session, session_of
from notebook_chat.conversation.interrupts import interrupts_deferred
from notebook_chat.errors import ChatError
from notebook_chat.kernel.completion import add_completion
from notebook_chat.kernel.magics import ChatMagics
from notebook_chat.notebook.syntax import may_hold_text, misplaced_prompt, split_chat_cell
from notebook_chat.shell.compat import patch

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
                magics.notebook.activity.before_cell(info)
        except KeyboardInterrupt:
            # IPython would report an interrupt in this callback, and run the cell all the same.
            this_cell.callback(patch(shell, "run_code", _interrupted))

    def after_cell(result: ExecutionResult | None) -> None:
        nonlocal own
        # The cell is over, so an interrupt has nothing left to stop.
        with suppress(KeyboardInterrupt), interrupts_deferred():
            this_cell.close()
            magics.notebook.activity.after_cell(result)
            magics.notebook.after_cell(result, lambda: magics.load_presenter().kept_selection())
        if manager.magics["cell"].get("chat") is not own:
            own = manager.magics["cell"].get("chat")
            magics.notebook.tell(
                "Another extension has taken over %%chat. %reload_ext notebook_chat takes it back."
            )

    def unregister() -> None:
        for table in manager.magics.values():
            if getattr(table.get("chat"), "__self__", None) is magics:
                del table["chat"]

    undo = _installed[shell] = ExitStack()
    undo.callback(unregister)
    undo.callback(magics.notebook.close_comms)
    undo.callback(magics.close_widgets)
    magics.notebook.activity.start()
    undo.callback(magics.notebook.activity.stop)
    for event, callback in (("pre_run_cell", before_cell), ("post_run_cell", after_cell)):
        shell.events.register(event, callback)
        undo.callback(shell.events.unregister, event, callback)
    shell.input_transformers_cleanup.insert(0, transformer := ChatTransformer())
    undo.callback(shell.input_transformers_cleanup.remove, transformer)
    undo.callback(add_completion(shell.Completer, magics.notebook))
    magics.notebook.take_request()  # the cell that loads the extension has had no event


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
    magics.notebook.take_request()
    return session_of(magics.conversations.open_current())


_ASKING_LINE = re.compile(r"([ \t]*)%chat\s+(\S.*\?)\s*")


class ChatTransformer:
    """Gets a chat cell to the magic as typed, past IPython's prompt stripping and `?` help."""

    # Keeps it out of a terminal's is-this-complete check, which must see the open cell magic.
    has_side_effects = True

    def __call__(self, lines: list[str]) -> list[str]:
        source = "".join(lines)
        if "%chat" not in source:
            return lines
        if parts := split_chat_cell(source):
            options, body = parts
            # It will be refused, and IPython takes seconds to read much more.
            body = body[: 2 * MAX_PROMPT_BYTES]
            return [f"get_ipython().run_cell_magic('chat', {options!a}, {body or ' '!a})\n"]
        if may_hold_text(source):
            return lines
        if advice := misplaced_prompt(source):
            return [f"raise __import__('notebook_chat').ChatError({advice!a})\n"]
        return [
            f"{found[1]}get_ipython().run_line_magic('chat', {found[2]!a})\n"
            if (found := _ASKING_LINE.fullmatch(line))
            else line
            for line in lines
        ]
