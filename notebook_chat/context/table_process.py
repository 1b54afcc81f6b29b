"""Reading a workbook or a Parquet file, which a child process does."""

import sys
import zipfile
from contextlib import suppress
from typing import Any

from notebook_chat.context.sheets import Sheet, sheet_of
from notebook_chat.conversation.messages import MAX_KEPT_BYTES
from notebook_chat.errors import ChatError
from notebook_chat.values.columns import ArrowColumn
from notebook_chat.values.summaries import COLUMNS_LISTED, FIRST_ROWS, Table, ends, spread, table_of

ADVICE = "Save the table again as CSV, or load it into a variable and mention that."
_MOST_UNPACKED = 200_000_000
_MOST_CELLS = 3_000_000
_MOST_SHEETS = 100
_WHOLE_CELLS = 20_000_000  # of a Parquet file
_WHOLE_BYTES = 150_000_000
_ATTACHED_CELLS = 200_000
_SAMPLED_CHUNKS = 300  # columns of row groups; each costs the decoding of a page
_SAMPLED_CELLS = 500_000
_MOST_FOOTER_ENTRIES = 20_000


def _workbook(path: str) -> list[Sheet]:
    from python_calamine import CalamineWorkbook, PasswordError

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            parts = (each for each in archive.infolist() if each.filename.endswith(".xml"))
            if sum(each.file_size for each in parts) > _MOST_UNPACKED:
                raise ValueError(f"it unpacks to over the limit of {_MOST_UNPACKED // 10**6} MB")
    sheets, cells = [], 0
    try:
        book = CalamineWorkbook.from_path(path)
    except PasswordError:
        raise ValueError("it is encrypted with a password") from None
    if len(book.sheet_names) > _MOST_SHEETS:
        raise ValueError(f"it is over the limit of {_MOST_SHEETS} sheets")
    for name in book.sheet_names:
        grid = book.get_sheet_by_name(name)
        if (cells := cells + grid.height * grid.width) > _MOST_CELLS:
            raise ValueError(f"its sheets span over the limit of {_MOST_CELLS:,} cells")
        sheets.append(sheet_of([list(map(_text, row)) for row in grid.to_python()]))
        sheets[-1].name = name
    return sheets


def _text(cell: object) -> str:
    return str(cell).removesuffix(".0") if type(cell) is float else str(cell)


def _parquet(path: str) -> list[Sheet]:
    import pyarrow
    import pyarrow.compute
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(path, buffer_size=65_536, pre_buffer=False)
    height, fields = file.metadata.num_rows, file.schema_arrow.names
    names = [fields[at] for at in ends(len(fields), COLUMNS_LISTED)]
    groups = {at: file.metadata.row_group(at) for at in range(file.num_row_groups)}
    size = sum(group.total_byte_size for group in groups.values())
    sample = ""
    if height * len(names) <= _WHOLE_CELLS and size <= _WHOLE_BYTES:
        data = file.read(names, use_threads=False)
    else:
        filled = [at for at, group in groups.items() if group.num_rows]
        chosen = {0, *spread(len(filled), max(_SAMPLED_CHUNKS // len(names), 2))}
        most = min(_SAMPLED_CELLS // len(names), _WHOLE_BYTES * height // size // 15)
        rows = max(most // len(chosen), FIRST_ROWS)
        batches = (
            next(file.iter_batches(rows, [filled[at]], names, use_threads=False))
            for at in sorted(chosen)
        )
        data = pyarrow.Table.from_batches(batches)
        sample = (
            f"a sample of {len(data):,} rows, the first of {len(chosen)} of the file's "
            f"{len(filled):,} row groups, which may lack rare values and mislead if it is sorted"
        )
    columns = list(map(ArrowColumn, data.column_names, data.columns))
    sheet = Sheet(table_of(columns, len(fields), len(data)), height, header=names)
    if sample:
        table = sheet.table
        table.sample, table.rows, table.is_cut = sample, table.rows[:FIRST_ROWS], True
        if len(filled) * len(names) <= _MOST_FOOTER_ENTRIES:
            _take_ranges(table, [groups[at] for at in filled])
    elif height * len(fields) <= _ATTACHED_CELLS and names == fields:
        sheet.rows = list(map(list, zip(*(column.values() for column in columns), strict=True)))
    return [sheet]


def _take_ranges(table: Table, groups: list[Any]) -> None:
    """Puts the ranges that a Parquet file records in place of its sample's."""
    places = {groups[0].column(at).path_in_schema: at for at in range(groups[0].num_columns)}
    for name, summary in zip(table.names, table.summaries, strict=False):
        with suppress(Exception):  # they are optional, and Python has no type for some
            records = [group.column(places[name]).statistics for group in groups]
            if summary.extent and all(each.has_min_max for each in records):
                summary.extent = (
                    min(each.min for each in records),
                    max(each.max for each in records),
                )
                summary.is_extent_whole = True


def _read(path: str) -> list[Sheet]:
    sheets = _parquet(path) if path.lower().endswith(".parquet") else _workbook(path)
    cells = (cell for sheet in sheets for row in sheet.rows or () for cell in row)
    if sum(len(str(cell)) + 1 for cell in cells) > MAX_KEPT_BYTES * 3 // 4:
        for sheet in sheets:
            sheet.rows = None if sheet.table.is_cut or sheet.table.summaries else sheet.rows
    return sheets


class _WithoutPandas:
    """pyarrow imports pandas if it can, which takes longer than the reading."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def read(path: str) -> list[Sheet]:
    sys.meta_path.insert(0, _WithoutPandas())
    try:
        return _read(path)
    except MemoryError:
        raise
    except BaseException as error:  # a panic in Rust is no Exception
        cause = str(error)[:300].strip().rstrip(".")
        raise ChatError(f"cannot be read as a table: {cause}.\n{ADVICE}") from None
