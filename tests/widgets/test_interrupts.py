"""Real interrupts at random moments of a cell's life. The next cell always works."""

import os
import random
import re
import signal
import time

import pytest

from notebook_chat import Session
from tests.support.server import Script
from tests.widgets.driver import reply_of

FUZZ = int(os.environ.get("NOTEBOOK_CHAT_FUZZ", "0"))
SLOW = {"text": "A reply that takes a while. " * 3, "delay": 0.002}
CELLS = {
    "%%chat\nquick @rows": [],
    "%%chat --to answer\nslow": [SLOW],
    "%%chat -m lab/a -m lab/b\nboth": [SLOW, SLOW],
    "%%chat --tools\ncode": [{"calls": [("run_python", {"code": "rows.append(1)"})]}],
    "import notebook_chat\nnotebook_chat.session().ask('asked')": [SLOW],
    "%chat": [],
    "%chat trajectory": [],
    "%chat model lab/b": [],
    "%chat compact": [],
    "rows": [],
}


def interrupt_after(user, seconds):
    time.sleep(seconds)
    os.kill(user.kernel.manager.provisioner.pid, signal.SIGINT)
    # ipykernel sends no reply to a cell if the interrupt lands in its own code.
    user.settle()


def check_next_cell(user, server):
    server._scripts.clear()
    cell = user.run("%%chat --to answer -m lab/next\nnext")
    # IPython 8 says this by itself, after an interrupt that kept it from counting a cell.
    said = re.sub(r"ERROR! Session/line number was not unique.*\n?", "", cell.stream)
    assert cell.status == "ok" and not said, cell.error + said
    answer = user.kernel.value("answer")
    assert answer.endswith("from next") and answer in reply_of(cell)
    assert user.until(lambda: len(user.labelled("Regenerate")) == 1)
    assert not user.labelled("Stop")


@pytest.mark.fuzz
@pytest.mark.parametrize("seed", range(max(3, FUZZ // 250)))
def test_the_cell_after_an_interrupt_works(user, server, seed):
    chance = random.Random(seed)
    user.run('rows = []\n%config ChatMagics.run_code = "always"')
    # The first cells of a kernel import what they need, and take longer.
    for longest in [0.5, 0.3, 0.1, *[0.02, 0.02, 0.06] * 9]:
        code = chance.choice(list(CELLS))
        server.script(*(Script(**each) for each in CELLS[code]))
        user.start(code)
        interrupt_after(user, chance.uniform(0, longest))
        check_next_cell(user, server)
        if chance.random() < 0.2:
            server.script(Script(**SLOW))
            user.click("Regenerate")
            interrupt_after(user, chance.uniform(0, 0.05))
            check_next_cell(user, server)

    shown = user.kernel.value("answer")
    user.click("Regenerate")
    user.until(lambda: user.kernel.value("answer") != shown)
    assert server.rejections == []
    (log,) = user.kernel.cwd.glob(".notebook_chat/*.jsonl")
    assert Session(log).messages[-1].text.endswith("from next")
