"""A table as log format 1 described it, by which its recorded turns are known. Never sent."""

from typing import Any

from notebook_chat.text.secrets import Secrets
from notebook_chat.values.reprs import short_repr
from notebook_chat.values.table_text import rows_text, schema_entries


def former_table(value: Any, secrets: Secrets) -> str:
    """What followed the shape and the index of a pandas or polars table or series."""
    table = value.to_frame() if len(value.shape) == 1 else value
    height, width = table.shape
    counted = min(height, 5_000_000 // max(min(width, 200), 1))
    names, positions = list(table.columns[:200]), range(height if height <= 20 else 10)
    if is_pandas := hasattr(type(table), "iloc"):
        columns = [table.iloc[:counted, at].array for at in range(len(names))]
        gaps = [int(column.isna().sum()) for column in columns]
        heading, shown = [index_heading(table), *names[:30]], [table.index, *columns[:30]]
    else:
        columns = [table.to_series(at).head(counted) for at in range(len(names))]
        gaps = [(c.fill_nan(None) if c.dtype.is_float() else c).null_count() for c in columns]
        heading, shown = names[:30], columns[:30]
    lines = [former_schema(list(zip(names, table.dtypes, strict=False)), width, secrets)]
    if height > 20:
        pairs = zip(names, gaps, strict=True)
        entries = [f"{short_repr(name, 100, secrets)[0]}: {gap:,}" for name, gap in pairs if gap]
        where = f" in the first {counted:,} rows" if counted < height else ""
        lines.append(f"Missing values{where}: {', '.join(entries) or 'none in these columns'}")
    lines.append("First 10 rows:" if height > 20 else "All rows:")
    rows = [[column[at] for column in shown] for at in positions]
    return "\n".join(lines + rows_text(heading, rows, secrets, is_pandas))


def former_schema(columns: list[tuple[object, object]], width: int, secrets: Secrets) -> str:
    more = f", ... {width - 200:,} more" * (width > 200)
    return f"Columns: {', '.join(schema_entries(columns[:200], secrets))}{more}"


def index_heading(table: Any) -> str:
    return ", ".join(str(name) for name in table.index.names if name is not None) or "(index)"
