"""What a turn leaves in the notebook besides its output: a variable, and a cell of code."""

import textwrap
from contextlib import suppress
from typing import TYPE_CHECKING

from notebook_chat.agent.question import value_of
from notebook_chat.conversation.events import Options
from notebook_chat.conversation.turns import Turn, Version
from notebook_chat.errors import ChatError
from notebook_chat.shell.notebook import ShellNotebook

if TYPE_CHECKING:
    from notebook_chat.values.schemas import Schema


def check_finished(options: Options, version: Version) -> None:
    """Refuses a reply that --to or --code would take for a whole one."""
    # Words that come with a call lead up to it, and are no answer.
    text = version.answer.text if version.answer and not version.answer.calls else ""
    why = version.shortfall or ("is empty" if options.to and not text.strip() else "")
    if not (why and (options.to or options.code)):
        return
    effects = [f"{options.to} is as it was"] * bool(options.to) + [
        "no cell was added"
    ] * options.code
    advice = "Run the cell again"
    if version.status == "done":  # so it would replay
        at_limit = version.answer and version.answer.ending == "length"
        advice = "Raise --max-output" if at_limit else "Reword the prompt, or add --fresh"
    raise ChatError(f"The reply {why}, so {' and '.join(effects)}.\n{advice}.")


def bind(
    notebook: ShellNotebook, options: Options, version: Version, schema: "Schema | None"
) -> None:
    if options.to and schema:
        notebook.shell.user_ns[options.to] = value_of(version, schema)
    elif options.to and version.answer:
        text = version.answer.text
        # Models open with a stray space or line. More than that is a line's indentation.
        notebook.shell.user_ns[options.to] = text.rstrip() if text[:2] == "  " else text.strip()


def insert_code(
    notebook: ShellNotebook, turn: Turn, options: Options, suggested: str, *, failed: bool = False
) -> None:
    """Puts one cell below the running one: the code that tools ran, then that of the reply."""
    run, shell = notebook.running(), notebook.shell
    # JupyterLab adds no cell after a failure, unless the plugin does.
    unsure = failed and not notebook.plugin.page and not notebook.headless
    ran = notebook.load_tracker().new_cell(turn, may_be_dropped=unsure) if options.tools else ""
    suggested = textwrap.dedent(suggested).strip("\n")
    if run is None or not (ran or suggested):
        return
    if not ran:
        shell.set_next_input(suggested)
        return
    from notebook_chat.shell.tools.code_cell import NOT_RUN, read_code_cell

    source = f"{ran}\n\n{NOT_RUN}\n{new}" if (new := _not_run(notebook, ran, suggested)) else ran
    held = read_code_cell(source)
    assert held
    # Of several such cells the first is the one that runs, so no other may stand for the new one.
    plugin, first = notebook.plugin, next(iter(notebook.load_tracker().cells_of(held.tag)), None)
    if first and first.source == source:
        return
    earlier = read_code_cell(first.source) if first and plugin.page else None
    if first and earlier and not (earlier.is_edited or earlier.not_run):
        plugin.send("rewrite", plugin.name, cell=first.id, source=source)
        notebook.load_tracker().note_rewritten(held.tag, first.id)
        return
    shell.set_next_input(source)
    if unsure:
        notebook.tell("Code has run. If no cell with it appears below, run this cell again.")
    elif failed and plugin.page:
        plugin.send("insert", plugin.name, cell=run.id, source=source)


def _not_run(notebook: ShellNotebook, ran: str, suggested: str) -> str:
    """The reply's code without what it repeats of the code that ran, and must not run again."""
    from notebook_chat.shell.tools.statements import names_reset, parse_statements

    with suppress(SyntaxError):
        done = {statement.key for statement in parse_statements(notebook.shell, ran)}
        statements = parse_statements(notebook.shell, suggested)
        repeated = [each for each in statements if each.key in done]
        updated = {name for each in repeated for name in each.acts_on & each.reads}
        updated -= names_reset(statements)
        left = [each for each in statements if not (each in repeated and each.reads & updated)]
        return "\n".join(each.text for each in left if repeated != statements).strip("\n")
    return suggested
