"""A table file: whole if it is small, described if it is large, and both in between."""

import csv
import io
import os
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, BinaryIO

from msgspec.structs import replace

from notebook_chat.context import table_process
from notebook_chat.context.child_process import read_apart, require
from notebook_chat.context.sheets import Rows, Sheet, header_row, sheet_of
from notebook_chat.conversation.messages import MAX_ATTACHED_BYTES, MAX_KEPT_BYTES
from notebook_chat.text.secrets import Secrets, mask, mask_head
from notebook_chat.text.wording import count
from notebook_chat.values.content import Content
from notebook_chat.values.secret_search import search_value
from notebook_chat.values.secret_tables import secret_name
from notebook_chat.values.summaries import FIRST_ROWS, LAST_ROWS, spread
from notebook_chat.values.table_text import hide_in_rows, left_out, table_text

TABLE_ENDINGS = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet")

Decode = Callable[[bytes, str], tuple[str, str]]  # gives a note of the encoding, and the text

_MOST_WHOLE = MAX_KEPT_BYTES - 200_000  # leaves room for the description
_SAMPLE_BYTES = 1_500_000
_HEAD_BYTES = 200_000
_GAP = 9  # line ends between the pieces of a sample


def read_table(path: str, secrets: Secrets, decode: Decode) -> Content:
    if not (size := os.path.getsize(path)):
        return Content("(The file is empty.)")
    with open(path, "rb") as file:
        start = file.read(MAX_ATTACHED_BYTES + 1)
        # Many programs give their text exports the ending .xls.
        is_export = path.lower().endswith(".xls") and not start.startswith((b"\xd0\xcf", b"PK"))
        if not (is_export or path.lower().endswith((".csv", ".tsv"))):
            return _sheets_content(_read_apart(path), secrets)
        file.seek(0)
        is_whole = size <= _MOST_WHOLE
        data = file.read(_MOST_WHOLE) if is_whole else _sample_of(file, size)
    encoding, text = decode(data, path)
    try:
        if is_whole:
            content = _whole_csv(text, os.path.basename(path), secrets)
        else:
            content = _sampled_csv(text, size / len(data), secrets)
    except (csv.Error, ValueError) as error:
        most = len(text) if is_whole else _HEAD_BYTES // 5  # a sample goes on elsewhere
        head, is_cut = mask_head(text, most, secrets, os.path.basename(path)), not is_whole
        note = f"sent as {'the start of its ' * is_cut}text, since it is no table ({error})."
        content = Content(head, clipped=is_cut, note=note)

    def former() -> str:
        is_long = size > MAX_ATTACHED_BYTES
        return f"(The start of a file of {size:,} bytes.)\n" * is_long + "".join(
            decode(start, path)
        )

    return replace(
        content,
        text=encoding + content.text,
        heading=encoding.count("\n") + content.heading,
        note=" ".join([content.note, *(line[1:-1] for line in encoding.splitlines())]).strip(),
        former=former,
    )


def _whole_csv(text: str, name: str, secrets: Secrets) -> Content:
    mark = _delimiter(text)
    sheet = sheet_of(list(_parse(text, mark)), decimal_comma=mark == ";")
    # The file's own text keeps its line numbers. It is masked first, as that learns its secrets.
    masked = mask(text, secrets, name)[0]
    if any(map(secret_name, sheet.header)):
        masked = _as_csv(sheet, secrets, mark)
    if not sheet.table.is_cut:
        return Content(masked)
    title = f"{_description(sheet, secrets)}\n\nThe whole file:\n"
    return Content(title + masked, heading=title.count("\n"))


def _sample_of(file: BinaryIO, size: int) -> bytes:
    """Whole lines from the start, from places all through the file, and from the end."""
    head = file.read(_HEAD_BYTES)
    end = b"\r" if b"\r" in head and b"\n" not in head else b"\n"
    end = {b"\xff\xfe": end + b"\0", b"\xfe\xff": b"\0" + end}.get(head[:2], end)
    length = max(1500, 8 * len(head) // (head.count(end) + 1))
    pieces = [head.rpartition(end)[0] or head]
    for place in spread(size - length, _SAMPLE_BYTES // length):
        file.seek(place)
        pieces.append(file.read(length).partition(end)[2].rpartition(end)[0])
    file.seek(max(size - 2 * length, 0))
    return (end * _GAP).join([*pieces, file.read(2 * length).partition(end)[2]])


def _sampled_csv(text: str, scale: float, secrets: Secrets) -> Content:
    """`scale` is how many times larger the file is than the text."""
    mark = _delimiter(text)
    head, *pieces = (list(filter(any, _parse(each, mark))) for each in text.split("\n" * _GAP))
    top = head[: header_row(head) + 1]
    width = len(top[-1]) if top else 0
    # A piece may begin inside a quoted cell, and its rows then have another width.
    *middle, last = [[row for row in piece if len(row) == width] for piece in pieces] or [[]]
    rows = [row for piece in middle for row in piece]
    if not rows:
        raise ValueError("its rows differ in length")
    sheet = sheet_of(top + rows, mark == ";")
    # Only the spread rows are counted, since the start would outweigh the rest of a sorted file.
    first = head[len(top) :][:FIRST_ROWS]
    shown = first + last[-LAST_ROWS:] * (len(first) == FIRST_ROWS)
    edges = sheet_of(top + [row[:width] for row in shown], mark == ";")
    found = sum(map(len, (head, *pieces)))
    sheet.height, sheet.rows = int(float(f"{found * scale:.2g}")), None
    table = sheet.table
    table.rows, table.is_cut = edges.table.rows, True
    table.sample = (
        f"a sample of {len(rows):,} rows from all over the file, which may lack rare values"
    )
    return Content(_description(sheet, secrets, "about "), note=left_out(table))


def _parse(text: str, mark: str) -> Iterable[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=mark)


def _delimiter(text: str) -> str:
    """The mark that gives most rows one width. csv.Sniffer fails on titles and decimal commas."""

    def agreement(mark: str) -> int:
        widths = [len(row) for row in islice(_parse(text[:100_000], mark), 100) if row]
        divided = Counter(width for width in widths if width > 1)
        return max(divided.values(), default=0) * (3 * divided.total() >= len(widths))

    return max("\t;,|", key=agreement)


def _read_apart(path: str) -> list[Sheet]:
    require("pyarrow" if path.lower().endswith(".parquet") else "python_calamine", path)
    sheets: list[Sheet] = read_apart(table_process.__name__, path, path, table_process.ADVICE)
    return sheets


def _sheets_content(sheets: list[Sheet], secrets: Secrets) -> Content:
    """Small sheets and descriptions come first, as the start is what a small window is sure of."""
    first, later, notes = [], [], []
    for sheet in sheets:
        title = f"Sheet {sheet.name!r}:\n" * bool(sheet.name)
        rows = "" if sheet.rows is None else _as_csv(sheet, secrets, ",") or "(empty)\n"
        if rows and not sheet.table.is_cut:
            first.append(title + rows)
            continue
        first.append(f"{title}{_description(sheet, secrets)}\n")
        if rows:
            later.append(f"{title}All rows:\n{rows}")
        else:
            notes.append(f"sheet {sheet.name!r} " * bool(sheet.name) + left_out(sheet.table))
    more = f" So were {count(len(notes) - 1, 'more sheet')}." * (len(notes) > 1)
    return Content("\n".join(first + later).rstrip(), note="".join(notes[:1]) + more)


def _description(sheet: Sheet, secrets: Secrets, about: str = "") -> str:
    table = sheet.table
    for row in table.rows:  # secrets may lie in nested cells
        search_value("", [cell for cell in row if isinstance(cell, dict | list)], secrets)
    lines = [f"A table of {about}{count(sheet.height, 'row')} and {count(table.width, 'column')}"]
    lines += [f"Above it: {mask_head(' '.join(row).strip(), 300, secrets)}" for row in sheet.above]
    return "\n".join([*lines, table_text(table, secrets)])


def _as_csv(sheet: Sheet, secrets: Secrets, mark: str) -> str:
    """All of a sheet as masked text."""
    rows: Iterable[list[Any]] = sheet.rows or []
    if any(map(secret_name, sheet.header)):
        rows = hide_in_rows(sheet.header, rows, secrets, labelled=False)
    top: Rows = [[cell for cell in row if cell] for row in sheet.above]
    writer = csv.writer(text := io.StringIO(), delimiter=mark, lineterminator="\n")
    writer.writerows([*top, *filter(None, [sheet.header]), *rows])
    return mask(text.getvalue(), secrets, "sheet.csv")[0]
