"""Every other feature on a small and a large input, through the magics, Python and widgets.

Run as `python -m benchmarks.features`. The server is the tests' one, which speaks all five
protocols and checks each request, so its own time is in the figures.
"""

from collections.abc import Iterator
from itertools import count
from statistics import median

from benchmarks.contenders import OURS
from benchmarks.logs import write_log
from benchmarks.measuring import Bench, bench, print_table
from notebook_chat.client.protocols import PROTOCOLS
from tests.support.server import ScriptedServer

SIZES = {"Small": (10, 100, 300), "Large": (1000, 10_000_000, 4000)}  # turns, rows, pixels
_numbers = count()

DATA = """\
import io, numpy, pandas, polars, PIL.Image, notebook_chat
array = numpy.random.default_rng(0).random((ROWS, 12))
frame = pandas.DataFrame(array, copy=False)
table, items = polars.DataFrame({"a": array[:, 0]}), list(range(ROWS))
with open("rows.csv", "w") as file:
    frame.head(20_000).to_csv(file)
    file.truncate(ROWS * 200)  # most of the large one is a hole, and is never read
noise = numpy.random.default_rng(0).integers(0, 255, (SIDE // 10, SIDE // 10, 3), "uint8")
PIL.Image.fromarray(noise).resize((SIDE, SIDE * 3 // 4)).save("photo.jpg")
"""


def repeated(running: Bench, code: str) -> float:
    """`NEW` in the code becomes a new number each time, so that nothing is replayed."""
    return median(running.run(code.replace("NEW", str(next(_numbers)))).wall for _ in range(5))


def conversation(running: Bench, server: ScriptedServer, turns: int) -> Iterator[tuple[str, float]]:
    write_log(running.folder / "talk.jsonl", turns)
    running.run("%chat open talk.jsonl\nimport notebook_chat\ns = notebook_chat.session()")
    for protocol in PROTOCOLS:
        running.run(f"%chat connect {protocol} {server.url(protocol)} --protocol {protocol}")
        yield f"`%%chat` over {protocol}", repeated(running, f"%%chat -m {protocol}/m\nNEW")
    yield "`session().ask`", repeated(running, "s.ask('NEW')")
    yield "A switch by `%chat model`", repeated(running, "%chat model lab/mNEW")
    running.ask("and now")
    yield "A switch by the dropdown", running.pick("gemini/m", shows="History is kept")
    yield "Opening the Chat tab", running.change("Chat", True, shows="and now")
    yield "Comparing three models", repeated(running, "%%chat -m lab/a -m lab/b -m lab/c\nNEW")
    for command in ("preview", "request", "usage", "trajectory", "sessions"):
        yield f"`%chat {command}`", repeated(running, f"%chat {command}")
    for suffix in ("md", "html", "json"):
        yield f"`%chat export` to .{suffix}", repeated(running, f"%chat export NEW.{suffix}")
    running.run('%config ChatMagics.models = {"lab/small": {"context": 2048}}')
    yield "A turn that needs a summary", running.run("%%chat -m lab/small\nshort").wall
    yield "`%chat compact`", running.run("%chat compact").wall
    yield "`%chat forget 1 --purge`", running.run("%chat forget 1 --purge").wall


def mentions(running: Bench, rows: int, side: int) -> Iterator[tuple[str, float]]:
    running.run(DATA.replace("ROWS", str(rows)).replace("SIDE", str(side)))
    kinds = {
        "frame": "a pandas table",
        "table": "a polars table",
        "array": "an array",
        "items": "a list",
        "rows.csv": "a text file",
        "photo.jpg": "an image",
    }
    for name, kind in kinds.items():
        running.run("%chat new")
        yield f"A turn that mentions {kind}", repeated(running, f"%%chat\nNEW @{name}")


if __name__ == "__main__":
    columns = []
    for turns, rows, side in SIZES.values():
        with ScriptedServer() as scripted, bench(OURS, scripted.url(), own=True) as kernel:
            kernel.load()
            figures = dict(conversation(kernel, scripted, turns))
            columns.append(figures | dict(mentions(kernel, rows, side)))
    print_table(["ms", *SIZES], [(name, *(c[name] for c in columns)) for name in columns[0]])
