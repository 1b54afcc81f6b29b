"""`%%chat`, `%chat`, and their settings."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, line_cell_magic, magics_class, no_var_expand
from traitlets import Bool, Dict, Enum, Float, Int, List, Unicode, observe

from notebook_chat.agent.masking import mask_error
from notebook_chat.agent.settings import DEFAULT, HISTORY_STRATEGIES, MAX_COST, RECALL_TOKENS
from notebook_chat.conversation.interrupts import interrupts_deferred
from notebook_chat.errors import ChatError
from notebook_chat.kernel.chat_cell import ChatCells
from notebook_chat.kernel.commands import Commands
from notebook_chat.notebook.conversations import Conversations
from notebook_chat.shell.compat import hide_traceback
from notebook_chat.shell.notebook import ShellNotebook

if TYPE_CHECKING:
    from notebook_chat.ui.presenter import Presenter


def _setting(trait: Any, about: str) -> Any:
    trait.help = trait.metadata["help"] = about
    return trait.tag(config=True)


@magics_class
class ChatMagics(Magics):
    """Chat with a model. `%chat help` lists the commands."""

    model = _setting(Unicode(None, allow_none=True), "The route of a new conversation.")
    providers = _setting(Dict(), "Providers by name, each with url, protocol, key_env, remote.")
    models = _setting(Dict(), "Overrides by route: context, max_output, vision, tools, prices.")
    history = _setting(Enum(HISTORY_STRATEGIES, "summary"), "When history outgrows the window.")
    keep_recent = _setting(Int(6, min=0), "Messages that a summary leaves word for word.")
    recall = _setting(Int(RECALL_TOKENS, min=0), "The most tokens of older passages to recall.")
    system = _setting(Unicode(""), "The system prompt, where no cell above sets one.")
    summary_model = _setting(Unicode(None, allow_none=True), "A route that writes summaries.")
    max_cost = _setting(
        Float(MAX_COST, min=0, allow_none=True), "The most US dollars that one cell spends unasked."
    )
    run_code = _setting(Enum(("ask", "always", "never"), "ask"), "Whether a model may run code.")
    mcp = _setting(Dict(), "MCP servers by name: a command, a URL, or a dict of settings.")
    tools = _setting(
        List(Unicode(), None, allow_none=True), "The tools and MCP servers to offer. None is all."
    )
    unmasked = _setting(List(Unicode()), "Names whose values are not secrets.")
    offline = _setting(Bool(False), "Send, write and lock nothing: a cell replays or fails.")
    controls = _setting(Bool(True), "Keep the control bar under the newest reply.")

    def __init__(self, shell: InteractiveShell) -> None:
        self._presenter: Presenter | None = None
        self.notebook = ShellNotebook(shell, self, lambda: self.load_presenter().observer())
        self.conversations = Conversations(self.notebook)
        self._cells = ChatCells(self.conversations, self.notebook, self.load_presenter)
        self._commands = Commands(self.conversations, self.load_presenter, self._cells.set_system)
        super().__init__(shell)

    def load_presenter(self) -> "Presenter":
        """Makes the presenter on first need, so that loading the extension imports no view."""
        from notebook_chat.ui.presenter import Presenter

        self._presenter = self._presenter or Presenter(self.notebook, self)
        return self._presenter

    def close_widgets(self) -> None:
        if self._presenter:
            self._presenter.close()

    @observe("model")
    def _follow_default(self, change: Any) -> None:
        """Selects a new `model` setting, as long as nothing has been chosen or asked."""
        conversation, selector = self.notebook.active, self.notebook.selector
        unchosen = selector.selection is None or selector.line == DEFAULT
        if conversation and unchosen and not conversation.is_answered():
            conversation.take_default()

    @observe("mcp")
    def _close_unlisted(self, change: Any) -> None:
        if self.notebook.workspace.mcp:
            with suppress(ChatError):  # a bad entry is reported when it is used
                self.notebook.workspace.mcp_servers()

    @no_var_expand
    @line_cell_magic
    def chat(self, line: str, cell: str | None = None) -> None:
        """Ask the selected model in a `%%chat` cell. `%chat help` lists options and commands."""
        try:
            with interrupts_deferred(), self.notebook.workspace.turn_lock:
                self.notebook.take_request()  # an interrupt may have cut its event short
                if cell is None:
                    self._commands.run(line)
                else:
                    self._cells.run(line, cell)
        except ChatError as error:
            mask_error(error, self.notebook.workspace.secrets.search())
            raise
        except KeyboardInterrupt as interrupt:
            # It is how people stop a reply.
            hide_traceback(interrupt)
            raise
