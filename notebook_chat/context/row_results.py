"""The answers to rows as a table, and how far several models agree."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from notebook_chat.agent.answer import Answer
from notebook_chat.errors import ChatError
from notebook_chat.values.rows import Rows
from notebook_chat.values.schemas import Schema

Answers = Mapping[str, Sequence[Answer]]  # by route


class Agreement(NamedTuple):
    """Counts of rows. Only those that every model answered are compared."""

    compared: int
    fields: dict[str, int]  # on which all the models gave the same value
    overall: int  # on which they did so for every field


def result_fields(schema: Schema | None) -> tuple[str, ...]:
    """The columns besides `error`. Call it before anything is sent, as it refuses a clash."""
    if schema and "error" in schema.fields:
        raise ChatError(
            "The schema has a field `error`, and that column is for the rows that fail.\n"
            "Rename the field, or use session().map, which keeps the two apart."
        )
    return schema.fields if schema else ("reply",)


def result_table(rows: Rows, answers: Answers, schema: Schema | None) -> Any:
    """With several routes, each column's name ends with its route in brackets."""
    columns: dict[str, list[Any]] = {}
    for route, each in answers.items():
        suffix, values = f" [{route}]" * (len(answers) > 1), _values(each, schema)
        for at, name in enumerate(result_fields(schema)):
            columns[name + suffix] = [row and row[at] for row in values]
        columns["error" + suffix] = [answer.error for answer in each]
    return rows.table_of(columns)


def agreement(answers: Answers, schema: Schema | None) -> Agreement:
    by_row = zip(*(_values(each, schema) for each in answers.values()), strict=True)
    compared: list[Any] = [row for row in by_row if all(row)]
    fields = {
        name: sum(all(other[at] == first[at] for other in rest) for first, *rest in compared)
        for at, name in enumerate(result_fields(schema))
    }
    overall = sum(all(other == first for other in rest) for first, *rest in compared)
    return Agreement(len(compared), fields, overall)


def _values(answers: Sequence[Answer], schema: Schema | None) -> list[tuple[Any, ...] | None]:
    return [
        None if each.error else schema.row(each.value) if schema else (each.text.strip(),)
        for each in answers
    ]
