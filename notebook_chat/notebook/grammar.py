"""What can be typed after `%%chat` and `%chat`. Parsing, help and completion all read this."""

import keyword
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from notebook_chat.conversation.events import Options
from notebook_chat.errors import ChatError
from notebook_chat.notebook.syntax import flags_in
from notebook_chat.text.wording import did_you_mean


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
    Option("--to", "NAME", "Bind the reply's text to a variable"),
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

# Not shlex: a backslash in a Windows path must stay, and a lone quote is just a character.
_WORD = re.compile(r"""#.*|"([^"]*)"|'([^']*)'|(\S+)""")


def parse(
    line: str, options: tuple[Option, ...], magic: str
) -> tuple[list[str], dict[str, list[Any]]]:
    """The arguments, and each option's values by its name."""
    known = {option.flag: option for option in options}
    words = iter([match[match.lastindex] for match in _WORD.finditer(line) if match.lastindex])
    arguments: list[str] = []
    given: dict[str, list[Any]] = {}
    for word in words:
        if not re.match(r"--?[A-Za-z]", word):
            arguments.append(word)
            continue
        flag, equals, value = word.partition("=")
        if flag not in known:
            takes = ", ".join(option.usage for option in options) or "none"
            raise ChatError(
                f"{magic} has no option {flag[:40]}.{did_you_mean(flag, known)}\n"
                f"Its options: {takes}."
            )
        option = known[flag]
        if option.value and not equals:
            value = next(words, "")
        given.setdefault(option.name, []).append(_value(option, value))
    return arguments, given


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
    if arguments:
        raise ChatError(
            f"The %%chat line takes options only, not {' '.join(arguments)[:60]!r}.\n"
            "Write the prompt on the lines below it."
        )
    if "system" in given:
        raise ChatError("This cell sets the system prompt now, so there is nothing to ask.")
    models, fresh = tuple(given.pop("m", ())), bool(given.pop("fresh", None))
    options = Options(models=models, **{name: values[-1] for name, values in given.items()})
    if options.to and (not options.to.isidentifier() or keyword.iskeyword(options.to)):
        raise ChatError(f"--to takes the name of a variable, not {options.to[:40]!r}.")
    return options, fresh


def read_number(text: str, what: str) -> int:
    if not (text.isdecimal() and len(text) < 12):
        raise ChatError(f"A {what} is named by its number, not by {text[:40]!r}.")
    return int(text)


def _value(option: Option, text: str) -> Any:
    if not option.value:
        if text:
            raise ChatError(f"{option.flag} takes no value.")
        return True
    if not text or text.startswith("--"):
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
