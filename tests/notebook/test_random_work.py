"""Random work on a notebook, with every request checked against what its page shows."""

import os
import random
import re
from itertools import count

import pytest

from tests.support.front_end import MARKDOWN
from tests.support.notices import NOTICE, check_history, check_request

ROUTES = {"a": "lab/a", "b": "lab/b", "c": "other/c"}


class User:
    """Knows only what is on the page, and the last answer to each cell and text."""

    def __init__(self, notebook, server, chance, mail):
        self.notebook, self.server, self.chance, self._mail = notebook, server, chance, mail
        self.names, self.replays, self.trash = count(1), 0, []
        self.answered = {}

    def any_cell(self):
        return self.chance.choice(list(self.notebook.cells)[1:] or [None])

    def place(self):
        return self.chance.randint(1, len(self.notebook.cells))

    def source(self):
        forced = self.chance.choice([None, None, None, *ROUTES.values()])
        return f"%%chat{f' -m {forced}' if forced else ''}\nprompt {self.chance.randrange(6)}"

    def add(self):
        self.notebook.insert(self.place(), name := f"c{next(self.names)}", self.source())
        self.run(name)

    def add_line(self):
        line = self.chance.choice(["%chat new", f"%chat system rule {self.chance.randrange(3)}"])
        self.notebook.insert(self.place(), name := f"line{next(self.names)}", line)
        if self.chance.random() < 0.5:
            self.run(name)

    def any_chat_cell(self):
        names = [name for name, text in self.notebook.cells.items() if text.startswith("%%chat")]
        return self.chance.choice(names or [None])

    def edit(self):
        if cell := self.any_chat_cell():
            self.notebook.cells[cell] = self.source()
            if self.chance.random() < 0.6:
                self.run(cell)

    def retype(self):
        if cell := self.any_chat_cell():
            self.notebook.cells[cell] = self.chance.choice(["x = 1", f"{MARKDOWN}%%chat\ntext"])
            self.notebook.outputs[cell] = []

    def movable(self):
        """A chat cell that shows no break, which would take the start of a conversation along."""
        cell = self.any_chat_cell()
        return None if cell is None or self.breaks(cell) else cell

    def breaks(self, cell):
        return "another conversation" in self.notebook.text(cell)

    def move(self):
        if cell := self.any_cell():
            self.notebook.move(cell, self.place())

    def duplicate(self):
        if cell := self.movable():
            source, outputs = self.notebook.cells[cell], self.notebook.outputs[cell]
            self.notebook.insert(self.place(), f"c{next(self.names)}", source, outputs)

    def delete(self):
        if cell := self.any_chat_cell():
            self.trash.append((cell, self.notebook.cells[cell], self.notebook.outputs[cell]))
            self.notebook.delete(cell)

    def undo(self):
        if self.trash:
            self.notebook.insert(self.place(), *self.trash.pop())

    def rerun(self):
        if cell := self.any_cell():
            self.run(cell)

    def pick(self):
        self.notebook.session._conversation.pick(self.chance.choice(list(ROUTES.values())))

    def save(self):
        self.notebook.save()

    def restart(self):
        self.notebook.restart()
        self.run("setup")

    def mail(self):
        self.notebook = self._mail(self.notebook, f"inbox-{next(self.names)}/a.ipynb")
        self.run("setup")

    def above(self, cell):
        said, system = [], ""
        for name, source in self.notebook.cells.items():
            if name == cell:
                break
            if source == "%chat new":
                said, system = [], ""
            elif source.startswith("%chat system"):
                system = source.removeprefix("%chat system ")
            elif source.startswith("%%chat") and (reply := self.reply(name)):
                said += [source.partition("\n")[2], reply]
        return said, system

    def reply(self, cell):
        found = re.search(r"reply \d+ from \w", self.notebook.text(cell))
        return found and found[0]

    def run(self, cell):
        notebook, source = self.notebook, self.notebook.cells[cell]
        if not notebook.live:
            notebook.save()
        if not source.startswith("%%chat"):
            notebook.run(cell)
            return
        first, _, prompt = source.partition("\n")
        (said, system), before = self.above(cell), len(self.server.requests)
        notebook.run(cell)
        if len(self.server.requests) == before:
            self.replays += 1
            assert self.answered[self.reply(cell)] == ([*said, prompt], system)
        else:
            (request,) = self.server.requests[before:]
            texts = [NOTICE.sub("", text).strip() for _, text in request.turns]
            assert (texts, request.system) == ([*said, prompt], system)
            assert first.partition("-m ")[2] in ("", ROUTES[request.model])
            check_request(request, ROUTES)
            self.answered[self.reply(cell)] = texts, system
        check_history(notebook.session.messages)


@pytest.mark.fuzz
@pytest.mark.parametrize("seed", range(int(os.environ.get("NOTEBOOK_CHAT_FUZZ", 500)) // 40))
def test_the_model_sees_what_the_notebook_shows(seed, notebook, server, mail):
    user = User(notebook, server, random.Random(seed), mail)
    notebook.run("setup", "%chat model lab/a")
    actions = [
        *[user.add] * 5,
        *[user.edit, user.rerun, user.pick, user.move] * 2,
        *[user.add_line, user.retype, user.duplicate, user.delete, user.undo],
        *[user.save, user.restart, user.mail],
    ]
    for _ in range(70):
        user.chance.choice(actions)()
    for cell in list(user.notebook.cells) * 2:
        user.run(cell)
    sent = len(server.requests)
    user.mail()
    user.notebook.run_all()
    assert len(server.requests) == sent > 10
    assert user.replays and user.notebook.told == []
