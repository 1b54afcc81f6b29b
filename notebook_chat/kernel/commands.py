"""The subcommands of `%chat`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from notebook_chat.agent import directives
from notebook_chat.agent.masking import mask_error
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.files import LOG_FOLDER
from notebook_chat.conversation.routes import Selection
from notebook_chat.errors import ChatError
from notebook_chat.notebook.conversations import Conversations
from notebook_chat.notebook.grammar import (
    COMMANDS,
    help_text,
    is_placeholder,
    meant_command,
    parse,
    read_number,
    refuse_placeholders,
)
from notebook_chat.notebook.log_index import overviews
from notebook_chat.notebook.syntax import unquoted
from notebook_chat.prompt.build import rebuild
from notebook_chat.text.wording import count, did_you_mean

if TYPE_CHECKING:
    from notebook_chat.ui.presenter import Presenter


class Commands:
    """Runs `%chat` lines.

    One that sets something prints the same on every run, so that nbval can compare it.
    """

    def __init__(
        self,
        conversations: Conversations,
        presenter: Callable[[], "Presenter"],
        set_system: Callable[[str], None],
    ) -> None:
        self._conversations, self._notebook = conversations, conversations.notebook
        self._presenter, self._set_system = presenter, set_system

    def run(self, line: str) -> None:
        name, rest = [*line.split(None, 1), "", ""][:2]
        name = {"-h": "help", "--help": "help"}.get(name, "" if name.startswith("#") else name)
        command = COMMANDS.get(name)
        if command is None:
            meant = meant_command(name)
            hint = f" Did you mean %chat {meant}?" if meant else did_you_mean(name, COMMANDS)
            raise ChatError(
                f"%chat has no command {name[:40]!r}.{hint}\n"
                "To ask a model, write %%chat with the prompt on the lines below. See %chat help."
            )
        if name in ("system", "mcp"):  # they read the rest of the line themselves
            getattr(self, f"_{name}")(rest.strip())
            return
        arguments, given = parse(rest if name else "", command.options, f"%chat {name}")
        call = f'get_ipython().run_line_magic("chat", f"{name} ...")'
        refuse_placeholders(arguments, f"Write the value out, or build the line in Python: {call}")
        required = sum(not each.startswith("[") for each in command.arguments)
        if not required <= len(arguments) <= len(command.arguments):
            raise ChatError(f"Write it as: {command.usage}\nPut quotes around a name with spaces.")
        options = {option: values[-1] for option, values in given.items()}
        getattr(self, f"_{name or 'panel'}")(*arguments, **options)

    def _panel(self) -> None:
        self._presenter().panel(self._conversations.open_current())

    def _model(self, route: str | None = None, effort: str | None = None) -> None:
        conversation = self._conversations.open_current()
        if route is None and effort is None:
            print(_described(conversation.selection))
            self._presenter().selector()
            return
        command = directives.select(conversation, route, effort)
        print(f"{_described(command.selection)}\n{command.text}".rstrip())

    def _models(self, provider: str | None = None) -> None:
        if self._notebook.settings.offline:
            raise ChatError("Offline, no provider is asked for its models.")
        providers = self._notebook.workspace.providers
        listing: dict[str, ModelFacts] = {}
        problems = []
        for name in [provider] if provider else providers.available():
            try:
                listing |= providers.list_models(name, lambda status, progress: None)
            except ChatError as error:
                if provider:
                    raise
                mask_error(error, self._notebook.workspace.secrets.search())
                problems.append(str(error).partition("\n")[0])
        self._presenter().models(listing, problems)

    def _connect(
        self, name: str, url: str, protocol: str = "openai-chat", key_env: str | None = None
    ) -> None:
        self._notebook.workspace.providers.connect(name, url, protocol, key_env)
        self._notebook.changed()
        print(f"Connected {name}. Pick one of its models with: %chat model {name}/MODEL")

    def _mcp(self, line: str) -> None:
        from notebook_chat.kernel.mcp_command import run_mcp

        run_mcp(self._notebook.workspace, line)

    def _system(self, text: str) -> None:
        if is_placeholder(text):
            refuse_placeholders([text], "Mention the variable instead: %chat system @name")
        if text:
            self._set_system(unquoted(text))
        else:
            history = self._conversations.open_current().sync_history()
            print(history.system or "There is no system prompt.")

    def _trajectory(self) -> None:
        self._presenter().trajectory(self._conversations.open_current())

    def _usage(self) -> None:
        self._presenter().usage(self._conversations.open_current())

    def _preview(self, route: str | None = None, prompt: str = "") -> None:
        self._presenter().preview(self._conversations.open_current().preview(route, prompt))

    def _request(self, number: str | None = None) -> None:
        log = self._conversations.open_current().log
        chosen = len(log.contents.headers) if number is None else read_number(number, "request")
        body = rebuild(log, chosen)
        self._presenter().request(log.contents, log.contents.headers[chosen - 1], body)

    def _compact(self) -> None:
        conversation = self._conversations.open_current()
        try:
            summary = directives.compact(conversation)
        except directives.NothingToSummarise as error:
            if not conversation.log.contents.erasures:
                raise
            print(error)  # its turns were erased, which must not stop Run All
            return
        print(f"{count(summary.turns, 'turn')} summarised {summary.credit}.")
        self._presenter().summary(conversation, summary)

    def _forget(self, number: str | None = None, purge: bool = False) -> None:
        turn = directives.forget(
            self._conversations.open_current(),
            None if number is None else read_number(number, "turn"),
            purge,
        )
        print(f"Turn {turn} is out of the conversation.")
        if purge:
            print(f"It is erased from the log, and is not sent again. {directives.NOT_ERASED}")

    def _new(self) -> None:
        self._conversations.new()
        print("The cells below are a conversation of their own. %chat sessions lists the others.")

    def _sessions(self) -> None:
        log = self._conversations.open_current().log
        self._notebook.follow(log)
        listed = overviews(self._notebook.logs.folder / LOG_FOLDER, log)
        self._presenter().conversations(listed, log.path)

    def _open(self, name: str) -> None:
        self._conversations.open(name)
        print(f"The cells below are in the conversation {name}.")

    def _delete(self, name: str) -> None:
        # Not a failure when it is gone already, or Run All would stop here.
        if self._conversations.delete(name):
            print(f"Deleted {name}.")
        else:
            print(f"There is no conversation called {name}. %chat sessions lists them.")

    def _export(self, name: str) -> None:
        from notebook_chat.views.export import export

        export(self._conversations.open_current(), Path(os.path.expanduser(name)))
        print(f"Wrote {name}.")

    def _help(self) -> None:
        print(help_text())


def _described(selection: Selection | None) -> str:
    if selection is None:
        return "No model is selected. Pick one, or run %chat model PROVIDER/MODEL."
    return f"Model: {selection.route}" + (
        f", effort {selection.effort}" if selection.effort else ""
    )
