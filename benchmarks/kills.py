"""Kills a chatting process at random moments, and checks that no finished turn is lost.

Run as `python -m benchmarks.kills [ROUNDS]`.
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from notebook_chat import Session
from tests.support.notices import check_history
from tests.support.server import Script, ScriptedServer

CHATTER = """
import sys
import notebook_chat

@notebook_chat.tool
def look() -> str:
    "Looks."
    return "seen"

path, url, name = sys.argv[1:]
session = notebook_chat.Session(path, providers={"lab": {"url": url}})
for number in range(1000):
    prompt = f"{name}.{number}"
    reply = session.ask(prompt, model=f"lab/m{number % 3}", tools=True)
    print(prompt, len(reply.text), flush=True)
"""


def kill_repeatedly(rounds: int, seed: int = 0) -> tuple[int, int]:
    """Returns how many turns had finished, and how many the kills cut short."""
    chance = random.Random(seed)
    finished: dict[str, int] = {}
    with tempfile.TemporaryDirectory() as folder, ScriptedServer() as server:
        path = Path(folder, "chat.jsonl")
        for number in range(rounds):
            for _ in range(20):
                calls = [("look", {})] * chance.choice([0, 0, 2])
                server.script(Script("word " * chance.randint(1, 20), calls=calls, delay=0.001))
            command = [sys.executable, "-c", CHATTER, str(path), server.url(), str(number)]
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
                assert child.stdout
                first = child.stdout.readline()
                assert first, "the process could not go on with the log"
                time.sleep(chance.uniform(0, 0.08))
                child.kill()
                for line in (first + child.stdout.read()).split("\n")[:-1]:
                    prompt, length = line.split()
                    finished[prompt] = int(length)
            session = Session(path)
            _check(session, finished)
            server.requests.clear()
        assert server.rejections == []
        assert list(Path(folder).glob("*.jsonl")) == [path]
    ends = [
        event
        for event in session._conversation.log.contents.versions.values()
        if event.status == "crashed"
    ]
    return len(finished), len(ends)


def _check(session: Session, finished: dict[str, int]) -> None:
    check_history(session.messages)
    replies = {
        passage[0].message.text: len(passage[-1].message.text)
        for passage in session._conversation.sync_history().passages
    }
    lost = [prompt for prompt, length in finished.items() if replies.get(prompt) != length]
    assert not lost, f"finished turns were lost: {lost}"


if __name__ == "__main__":
    kills = int(sys.argv[1]) if sys.argv[1:] else 200
    turns, cut_short = kill_repeatedly(kills)
    print(
        f"{kills} kills, {cut_short} of them inside a turn: all {turns} finished turns are intact"
    )
