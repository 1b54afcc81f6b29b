"""What can be typed after `%%chat` and `%chat`. Parsing, help and completion all read this."""

import keyword
import os
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from notebook_chat.conversation.events import Options
from notebook_chat.errors import ChatError
from notebook_chat.text.wording import did_you_mean
from notebook_chat.text.words import WORD, split_words


class Option(NamedTuple):
    """One flag of a magic."""

    flag: str
    value: str = ""  # its placeholder; none for a switch
    about: str = ""
    convert: Callable[[str], Any] = str

    @property
    def name(self) -> str:
        return self.flag.lstrip("-").replace("-", "_")

    @property
    def usage(self) -> str:
        return f"{self.flag} {self.value}".strip()


class Command(NamedTuple):
    """One `%chat` subcommand."""

    name: str
    arguments: tuple[str, ...]  # placeholders; optional ones are in brackets
    about: str
    options: tuple[Option, ...] = ()

    @property
    def usage(self) -> str:
        options = (f"[{option.usage}]" for option in self.options)
        return " ".join(filter(None, ["%chat", self.name, *self.arguments, *options]))


EFFORT = Option("--effort", "LEVEL", "Reasoning effort, for this cell only")
CELL_OPTIONS: tuple[Option, ...] = (
    Option("-m", "ROUTE", "The model for this cell only. Give it twice or more to compare"),
    EFFORT,
    Option("--temperature", "T", "Sampling temperature. None is sent unless you ask", float),
    Option("--max-output", "N", "The most tokens in a reply", int),
    Option("--tools", about="Let the model inspect variables, run code and call your tools"),
    Option("--fresh", about="Ask again even though a recorded reply fits"),
    Option("--to", "NAME", "Bind the reply's text or value to a variable"),
    Option("--schema", "TYPE", "Ask for a value of that type, such as Ticket or list[Ticket]"),
    Option("--each", "NAME", "Ask once for each row of a table or list, which is @row"),
    Option("--concurrency", "N", "With --each, the most rows to ask at once", int),
    Option("--code", about="Put the reply's Python blocks in a new cell, unrun"),
    Option("--pin", about="Always send this turn word for word, however long the history"),
    Option("--aside", about="Ask with the conversation in view, and do not join it"),
    Option("--system", about="The body is the system prompt for the turns below"),
)
COMMANDS = {
    command.name: command
    for command in (
        Command("", (), "The panel: model, effort, context meter, Chat and Trajectory"),
        Command("model", ("[ROUTE]",), "Show or set the model", (EFFORT,)),
        Command("models", ("[PROVIDER]",), "List models with window, vision, tools and price"),
        Command(
            "connect",
            ("NAME", "URL"),
            "Add or replace a provider",
            (Option("--protocol", "P"), Option("--key-env", "VAR")),
        ),
        Command(
            "mcp",
            ("[NAME]", "[COMMAND_OR_URL]"),
            "Add an MCP server's tools, or list them. Options go before a command",
            (
                Option("--env", "VAR"),
                Option("--header", "HEADER"),
                Option("--allow", "TOOL"),
                Option("--timeout", "SECONDS", convert=float),
                Option("--remove"),
            ),
        ),
        Command("system", ("[TEXT]",), 'Show or set the system prompt; "" clears it'),
        Command("trajectory", (), "The log as a table"),
        Command("usage", (), "Tokens, cache hits and cost for each route"),
        Command(
            "preview",
            ("[ROUTE]",),
            "What the next request would hold, and recall for that prompt; nothing is sent",
            (Option("--prompt", "TEXT"),),
        ),
        Command("request", ("[N]",), "The body of request N (default: the last), as sent"),
        Command("compact", (), "Summarise the older turns now"),
        Command(
            "forget",
            ("[N]",),
            "Take turn N (default: the last) out of history; --purge erases it from disk",
            (Option("--purge"),),
        ),
        Command("new", (), "Start a new conversation"),
        Command("sessions", (), "List the conversations in this folder"),
        Command("open", ("NAME_OR_FILE",), "Go on with a conversation; a new FILE is created"),
        Command("delete", ("NAME",), "Delete a conversation from disk"),
        Command("export", ("FILE",), "Write the conversation as .md, .html or .json"),
        Command("help", (), "This help"),
    )
}

_TAKES_VALUE = {option.flag: bool(option.value) for option in CELL_OPTIONS}
_SYNONYMS = {
    "--model": "-m",
    "--models": "-m",
    "--max-tokens": "--max-output",
    "--reasoning-effort": "--effort",
}
# What people try, and the command that they are told of. None is run: most have two meanings.
_MEANT = {
    "new": "reset clear restart",
    "model ROUTE": "use switch select set -m --model",
    "models": "list ls",
    "trajectory": "history log",
    "usage": "cost tokens",
    "forget": "undo",
    "open NAME_OR_FILE": "load resume",
    "export FILE": "save",
    "mcp": "tools",
}
_FLAG = re.compile(r"--?[A-Za-z]")
_ROUTE = re.compile(r"[a-z][\w.-]*[/:][^/\s]\S*|local(,\S*)?")
_PLACEHOLDER = r"\{[A-Za-z_][^{}]*\}"
_SENTENCE_END = tuple("?!.:？！。：")


def parse(
    line: str, options: tuple[Option, ...], magic: str, *, until: int | None = None
) -> tuple[list[str], dict[str, list[Any]]]:
    """The arguments, and each option's values by its name.

    After `until` arguments, every word is one. Where there is -m, a bare route is a value of it.
    """
    known = {option.flag: option for option in options}
    words = iter(split_words(line))
    arguments: list[str] = []
    given: dict[str, list[Any]] = {}
    for word in words:
        if "-m" in known and not arguments and _ROUTE.fullmatch(word):
            word = f"-m={word}"
        if not _FLAG.match(word):
            arguments.append(word)
            if len(arguments) == until:
                arguments.extend(words)
            continue
        flag, equals, value = word.partition("=")
        option = known.get(_SYNONYMS.get(flag, flag))
        if option is None:
            takes = ", ".join(option.usage for option in options) or "none"
            raise ChatError(
                f"{magic} has no option {flag[:40]}.{did_you_mean(flag, known)}\n"
                f"Its options: {takes}."
            )
        if option.value and not equals:
            value = next(words, "")
        given.setdefault(option.name, []).append(_value(option, value))
    return arguments, given


def flags_in(options: str) -> list[str]:
    """The words of a `%%chat` line, without the values that follow a = sign."""
    return [word.partition("=")[0] for word in split_words(options)] if options else []


def move_prompt(line: str, body: str) -> tuple[str, str]:
    """The options and body of a chat cell, where the prompt may begin on the `%%chat` line.

    Words that may as well be a mistyped option or command stay on the line, which is refused.
    """
    matches = WORD.finditer(line)
    for match in matches:
        word = match[0]
        if _TAKES_VALUE.get(_SYNONYMS.get(word, word)):
            next(matches, None)
        elif word == "local" or not (word[0] == "#" or _FLAG.match(word) or _ROUTE.fullmatch(word)):
            text, has_body = line[match.start() :].rstrip(), bool(body.strip())
            if _is_prompt(text, has_body):
                return line[: match.start()].strip(), f"{text}\n{body}" if has_body else text
            break
    return line, body


def _is_prompt(text: str, has_body: bool) -> bool:
    words = text.split()
    flags = {word.partition("=")[0] for word in words}
    if not flags.isdisjoint([*_TAKES_VALUE, *_SYNONYMS]) or all(map(_ROUTE.fullmatch, words)):
        return False
    if text.endswith(_SENTENCE_END) or re.match(r"[^\W\x00-\x7f]", text):
        return True
    if _command_in(text) or is_placeholder(text):
        return False
    return len(words) > 2 or (not has_body and (len(words) == 2 or text.isalpha()))


def _command_in(text: str) -> str:
    """The `%chat` line that a few words may be meant as."""
    name, *rest = text.split()
    if name in COMMANDS:
        is_short = len(rest) <= len(COMMANDS[name].arguments)
        return text if is_short or name in ("system", "connect", "mcp") else ""
    return "" if rest else meant_command(name)


def meant_command(word: str) -> str:
    if _ROUTE.fullmatch(word):
        return f"model {word[:80]}"
    return next((command for command, tried in _MEANT.items() if word in tried.split()), "")


def is_placeholder(text: str) -> bool:
    """Whether it is `{name}` or `$name`, which other magics would fill in."""
    return re.fullmatch(rf"\$?{_PLACEHOLDER}|\$[A-Za-z_]\w*", text) is not None


def refuse_placeholders(words: Iterable[str], advice: str, *, dollar: bool = True) -> None:
    """Variables are not filled in, because the notebook is also read from its cells' text."""
    pattern = rf"(?<!\$){_PLACEHOLDER}" + rf"|\$(?:{_PLACEHOLDER}|[A-Za-z_]\w*)" * dollar
    for word in words:
        if (found := re.search(pattern, word)) and not os.path.exists(word):
            raise ChatError(
                f"{found[0][:40]} is not filled in: the line is read as it stands.\n{advice}"
            )


def sets_system(line: str) -> bool:
    """Whether a `%%chat` line says --system, which takes no other option."""
    if "--system" not in flags_in(line):
        return False
    arguments, given = parse(line, CELL_OPTIONS, "%%chat")
    if arguments or len(given) > 1:
        raise ChatError("--system asks no model, so it stands alone. Write the text below it.")
    return True


def read_options(line: str) -> tuple[Options, bool]:
    """The options of a chat cell, and whether it says --fresh."""
    arguments, given = parse(line, CELL_OPTIONS, "%%chat")
    if "each" in given or "concurrency" in given:
        raise ChatError("--concurrency goes with --each, and such a cell is asked by running it.")
    return _options(arguments, given)


def read_each(line: str) -> tuple[str, int | None, Options, bool]:
    """For a line with --each: its name, the concurrency, the other options, and --fresh."""
    arguments, given = parse(line, CELL_OPTIONS, "%%chat")
    for name in sorted(given.keys() & {"tools", "code", "pin", "aside"}):
        raise ChatError(f"--each asks each row alone, so it takes no --{name}.")
    return given.pop("each")[-1], given.pop("concurrency", [None])[-1], *_options(arguments, given)


def _options(arguments: list[str], given: dict[str, list[Any]]) -> tuple[Options, bool]:
    refuse_placeholders(
        [*arguments, *given.get("m", ())],
        "Mention a variable as @name, or call notebook_chat.session().ask(prompt, model=route).",
    )
    if text := " ".join(arguments).strip():
        raise ChatError(f"The %%chat line has no option {text[:60]!r}.\n{_advice(text)}")
    if "system" in given:
        raise ChatError("This cell sets the system prompt now, so there is nothing to ask.")
    routes = (route.strip() for each in given.pop("m", ()) for route in each.split(","))
    models, fresh = tuple(filter(None, routes)), bool(given.pop("fresh", None))
    options = Options(models=models, **{name: values[-1] for name, values in given.items()})
    if options.to and (not options.to.isidentifier() or keyword.iskeyword(options.to)):
        raise ChatError(f"--to takes the name of a variable, not {options.to[:40]!r}.")
    return options, fresh


def _advice(text: str) -> str:
    flag = "--" + text.split()[0].lstrip("–—")
    if flag in _TAKES_VALUE:
        return f"Did you mean {flag}?"
    if command := _command_in(text):
        return f"A command takes one %, as in: %chat {command[:80]}"
    return "Write options first, a model as -m PROVIDER/MODEL, and the prompt on the lines below."


def read_number(text: str, what: str) -> int:
    if not (text.isdecimal() and len(text) < 12):
        raise ChatError(f"A {what} is named by its number, not by {text[:40]!r}.")
    return int(text)


def _value(option: Option, text: str) -> Any:
    if not option.value:
        if text:
            raise ChatError(f"{option.flag} takes no value.")
        return True
    if not text.strip(", ") or text.startswith("--"):
        raise ChatError(f"{option.flag} needs a value: {option.usage}.")
    try:
        return option.convert(text)
    except ValueError:
        number = "a whole number" if option.convert is int else "a number"
        raise ChatError(f"{option.flag} takes {number}, not {text[:40]!r}.") from None


def help_text() -> str:
    options = (f"  {option.usage:<17} {option.about}" for option in CELL_OPTIONS)
    commands = (f"  {command.usage}\n      {command.about}" for command in COMMANDS.values())
    return "\n".join([_EXAMPLES, "Options of %%chat", *options, "", "Line magics", *commands])


_EXAMPLES = """\
Pick a model, as provider/model, then ask in a cell of its own:

  %chat model local                  a small model on this machine
  %chat connect lab http://localhost:8000/v1
  %chat model lab/my-model           any model can take over at any moment

  %%chat
  Why does @df have nulls, and what does @error mean?

Mentions: @variable, @error, @plot, @out, @notebook, @path/to/file. Settings: %config ChatMagics
"""
