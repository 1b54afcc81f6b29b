"""The subcommands of `%chat`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from notebook_chat.agent import lines
from notebook_chat.agent.masking import mask_error
from notebook_chat.agent.session import Session
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.files import LOG_FOLDER
from notebook_chat.conversation.routes import Selection
from notebook_chat.errors import ChatError
from notebook_chat.kernel.grammar import COMMANDS, help_text, parse
from notebook_chat.notebook.overview import overviews
from notebook_chat.notebook.syntax import unquoted
from notebook_chat.prompt.build import rebuild
from notebook_chat.text.wording import count, did_you_mean

if TYPE_CHECKING:
    from notebook_chat.kernel.magics import ChatMagics


class Commands:
    """A line that sets something prints the same on every run, so that nbval can compare it."""

    def __init__(self, magics: "ChatMagics") -> None:
        self._magics = magics

    @property
    def _session(self) -> Session:
        return self._magics.sessions.current()

    def run(self, line: str) -> None:
        name, rest = [*line.split(None, 1), "", ""][:2]
        name = {"-h": "help", "--help": "help"}.get(name, "" if name.startswith("#") else name)
        command = COMMANDS.get(name)
        if command is None:
            raise ChatError(
                f"%chat has no command {name[:40]!r}.{did_you_mean(name, COMMANDS)}\n"
                "To ask a model, write %%chat with the prompt on the lines below. See %chat help."
            )
        if name == "system":
            self._system(rest.strip())
            return
        arguments, given = parse(rest if name else "", command.options, f"%chat {name}")
        required = sum(not each.startswith("[") for each in command.arguments)
        if not required <= len(arguments) <= len(command.arguments):
            raise ChatError(f"Write it as: {command.usage}\nPut quotes around a name with spaces.")
        options = {option: values[-1] for option, values in given.items()}
        getattr(self, f"_{name or 'panel'}")(*arguments, **options)

    def _panel(self) -> None:
        self._magics.presenter.panel(self._session)

    def _model(self, route: str | None = None, effort: str | None = None) -> None:
        session = self._session
        if route is None and effort is None:
            print(_described(session.selection))
            self._magics.presenter.selector()
            return
        command = lines.select(session, route, effort)
        print(f"{_described(command.selection)}\n{command.text}".rstrip())

    def _models(self, provider: str | None = None) -> None:
        if self._magics.offline:
            raise ChatError("Offline, no provider is asked for its models.")
        providers = self._magics.notebook.providers
        listing: dict[str, ModelFacts] = {}
        problems = []
        for name in [provider] if provider else providers.available():
            try:
                listing |= providers.list_models(name, lambda status, progress: None)
            except ChatError as error:
                if provider:
                    raise
                mask_error(error, self._magics.notebook.secrets())
                problems.append(str(error).partition("\n")[0])
        self._magics.presenter.models(listing, problems)

    def _connect(
        self, name: str, url: str, protocol: str = "openai-chat", key_env: str | None = None
    ) -> None:
        self._magics.notebook.providers.connect(name, url, protocol, key_env)
        self._magics.notebook.changed()
        print(f"Connected {name}. Pick one of its models with: %chat model {name}/MODEL")

    def _system(self, text: str) -> None:
        session = self._session
        if not text:
            print(session.history().system or "There is no system prompt.")
            return
        text = unquoted(text)
        labels = lines.set_system(session, text)
        masked = f" Masked in it: {', '.join(labels)}." if labels else ""
        print(f"System prompt {'set' if text.strip() else 'cleared'} for the turns below.{masked}")

    def _trajectory(self) -> None:
        self._magics.presenter.trajectory(self._session)

    def _usage(self) -> None:
        self._magics.presenter.usage(self._session)

    def _preview(self, route: str | None = None) -> None:
        self._magics.presenter.preview(self._session.outlook(route))

    def _request(self, number: str | None = None) -> None:
        log = self._session.log
        chosen = len(log.record.headers) if number is None else _number(number, "request")
        body = rebuild(log, chosen)
        self._magics.presenter.request(log.record, log.record.headers[chosen - 1], body)

    def _compact(self) -> None:
        session = self._session
        try:
            summary = session.compact()
        except lines.NothingToSummarise as error:
            if not session.log.record.erasures:
                raise
            print(error)  # its turns were erased, which must not stop Run All
            return
        print(f"{count(summary.turns, 'turn')} summarised {summary.credit}.")
        self._magics.presenter.summary(session, summary)

    def _forget(self, number: str | None = None, purge: bool = False) -> None:
        turn = lines.forget(
            self._session, None if number is None else _number(number, "turn"), purge
        )
        print(f"Turn {turn} is out of the conversation.")
        if purge:
            print(f"It is erased from the log, and is not sent again. {lines.NOT_ERASED}")

    def _new(self) -> None:
        self._magics.sessions.new()
        print("The cells below are a conversation of their own. %chat sessions lists the others.")

    def _sessions(self) -> None:
        log = self._session.log
        self._magics.notebook.follow(log)
        listed = overviews(self._magics.notebook.folder / LOG_FOLDER, log)
        self._magics.presenter.sessions(listed, log.path)

    def _open(self, name: str) -> None:
        self._magics.sessions.open(name)
        print(f"The cells below are in the conversation {name}.")

    def _delete(self, name: str) -> None:
        # Not a failure when it is gone already, or Run All would stop here.
        if self._magics.sessions.delete(name):
            print(f"Deleted {name}.")
        else:
            print(f"There is no session called {name}. %chat sessions lists them.")

    def _export(self, name: str) -> None:
        from notebook_chat.views.export import export

        export(self._session, Path(os.path.expanduser(name)))
        print(f"Wrote {name}.")

    def _help(self) -> None:
        print(help_text())


def _described(selection: Selection | None) -> str:
    if selection is None:
        return "No model is selected. Pick one, or run %chat model PROVIDER/MODEL."
    return f"Model: {selection.route}" + (
        f", effort {selection.effort}" if selection.effort else ""
    )


def _number(text: str, what: str) -> int:
    if not (text.isdecimal() and len(text) < 12):
        raise ChatError(f"A {what} is named by its number, not by {text[:40]!r}.")
    return int(text)
