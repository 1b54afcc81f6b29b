"""A table as text for a model, with its secrets masked and all that is left out named."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

from notebook_chat.text.secrets import Secrets, mask_head
from notebook_chat.text.secrets.names import CERTAIN, name_rank
from notebook_chat.text.wording import count
from notebook_chat.values.reprs import hide_if_secret, is_instance, library, short_repr
from notebook_chat.values.secret_tables import row_name, secret_name
from notebook_chat.values.summaries import COLUMNS_SHOWN, FIRST_ROWS, Summary, Table, ends

_CELL = 100
_VALUE = 40


def table_text(table: Table, secrets: Secrets, own: str = "") -> str:
    """The columns, their statistics and some rows. `own` is the variable that holds a series."""
    lines = [schema_text(zip(table.names, table.kinds, strict=True), table.width, secrets)]
    if table.summaries:
        lines.append(f"Statistics of {table.sample or 'all rows, unless a sample is named'}:")
    for name, each in zip(table.names, table.summaries, strict=False):
        secret = secret_name(name) or secret_name(own)
        text = summary_text(each, secret, secrets, is_sample=bool(table.sample))
        lines.append(f"- {short_repr(name, _CELL, secrets)[0]} has {text}")
    names = [table.names[at] for at in ends(len(table.names), COLUMNS_SHOWN)]
    title = "All rows"
    if table.is_cut:
        last = len(table.rows) - FIRST_ROWS
        title = f"First {min(len(table.rows), FIRST_ROWS)}{f' and last {last}' * (last > 0)} rows"
    if table.width > len(names):
        title += f", without {count(table.width - len(names), 'column')} in the middle"
    rows = rows_text([*table.index, *names], table.rows, secrets, labelled=table.labelled)
    if table.is_cut:
        rows.insert(FIRST_ROWS + 1, "...")
    return "\n".join([*lines, f"{title}:", *rows])


def left_out(table: Table) -> str:
    """What the user is told of a description that is not the whole table."""
    shown = [f"{len(table.rows)} rows"] * table.is_cut
    shown += [f"{COLUMNS_SHOWN} of {table.width:,} columns"] * (table.width > COLUMNS_SHOWN)
    if not shown:
        return ""
    sampled = sum(bool(table.sample or each.sample) for each in table.summaries)
    columns = f"{len(table.names)} columns" if table.width > len(table.names) else "each column"
    basis = f"from a sample for {count(sampled, 'column')}" if sampled else "over all rows"
    return f"sent as {' and '.join(shown)}, with statistics of {columns} ({basis})."


def summary_text(summary: Summary, secret: str, secrets: Secrets, is_sample: bool = False) -> str:
    """One column's statistics. Those of a sample are shares, so that none passes for a count."""
    is_sample = is_sample or summary.sample

    def amount(number: int) -> str:
        return f"about {100 * number / summary.rows:.3g}%" if is_sample else f"{number:,}"

    values = [*summary.extent, *(value for value, _ in summary.commonest)]
    is_hidden = any(hide_if_secret(secret, value, secrets) is not value for value in values)
    is_certain = name_rank(secret) == CERTAIN and secrets.hides("", secret)
    parts = []
    if is_hidden or (is_certain and any(type(value) is not bool for value in values)):
        parts.append("secret values")
    else:
        if summary.extent:
            low, high = (_number(each, secrets) for each in summary.extent)
            mean = "" if summary.mean is None else f", mean {_number(summary.mean, secrets)}"
            parts.append(f"range {low} to {high}{' in all rows' * summary.is_extent_whole}{mean}")
        if summary.distinct:
            listed = [
                f"{cell_text(v, secrets, _VALUE)} ({amount(n)})" for v, n in summary.commonest
            ]
            lead = ": " if len(listed) == summary.distinct else ", commonest: " * bool(listed)
            distinct = "at least " * is_sample + count(summary.distinct, "distinct value")
            parts.append(distinct + lead + ", ".join(listed))
    parts += [f"{amount(summary.missing)} missing"] if summary.missing else []
    text = "; ".join(parts) or "no statistics"
    if summary.sample:
        text += f" (in an evenly spread sample of {summary.rows:,}, which may lack rare values)"
    return text


def _number(value: object, secrets: Secrets) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 1e6 <= abs(value) < 1e15 else f"{value:.6g}"
    return cell_text(value, secrets)


def schema_text(columns: Iterable[tuple[object, object]], width: int, secrets: Secrets) -> str:
    """The line of names and types, for the columns that `ends` gives."""
    entries = schema_entries(columns, secrets)
    if width > len(entries):
        entries.insert(len(entries) - len(entries) // 5, f"... {width - len(entries):,} more")
    return f"Columns: {', '.join(entries)}"


def schema_entries(columns: Iterable[tuple[object, object]], secrets: Secrets) -> list[str]:
    return [
        f"{short_repr(name, _CELL, secrets)[0]}: {cell_text(str(kind), secrets)}"
        for name, kind in columns
    ]


def rows_text(
    names: Sequence[object], rows: Iterable[Sequence[object]], secrets: Secrets, labelled: bool
) -> list[str]:
    """The heading and the rows, a line each."""
    hidden = hide_in_rows(names, rows, secrets, labelled)
    return [" | ".join(cell_text(cell, secrets) for cell in row) for row in (names, *hidden)]


def hide_in_rows(
    names: Sequence[object], rows: Iterable[Sequence[object]], secrets: Secrets, labelled: bool
) -> Iterable[list[object]]:
    """The rows with a marker for each secret. With `labelled`, a row's first cell is its label."""
    columns = list(map(secret_name, names))
    for row in rows:
        label = row_name(row[0]) if row and labelled else ""
        yield [
            _hidden(column or (label if at and type(cell) is str else ""), cell, secrets)
            for at, (column, cell) in enumerate(zip(columns, row, strict=True))
        ]


def _hidden(name: str, cell: Any, secrets: Secrets) -> object:
    """A whole number may be a secret in any type: a column with gaps holds it as a float."""
    is_whole = name and isinstance(cell, Real) and not isinstance(cell, bool) and cell % 1 == 0
    plain = int(cell) if is_whole else cell
    return cell if (shown := hide_if_secret(name, plain, secrets)) is plain else shown


def cell_text(value: Any, secrets: Secrets, limit: int = _CELL) -> str:
    if is_instance(value, "polars", "Series"):
        value = [*value.head(limit)]
    elif is_instance(value, "numpy", "generic") or library(value) & {"datetime", "decimal"}:
        value = str(value).removesuffix(" 00:00:00")
    if isinstance(value, str):
        head = mask_head(value, limit, secrets) + "..." * (len(value) > limit)
        # Quotes show what would be invisible, or be taken for the table's own layout.
        is_plain = head and head.isprintable() and head == head.strip() and "|" not in head
        return head if is_plain else repr(head)
    return short_repr(value, limit, secrets)[0].replace("\n", " ")
