"""How costs grow with the reply, the conversation and the notebook.

Run as `python -m benchmarks.growth`.
"""

import json
import time
from collections.abc import Iterator
from statistics import median

from benchmarks import server
from benchmarks.contenders import BARE, OURS
from benchmarks.logs import write_log
from benchmarks.measuring import bench, print_table

Row = tuple[str, float, str, float]


def long_replies(url: str) -> Iterator[Row]:
    for shape in server.SHAPES:
        with bench(OURS, url) as running:
            running.load()
            running.ask("<500 mixed 0.001 0>")
            short = median(running.ask(f"{n} <5000 {shape} 0.001 0>").cpu for n in range(3))
            long = running.ask(f"<50000 {shape} 0.001 0>").cpu
        yield f"50,000 chunks ({shape}): kernel CPU, ms", long, "5,000 chunks", short


def long_conversation(url: str) -> Iterator[Row]:
    with bench(BARE, url) as running:
        running.load()
        bare = [running.ask(f"question {number}").wall for number in range(2004)]
    with bench(OURS, url) as running:
        running.load()
        turns, sizes = [], []
        for number in range(2004):
            turns.append(running.ask(f"question {number}", f"turn-{number}").wall)
            sizes.append(sum(log.stat().st_size for log in running.folder.glob(".*/*.jsonl")))
        replays = [running.ask(f"question {n}", f"turn-{n}").wall for n in range(1, 21)]
    yield "Turn 2,000, ms", median(turns[1995:]), "the bare script's", median(bare[1995:])
    yield "Log after 2,000 turns, kB", sizes[1999] / 1000, "after 200", sizes[199] / 1000
    yield "Replaying a cell, ms", median(replays), "a warm turn", median(turns[1:21])


def long_log(url: str) -> Iterator[Row]:
    samples = []
    for _ in range(5):
        with bench(OURS, url) as running:
            path = write_log(running.folder / "long.jsonl", 10_000)
            began = time.perf_counter()
            parsed = list(map(json.loads, path.read_bytes().splitlines()))
            parsing = (time.perf_counter() - began) * 1000
            del parsed
            running.load()
            running.ask("question")
            opening = running.run("%chat open long.jsonl").wall
            panel = running.run("%chat").wall
            running.run("%chat trajectory")
            search = running.change("Search", "question 9876", shows="question 9876")
            samples.append((parsing, opening, panel, search))
    parsing, *costs = map(median, zip(*samples, strict=True))
    for name, cost in zip(("Opening it", "The panel", "A search"), costs, strict=True):
        yield f"10,000 turns. {name}, ms", cost, "parsing it with `json`", parsing


def ordinary_cells(url: str) -> Iterator[Row]:
    picture = {"output_type": "display_data", "metadata": {}, "data": {"image/png": "A" * 250_000}}
    cells = [
        {"id": f"cell-{n}", "cell_type": "code", "source": "x", "outputs": [picture]}
        for n in range(200)
    ]
    with bench(OURS, url) as loaded, bench(OURS, url) as plain:
        (loaded.folder / "bench.ipynb").write_text(json.dumps({"cells": cells}))
        loaded.load()
        loaded.ask("question")
        code = "total = sum(range(1000))\nprint(total)"
        pairs = [(loaded.run(code).wall, plain.run(code).wall) for _ in range(2000)]
    extended, bare = map(median, zip(*pairs, strict=True))
    yield "An ordinary cell beside a 50 MB notebook, µs", extended * 1e3, "not loaded", bare * 1e3


if __name__ == "__main__":
    parts = (long_replies, long_conversation, long_log, ordinary_cells)
    with server.running() as base:
        rows = [row for part in parts for row in part(base)]
    print_table(
        ("Measure", "Cost", "Against", "Its cost", "Ratio"),
        [(*row, f"{row[1] / row[3]:.2f}") for row in rows],
    )
