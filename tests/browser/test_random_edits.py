"""Random edits in a real page that is never saved. Each request must be what the page shows."""

import os
import random
import re

import pytest

from tests.support.lab import Window
from tests.support.notices import notice

MODELS = "abc"
SEEDS = range(max(int(os.environ.get("NOTEBOOK_CHAT_FUZZ", 500)) // 500, 1))


class Editor:
    """Edits by JupyterLab's own commands, and reads the conversation off the screen."""

    def __init__(self, window, server, seed):
        self.window, self.server, self.chance = window, server, random.Random(seed)
        self.checked = self.longest = 0
        self.answered = {}  # the last reply to each cell and text, which a cleared cell keeps

    def any_cell(self):
        return self.chance.randrange(1, max(len(self.window.cells()), 2))

    def source(self):
        words = f"question {self.chance.randrange(10**6)}\nin two lines"
        return f"%%chat -m lab/{self.chance.choice(MODELS)}\n{words}"

    def command(self, *names):
        def act():
            for name in names:
                # Cell 0 sets the notebook up, and stays where it is.
                if (index := self.any_cell()) > (name in ("move-cell-up", "merge-cell-above")):
                    self.window.act(index, name)

        return act

    def edit(self):
        self.window.edit(self.any_cell(), self.source())

    def split(self):
        index = self.any_cell()
        kind, source, _ = self.window.cells()[index]
        if kind == "code" and "\nin two" in source:
            self.window.split(index, source.index("\nin two"))

    def ask_anew(self):
        index = self.any_cell()
        if self.window.cells()[index][0] == "code":
            self.window.edit(index, self.source())
            self.run(index)

    def ask(self):
        index = self.chance.randint(max(len(self.window.cells()) - 4, 1), len(self.window.cells()))
        self.window.insert(index, self.source())
        self.run(index)

    def shown_above(self, index):
        """The request that the page calls for, with a notice wherever the author changes."""
        turns, author = [], None
        cells, ids = self.window.cells(), self.ids()
        for position, (kind, source, output) in enumerate(cells[: index + 1]):
            first, _, prompt = source.partition("\n")
            if kind != "code" or not first.startswith("%%chat") or not prompt.strip():
                continue
            found = re.search(r"reply \d+ from \w", output)
            reply = found[0] if found else self.answered.get((ids[position], prompt))
            if position == index or reply:
                route = first.split()[-1] if position == index else f"lab/{reply[-1]}"
                told = f"\n\n{notice(author, route)}" if author not in (None, route) else ""
                turns += [("user", prompt.strip("\n") + told), ("assistant", reply)]
                author = route
        return turns[:-1]

    def ids(self):
        return self.window._on_panel("return [...panel.model.cells].map(cell => cell.id)")

    def run(self, index):
        expected, before = self.shown_above(index), len(self.server.requests)
        self.window.run(index)
        (request,) = self.server.requests[before:]
        assert request.turns == expected
        prompt = self.window.cells()[index][1].partition("\n")[2]
        self.answered[self.ids()[index], prompt] = f"reply {request.number} from {request.model}"
        self.checked, self.longest = self.checked + 1, max(self.longest, len(expected))

    def work(self):
        edits = [
            self.edit,
            self.split,
            *[self.command(name) for name in ("move-cell-up", "move-cell-down") * 2],
            self.command("duplicate-below"),
            self.command("delete-cell"),
            self.command("delete-cell", "undo-cell-action"),
            self.command("cut-cell", "paste-cell-below"),
            self.command("copy-cell", "paste-cell-below"),
            self.command("merge-cell-above"),
            self.command("change-cell-to-markdown"),
            self.command("change-cell-to-markdown", "undo-cell-action"),
            self.command("clear-cell-output"),
        ]
        for _ in range(self.chance.randint(1, 2) if len(self.window.cells()) > 4 else 0):
            self.chance.choice(edits)()
        self.chance.choice([self.ask, self.ask, self.ask, self.ask_anew])()


@pytest.mark.fuzz
@pytest.mark.parametrize("seed", SEEDS)
def test_each_request_is_what_the_page_shows_above_its_cell(window, notebook, server, seed):
    path = window.lab.root / notebook("")
    saved, editor = path.read_bytes(), Editor(window, server, seed)
    while editor.checked < 40:
        editor.work()
    assert path.read_bytes() == saved and editor.longest > 30


@pytest.mark.fuzz
@pytest.mark.parametrize("seed", SEEDS)
def test_two_tabs_on_one_kernel_each_send_their_own_page(window, notebook, server, seed):
    name = notebook("%%chat -m lab/a\nin both")
    window.run(1)
    window.save()
    with window.page.context.browser.new_context() as context:
        other = Window(window.lab, context.new_page())
        other.open(name)
        editors = [Editor(window, server, seed), Editor(other, server, seed + 1000)]
        for editor in editors:
            editor.answered = editors[0].answered
        editors[0].answered[editors[0].ids()[1], "in both"] = "reply 1 from a"
        for step in range(20):
            if step == 10:
                window.restart()
                window.run(0)
            editors[step % 2].work()
        assert min(editor.checked for editor in editors) >= 7
