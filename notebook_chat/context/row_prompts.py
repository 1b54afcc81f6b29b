"""The prompt for each row, from a template with `@row` and `@row.COLUMN`."""

import re
from collections.abc import Iterator

from notebook_chat.context.parser import RUN, readings
from notebook_chat.errors import ChatError
from notebook_chat.text.secrets import Secrets
from notebook_chat.text.wording import did_you_mean, some
from notebook_chat.values.reprs import hide_if_secret, is_instance
from notebook_chat.values.rows import Rows, is_missing
from notebook_chat.values.secret_tables import row_name, secret_name

# Unlike other mentions these count in code too, as a fence is a natural place for a row.
_MENTION = re.compile(rf'(?<![A-Za-z0-9])@(?:(?:row\.["“]|["“]row\.)([^"”\n]+)["”]|(?=row){RUN})')
_MISSING = "(missing)"

Cells = list[str | None]


def row_prompts(rows: Rows, template: str, secrets: Secrets, appended: str = "") -> Cells:
    """None stands for a row in which all that the template mentions is missing."""
    mentions = list(_mentions(rows, template))
    if not mentions:
        raise ChatError(
            "The prompt does not mention the row, so every row would be asked the same.\n"
            "Write @row for all of it, or @row.COLUMN for one value."
        )
    cells = {at: _cells(rows, at, secrets) for at in {at for *_, at in mentions}}
    starts, ends = [start for start, _, _ in mentions], [end for _, end, _ in mentions]
    *texts, last = (template[a:b] for a, b in zip([0, *ends], [*starts, None], strict=True))
    prompts: Cells = []
    for row in zip(*(cells[at] for *_, at in mentions), strict=True):
        filled = (text + (cell or _MISSING) for text, cell in zip(texts, row, strict=True))
        prompts.append("".join(filled) + last + appended if any(row) else None)
    return prompts


def without_row(rows: Rows, template: str) -> str:
    """The template with its mentions of the row blanked out, for finding the other mentions."""
    for start, end, _ in list(_mentions(rows, template)):
        template = template[:start] + " " * (end - start) + template[end:]
    return template


def _mentions(rows: Rows, template: str) -> Iterator[tuple[int, int, int | None]]:
    """Start, end, and the column's position, or none for the whole row."""
    names = list(map(str, rows.labels))
    for match in _MENTION.finditer(template):
        if name := match[1]:
            yield *match.span(), _position(rows, name)
        elif re.match(r"@row\.\w", match[0]):
            meant = [each[5:] for each in readings(match[0]) if each[5:]]
            name = next((each for each in meant if each in names), meant[0])
            yield match.start(), match.start() + 5 + len(name), _position(rows, name)
        elif "@row" in readings(match[0]):
            yield match.start(), match.start() + 4, None


def _position(rows: Rows, name: str) -> int:
    names = list(map(str, rows.labels))
    if names.count(name) > 1:
        raise ChatError(f"{rows.name} has more than one column {name!r}. Rename one.")
    if name in names or not (rows.count or rows.is_table):  # an empty list may be one of dicts
        return names.index(name) if name in names else 0
    if not rows.is_table:
        raise ChatError(f"{rows.name} has no columns, so it has no {name!r}. Write @row alone.")
    raise ChatError(
        f"{rows.name} has no column {name!r}.{did_you_mean(name, names)}\n"
        f'It has: {some(names, 30)}. Quote a name that has spaces: @row."a name".'
    )


def _cells(rows: Rows, position: int | None, secrets: Secrets) -> Cells:
    if position is None and rows.is_table:
        columns = [_cells(rows, at, secrets) for at in range(len(rows.labels))]
        whole = zip(*columns, strict=True) if columns else [()] * rows.count
        return [_lines(rows.labels, row) if any(row) else None for row in whole]
    values = rows.column(position or 0)
    if name := secret_name(rows.labels[position or 0]):
        values = [hide_if_secret(name, value, secrets) for value in values]
    for at, label in enumerate(rows.index()):
        if name := row_name(label):
            values[at] = hide_if_secret(name, values[at], secrets)
    return list(map(_text, values))


def _lines(labels: list[object], row: tuple[str | None, ...]) -> str:
    pairs = zip(labels, row, strict=True)
    return "\n".join(f"{label}: {cell or _MISSING}" for label, cell in pairs)


def _text(value: object) -> str | None:
    if isinstance(value, str):
        return value if value.strip() else None
    if is_instance(value, "numpy", "ndarray"):
        value = value.tolist()  # type: ignore[attr-defined]  # its own text leaves items out
    return None if is_missing(value) else str(value)
