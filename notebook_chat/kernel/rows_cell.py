"""Running a `%%chat --each` cell."""

from IPython.display import display

from notebook_chat.agent.conversation import Conversation
from notebook_chat.agent.rows import run_rows
from notebook_chat.agent.turn import Attach
from notebook_chat.context.row_prompts import row_prompts, without_row
from notebook_chat.context.row_results import Agreement, agreement, result_fields, result_table
from notebook_chat.context.variables import look_up, type_named
from notebook_chat.conversation.params import Params
from notebook_chat.conversation.transcript import attachment_text
from notebook_chat.errors import ChatError
from notebook_chat.notebook.grammar import read_each
from notebook_chat.text.wording import count
from notebook_chat.values.rows import Rows
from notebook_chat.values.schemas import schema_for
from notebook_chat.views.events import tally_facts
from notebook_chat.views.safe import printable


def run_rows_cell(
    conversation: Conversation, variables: dict[str, object], line: str, body: str, attach: Attach
) -> None:
    """Asks the body for each row, tells how that went, and binds or shows the table of answers."""
    name, concurrency, options, fresh = read_each(line)
    workspace = conversation.workspace
    try:
        rows = Rows(look_up(name, variables), name)
    except LookupError as error:
        raise ChatError(f"--each takes the name of a table or a list. {error}.") from None
    schema = schema_for(type_named(options.schema, variables)) if options.schema else None
    result_fields(schema)
    secrets = workspace.secrets.search()
    attachments, notes = attach(without_row(rows, body), secrets, ())
    if images := [each.name for each in attachments if each.image]:
        raise ChatError(f"Rows are asked as text, and {images[0]} is an image.")
    appended = "\n\n".join(attachment_text(each, each.text) for each in attachments)
    outcome = run_rows(
        conversation,
        row_prompts(rows, body, secrets, appended),
        models=options.models,
        params=Params(**options.params()),
        schema=schema,
        concurrency=concurrency,
        fresh=fresh,
        spending=workspace.spending(),
        observer=workspace.host.observer(),
    )
    agreed = [_in_words(agreement(outcome.answers, schema))] if outcome.tallies[1:] else []
    lines = [*map(tally_facts, outcome.tallies), *agreed, *notes, *outcome.notes]
    print(printable("\n".join(lines)))
    table = result_table(rows, outcome.answers, schema)
    if options.to:
        variables[options.to] = table
    else:
        display(table)


def _in_words(agreed: Agreement) -> str:
    fields = ", ".join(f"{name} {number:,}" for name, number in agreed.fields.items())
    rows = count(agreed.compared, "row")
    return f"The models agree on {agreed.overall:,} of the {rows} that all answered ({fields})."
