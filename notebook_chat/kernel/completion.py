"""Tab completion of subcommands, options, routes and mentions."""

import re
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from IPython.core.completer import Completion

from notebook_chat.client.protocols import PROTOCOLS
from notebook_chat.conversation.files import LOG_FOLDER
from notebook_chat.conversation.routes import EFFORTS, provider_of
from notebook_chat.errors import ChatError
from notebook_chat.notebook.grammar import CELL_OPTIONS, COMMANDS
from notebook_chat.notebook.log_index import logs_in
from notebook_chat.notebook.notebook import Notebook
from notebook_chat.notebook.syntax import split_chat_cell
from notebook_chat.shell.compat import Undo, patch

_MAGIC_LINE = re.compile(r"\s*(%%?)chat\s(.*)")
_ROUTE_SO_FAR = re.compile(r"\s*(%%chat(\s.*)?\s(-m|--model)|%chat\s+(model|preview))\s+\S*")
_LISTING_SECONDS = 2.0


def add_completion(completer: Any, notebook: Notebook) -> Undo:
    """Answers Tab in chat cells and lines, ahead of IPython. Returns the undo.

    It is no matcher, as in IPython 7 those see one line and cannot choose what they replace.
    """
    others = completer.completions

    def completions(text: str, offset: int) -> Iterable[Completion]:
        line = text[:offset].rpartition("\n")[2]
        fragment, words = _complete(notebook, text, line) or ("", ())
        start = offset - len(fragment)
        ours = [Completion(start, offset, word, type="<unknown>") for word in dict.fromkeys(words)]
        # Python's names are no routes.
        return iter(ours if ours or _ROUTE_SO_FAR.fullmatch(line) else others(text, offset))

    return patch(completer, "completions", completions)


def _complete(notebook: Notebook, cell: str, line: str) -> tuple[str, Iterable[str]] | None:
    found = _MAGIC_LINE.fullmatch(line)
    if found and not line.rpartition(" ")[2].startswith("@"):
        *before, fragment = re.split(r"\s+", found[2].lstrip())
        fragment = fragment.rpartition(",")[2].rpartition("=")[2]
        words = _words(notebook, found[1] == "%%", before, fragment)
        return (fragment, [word for word in words if word.startswith(fragment)]) if words else None
    if found or split_chat_cell(cell):
        from notebook_chat.context.completion import complete_mention

        return complete_mention(line, notebook.workspace.host.variables())
    return None


def _words(notebook: Notebook, is_cell: bool, before: list[str], fragment: str) -> list[str]:
    if is_cell:
        options, arguments = CELL_OPTIONS, ["ROUTE" if "/" in fragment else ""]
        before = ["-m" if word == "--model" else word for word in before]
    elif before and before[0] in COMMANDS:
        command = COMMANDS[before[0]]
        options, arguments = command.options, [*command.arguments[len(before) - 1 :], ""]
    else:
        return [] if before else list(filter(None, COMMANDS))
    wanted = {option.flag: option.value for option in options}.get(before[-1]) if before else None
    if not wanted and (fragment.startswith("-") or not arguments[0]):
        return [option.flag for option in options]

    match (wanted or arguments[0]).strip("[]"):
        case "ROUTE":
            _list_models(notebook, fragment)
            used = (route for each in notebook.logs.opened for route in each.log.contents.routes)
            prefixes = (f"{name}/" for name in notebook.workspace.providers.available())
            return [*notebook.workspace.providers.known_routes(), *used, *prefixes]
        case "PROVIDER":
            return notebook.workspace.providers.available()
        case "LEVEL":
            return list(EFFORTS)
        case "P":
            return list(PROTOCOLS)
        case "NAME" | "NAME_OR_FILE" if before[0] in ("open", "delete"):
            return [path.stem for path in logs_in(notebook.logs.folder / LOG_FOLDER)]
        case "NAME" if before[0] == "mcp":
            return list(notebook.settings.mcp)
    return []


def _list_models(notebook: Notebook, fragment: str) -> None:
    """Asks the provider that is being typed for its models, unless some are known to fit."""
    providers, deadline = notebook.workspace.providers, time.monotonic() + _LISTING_SECONDS

    def tick(_status: str, _progress: float | None) -> None:
        if time.monotonic() > deadline:
            raise ChatError("The listing is too slow for Tab.")

    is_known = any(route.startswith(fragment) for route in providers.known_routes())
    if "/" in fragment and not (is_known or notebook.settings.offline):
        with suppress(ChatError):
            providers.list_models(provider_of(fragment), tick)
