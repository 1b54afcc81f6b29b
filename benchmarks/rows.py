"""One prompt over many rows, beside chatlas's `parallel_chat_structured`, in real kernels.

Run as `python -m benchmarks.rows [cpu] [limit] [growth]`.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

import httpx

from benchmarks import rows_server
from benchmarks.contenders import OURS, PEERS, Contender
from benchmarks.measuring import Bench, Cost, bench, print_table

CHATLAS = next(each for each in PEERS if each.name == "chatlas")
PER_MINUTE = 3000

_PROMPTS = """
def prompts(first, count):
    text = "I was charged twice for my March order and nobody has answered my two emails since."
    return [f"Classify this support ticket {n}: {text}" for n in range(first, first + count)]
"""
_SETUP = {
    OURS.name: """
import dataclasses, notebook_chat
%config ChatMagics.providers = {"lab": {"url": "URL", "remote": True}}
%config ChatMagics.models = {"lab/m": {"context": 128000, "input_price": 0.1, "output_price": 0.4}}
Ticket = dataclasses.make_dataclass("Ticket", [("number", int), ("topic", str), ("urgent", bool)])

async def label(prompts, at_once=None):
    replies = notebook_chat.session().map(prompts, schema=Ticket, concurrency=at_once)
    return [each.value for each in replies]
""",
    CHATLAS.name: """
import pydantic
Ticket = pydantic.create_model("Ticket", number=int, topic=str, urgent=bool)

async def label(prompts, at_once=None):
    options = {"max_active": at_once, "rpm": 10**7} if at_once else {}
    replies = await chatlas.parallel_chat_structured(chat, prompts, Ticket, **options)
    return [each.data for each in replies]
""",
}


@contextmanager
def ready(contender: Contender, url: str) -> Iterator[Bench]:
    with bench(contender, url) as running:
        running.load()
        running.run(_PROMPTS + _SETUP[contender.name].replace("URL", url))
        label(running, 0, 1)
        yield running


def label(running: Bench, first: int, count: int, at_once: int | None = None) -> Cost:
    """Fails unless every row has its own right value."""
    cost = running.run(f"values = await label(prompts({first}, {count}), {at_once})")
    running.run(f"assert [each.number for each in values] == [*range({first}, {first + count})]")
    return cost


def counts(url: str) -> dict[str, int]:
    return httpx.get(f"{url}/counts", trust_env=False).json()


def cpu() -> None:
    with rows_server.running(0.1) as url, ready(OURS, url) as ours, ready(CHATLAS, url) as theirs:
        runs = [[label(each, n * 1000, 1000, 64) for each in (ours, theirs)] for n in range(1, 6)]
    columns = list(zip(*runs, strict=True))
    print_table(
        ["1,000 rows, 64 at a time", OURS.name, CHATLAS.name],
        [
            ["CPU a row, µs", *(median(cost.cpu for cost in each) for each in columns)],
            ["Seconds", *(median(cost.wall for cost in each) / 1000 for each in columns)],
        ],
    )


def limit() -> None:
    """The share of the limit leaves out the rows that a full bucket lets in at the start."""
    table, count = [], 1500
    for contender, delay, burst, retry_after in (
        (OURS, 1.0, 50, True),
        (CHATLAS, 1.0, 50, True),
        (OURS, 0.1, 50, True),
        (CHATLAS, 0.1, 50, True),
        (OURS, 0.1, 50, False),
        (OURS, 0.1, 5, True),
    ):
        with rows_server.running(delay, PER_MINUTE, burst, retry_after) as url:
            with ready(contender, url) as running:
                seconds = label(running, 1, count).wall / 1000
            share = f"{(count - burst) / seconds * 60 / PER_MINUTE:.0%}"
            case = [contender.name, delay, burst, "yes" if retry_after else "no"]
            table.append([*case, seconds, share, counts(url)["refused"]])
    head = ["1,500 rows, defaults", "A reply, s", "Burst", "retry-after"]
    print_table([*head, "Seconds", "Of the limit", "Refused"], table)


def growth() -> None:
    table = []
    for count in (10_000, 100_000):
        with rows_server.running(0.01) as url, ready(OURS, url) as running:
            before = running.megabytes()
            cost, memory = label(running, 1, count), running.megabytes() - before
            sent, again = counts(url)["answered"], label(running, 1, count)
            resent = counts(url)["answered"] - sent
            table.append([f"{count:,}", cost.cpu / 1000, memory, again.wall / 1000, resent])
    print_table(["Rows", "CPU, s", "Added memory, MB", "Re-run, s", "Its requests"], table)


if __name__ == "__main__":
    for measure in (cpu, limit, growth):
        if measure.__name__ in (sys.argv[1:] or [measure.__name__]):
            measure()
