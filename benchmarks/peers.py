"""notebook_chat beside its peers and a bare script, in real kernels against one server.

Run as `python -m benchmarks.peers [NAME ...]`. The first run installs each into `.tools/`.
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import certifi
import trustme

from benchmarks import server
from benchmarks.contenders import BARE, OURS, PEERS, Contender
from benchmarks.measuring import Bench, bench, print_table

MEASURES = (
    "Load and first reply, ms",
    "The same over https, ms",
    "Added memory, MB",
    "Turns 2 to 21, ms",
    "Turn 200, ms",
    "5,000 chunks: kernel CPU, ms",
    "5,000 chunks: kB to the browser",
    "First token shown, ms after it is sent",
    "The same if it is sent at once, ms",
)


def cold_start(contender: Contender, url: str, **variables: str) -> tuple[float, float]:
    times, sizes = [], []
    for _ in range(7):
        with bench(contender, url, **variables) as running:
            before = running.megabytes()
            times.append(running.load().wall + running.ask("question 1").wall)
            sizes.append(running.megabytes() - before)
    return median(times), median(sizes)


def first_token(running: Bench, wait: float) -> float:
    began, messages = time.perf_counter(), running.kernel.messages
    messages.clear()
    running.start(running.contender.cell(f"slowly <40 paragraph 0.02 {wait}>"))
    running.kernel.pump_until(lambda: any("Reply" in str(each["content"]) for each in messages))
    shown = time.perf_counter() - began - wait
    running.kernel.wait()
    return shown * 1000


def measure(contender: Contender, url: str, secure_url: str, bundle: Path) -> list[float | None]:
    start, memory = cold_start(contender, url)
    trust = {"SSL_CERT_FILE": str(bundle), "REQUESTS_CA_BUNDLE": str(bundle)}
    secure_start, _ = cold_start(contender, secure_url, **trust)
    with bench(contender, url) as running:
        running.load()
        turns = [running.ask(f"question {number}").wall for number in range(1, 205)]
    figures: list[float | None] = [start, secure_start, memory]
    figures += [median(turns[1:21]), median(turns[195:])]
    if not contender.streams:
        return figures + [None] * 4
    with bench(contender, url) as running:
        running.load()
        running.ask("question 1")
        costs = [running.ask(f"{n} <5000 mixed 0.001 0>", weigh=True) for n in range(3)]
        figures += [median(cost.cpu for cost in costs), median(cost.kilobytes for cost in costs)]
        return figures + [median(first_token(running, wait) for _ in range(5)) for wait in (0.3, 0)]


def main(names: list[str]) -> None:
    contenders = [each for each in (OURS, BARE, *PEERS) if not names or each.name in names]
    with tempfile.TemporaryDirectory() as folder:
        # The usual authorities and one more, so that loading them costs what it does for users.
        authority, pem, bundle = trustme.CA(), Path(folder, "server.pem"), Path(folder, "ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(str(pem))
        bundle.write_bytes(Path(certifi.where()).read_bytes() + authority.cert_pem.bytes())
        with server.running() as url, server.running(pem) as secure_url:
            columns = [measure(each, url, secure_url, bundle) for each in contenders]
    print_table(
        ["", *(each.name for each in contenders)], list(zip(MEASURES, *columns, strict=True))
    )


if __name__ == "__main__":
    main(sys.argv[1:])
