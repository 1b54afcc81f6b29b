"""What it costs to describe large tables and table files: python -m benchmarks.tables [GB]"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measuring import print_table
from notebook_chat.text.secrets import Secrets
from notebook_chat.values.describe import describe_variable

ROWS = 10_000_000

# A new process, so that imports count and the peak is the reading's own. VmHWM is Linux's.
READ = """
import os, re, sys, time, psutil, threading
from notebook_chat.context.files import read_path
from notebook_chat.text.secrets import Secrets

def peak(process):
    return int(re.search(r"VmHWM:\\s*(\\d+)", open(f"/proc/{process.pid}/status").read())[1]) / 1000

def watch():
    global reader
    while True:
        time.sleep(0.02)
        for pid in open(f"/proc/{own.pid}/task/{own.pid}/children").read().split():
            try:
                reader = max(reader, peak(psutil.Process(int(pid))))
            except (OSError, TypeError, psutil.Error):
                pass

own, reader = psutil.Process(), 0
threading.Thread(target=watch, daemon=True).start()
wall, cpu = time.perf_counter(), sum(os.times()[:4])
read_path(sys.argv[1], Secrets())
print(1000 * (time.perf_counter() - wall), 1000 * (sum(os.times()[:4]) - cpu), peak(own) + reader)
"""


def sales(rows: int, seed: int = 0) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "price": random.random(rows) * 100,
            "weight": random.random(rows),
            "label": (random.random(rows) < 0.001).astype(int),
            "region": pd.Series(["north", "south", "east"]).array.take(random.integers(0, 3, rows)),
        }
    )


def values() -> Iterator[tuple[str, object]]:
    table = sales(ROWS)
    yield "pandas, 10 million rows of 5 columns", table
    yield "The same, text as objects", table.astype({"region": object})
    yield "The same, text as categories", table.astype({"region": "category"})
    yield "The same in polars", pl.from_pandas(table)
    yield "pandas, 1 million rows of 5 columns", table.head(ROWS // 10)
    yield "polars, 1 million rows of 5 columns", pl.from_pandas(table.head(ROWS // 10))
    yield "pandas, 150 rows of 5 columns", table.head(150)
    yield "pandas, 10,000 rows of 1,000 columns", pd.DataFrame(table.price.values.reshape(-1, 1000))
    yield "numpy, 10 million floats", table.price.to_numpy()


def describing(name: str, value: object) -> list[object]:
    walls, cpus = [], []
    for _ in range(5):
        wall, cpu = time.perf_counter(), time.process_time()
        text = describe_variable("df", value, Secrets()).text
        walls.append(1000 * (time.perf_counter() - wall))
        cpus.append(1000 * (time.process_time() - cpu))
    return [name, median(walls), median(cpus), text.count("spread sample")]


def files(folder: Path, size: float) -> Iterator[Path]:
    table = sales(500_000)
    path, rows = folder / "large.csv", table.to_csv(index=False, header=False).encode()
    with path.open("wb") as file:
        file.write(table.head(0).to_csv(index=False).encode())
        while file.tell() < size:
            file.write(rows)
    yield path
    path, group = folder / "large.parquet", pa.Table.from_pandas(table)
    with pq.ParquetWriter(path, group.schema) as writer:
        while path.stat().st_size < size:
            writer.write_table(group)
    yield path
    table.head(65_000).to_csv(path := folder / "medium.csv", index=False)
    yield path
    table.head(20_000).to_excel(path := folder / "medium.xlsx", index=False)
    yield path


def reading(path: Path) -> list[object]:
    figures = subprocess.check_output([sys.executable, "-c", READ, path], text=True).split()
    size = path.stat().st_size / 1e6
    path.unlink()
    return [path.name, size, *map(float, figures)]


def main() -> None:
    rows = [describing(*each) for each in values()]
    print_table(["Value", "ms", "CPU ms", "Columns sampled"], rows)
    with tempfile.TemporaryDirectory() as folder:
        size = float(sys.argv[1] if sys.argv[1:] else 2) * 1e9
        rows = [reading(path) for path in files(Path(folder), size)]
    print_table(["File", "MB", "ms", "CPU ms", "Peak MB"], rows)


if __name__ == "__main__":
    main()
