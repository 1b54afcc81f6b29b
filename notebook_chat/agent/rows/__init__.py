"""One prompt over many rows: each is asked alone, many at a time, and none is paid for twice."""

from notebook_chat.agent.rows.run import RowsOutcome, run_rows

__all__ = ["RowsOutcome", "run_rows"]
