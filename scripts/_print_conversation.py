"""Runs a notebook, and prints each chat cell's prompt and what it shows."""

import sys
import textwrap
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError


def print_cell(cell: Any, **_: Any) -> None:
    magic, _, prompt = cell.source.partition("\n")
    if magic.startswith("%%chat"):
        print(f"\n{textwrap.indent(prompt, '> ')}\n")
        for output in cell.outputs:
            print(output.get("data", {}).get("text/plain", ""), flush=True)
    else:
        printed = "".join(output.get("text", "") for output in cell.outputs)
        for line in printed.splitlines():
            if line.startswith("Model: "):
                print(f"\n=== {line}", flush=True)


path = Path(sys.argv[1])
client = NotebookClient(
    nbformat.read(path, 4),
    resources={"metadata": {"path": path.parent}},
    on_cell_executed=print_cell,
    extra_arguments=["--log-level=ERROR"],
)
try:
    client.execute()
except CellExecutionError as error:
    sys.exit(f"{error.ename}: {error.evalue}")
