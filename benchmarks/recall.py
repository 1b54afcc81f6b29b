"""What a small window remembers after a switch, and what that costs.

    python -m benchmarks.recall evidence FOLDER
    python -m benchmarks.recall facts [ROUTE]
    python -m benchmarks.recall cost

FOLDER holds conversations as JSON files. In each, `lines` alternate as prompt and reply, and each
of `questions` has a `question` and the texts of its `evidence`.
"""

import json
import random
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import product, zip_longest
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.logs import write_log
from benchmarks.measuring import print_table
from benchmarks.server import reply_text
from notebook_chat import Session
from tests.support.environment import no_providers
from tests.support.server import Script, ScriptedServer

SMALL = {"context": 8192, "max_output": 512}
# It takes all the room that a summary may, and holds no evidence.
LONG_SUMMARY = "Nothing of note was said here. " * 400


@contextmanager
def opened(path: Path, **settings: Any) -> Iterator[tuple[Session, ScriptedServer]]:
    with no_providers(), ScriptedServer() as server:
        providers = {"lab": {"url": server.url()}}
        with Session(path, model="lab/big", providers=providers, **settings) as session:
            yield session, server


def talk(path: Path, lines: Sequence[str]) -> None:
    with opened(path) as (session, server):
        for prompt, reply in zip_longest(lines[::2], lines[1::2], fillvalue="OK."):
            server.script(Script(reply, chunk=5000))
            session.ask(prompt)
            server.requests.clear()


def found(path: Path, questions: list[dict[str, Any]], *, aside: bool, **settings: Any) -> int:
    """How many questions have all their evidence in the request."""
    copy = path.with_name(f"{time.time_ns()}.jsonl")
    copy.write_bytes(path.read_bytes())
    total = 0
    with opened(copy, models={"lab/small": SMALL}, **settings) as (session, server):
        server._next_script = lambda request: Script(
            LONG_SUMMARY if "Write a summary" in request.turns[-1][1] else "OK.", chunk=5000
        )
        for each in questions:
            session.ask(each["question"], model="lab/small", aside=aside)
            request = server.requests[-1]
            sent = "\n".join([request.system, *(text for _, text in request.turns)])
            total += all(text.strip() in sent for text in each["evidence"])
            server.requests.clear()
    return total


def evidence(scratch: Path, folder: str) -> None:
    ways = {
        "Recall, each question by itself": {"aside": True},
        "Recall, the questions one after another": {"aside": False},
        "`recall = 0`": {"aside": True, "recall": 0},
        '`history = "truncate"`': {"aside": True, "history": "truncate"},
    }
    totals, asked = dict.fromkeys(ways, 0), 0
    for file in sorted(Path(folder).glob("*.json")):
        conversation, path = json.loads(file.read_bytes()), scratch / f"{file.stem}.jsonl"
        talk(path, conversation["lines"])
        asked += len(conversation["questions"])
        for name, way in ways.items():
            totals[name] += found(path, conversation["questions"], **way)
    rows = [(name, f"{total} of {asked}", f"{total / asked:.1%}") for name, total in totals.items()]
    print_table(("", "Questions", "Share"), rows)


THINGS = """backup server; billing database; design team; test cluster; office printer; mobile app;
sales dashboard; build robot; summer intern; data lake; support rota; search index; mail gateway;
sensor network; payroll export; staging site; fraud model; video archive; price list; user survey;
night job; cache layer; web shop; lab freezer; field laptop; press kit; audit log; chat bot;
map service; tax report"""
NAMES = """Heron Juniper Basalt Marlin Saffron Tundra Quartz Falcon Willow Cobalt Nimbus Otter
Pepper Sierra Tango Umber Violet Walnut Yarrow Zephyr Amber Birch Cedar Dingo Ember Fjord Garnet
Hazel Indigo Jasper"""


def facts(scratch: Path, route: str = "local/smollm2-360m") -> None:
    """Plants 30 facts, talks on, and asks a real model on a 2,048-token window for each."""
    things = [" ".join(thing.split()) for thing in THINGS.split(";")]
    names = random.Random(0).sample(NAMES.split(), len(things))
    lines = []
    for thing, name in zip(things, names, strict=True):
        lines += [f"For the record, the code name of the {thing} is {name}.", "Noted."]
    for number in range(20):
        lines += [
            f"How do I average table {number} by region?",
            reply_text(number, 80, "paragraph"),
        ]
    talk(path := scratch / "facts.jsonl", lines)
    rows = []
    for recall in (8000, 0):
        (copy := scratch / f"{recall}.jsonl").write_bytes(path.read_bytes())
        models = {route: {"context": 2048, "max_output": 256}}
        with opened(copy, models=models, summary_model=route, recall=recall) as (session, _):
            right = 0
            for thing, name in zip(things, names, strict=True):
                question = f"What is the code name of the {thing}?"
                reply = session.ask(question, model=route, aside=True, max_output=40).text
                right += [each for each in names if each in reply] == [name]
        rows.append((f"`recall = {recall}`", f"{right} of {len(things)}"))
    print_table((route, "Right"), rows)


def cost(scratch: Path) -> None:
    rows = []
    for turns in (1000, 2000, 4000):
        times: dict[int, list[float]] = {8000: [], 0: []}
        with ExitStack() as stack:
            sessions = {}
            for recall in times:
                path = write_log(scratch / f"{turns}-{recall}.jsonl", turns, "lab/big")
                settings = {"models": {"lab/small": {"context": 32_768}}, "recall": recall}
                sessions[recall] = stack.enter_context(opened(path, **settings))[0]
            for number, recall in product(range(41), times):
                prompt = f"Why did the counts of amount{number * 17}_0 differ by region?"
                began = time.perf_counter()
                sessions[recall].ask(prompt, model="lab/small")
                times[recall].append((time.perf_counter() - began) * 1000)
        warm, without = (median(each[1:]) for each in times.values())
        rows.append((f"{turns:,}", without, warm, warm - without, times[8000][0] - times[0][0]))
    print_table(("Turns", "Without, ms", "With", "Added", "Added to the first turn"), rows)


if __name__ == "__main__":
    measures = {each.__name__: each for each in (evidence, facts, cost)}
    if sys.argv[1:2] not in ([name] for name in measures):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        measures[sys.argv[1]](Path(temporary), *sys.argv[2:])
