"""Random work on a notebook, with every request checked against a plain model of it."""

import os
import random
from dataclasses import dataclass, field

import pytest

from tests.support.notices import NOTICE, check_history, check_request
from tests.support.server import Script

ROUTES = {"a": "lab/a", "b": "lab/b", "c": "other/c"}


@dataclass
class Turn:
    route: str = ""  # the one that its cell keeps
    forced: str | None = None
    said: tuple = ()  # prompt and reply, as history has them
    answers: dict = field(default_factory=dict)
    present: bool = True


class Model:
    """What the documentation says that the conversation is."""

    def __init__(self, notebook, server, chance):
        self.notebook, self.server, self.chance = notebook, server, chance
        self.turns, self.made, self.replays = {}, 0, 0
        self.selection, self.picked = "lab/a", False

    def any_cell(self):
        return self.chance.choice(
            [name for name in self.notebook.cells if name != "load"] or [None]
        )

    def source(self):
        forced = self.chance.choice([None, None, None, *ROUTES.values()])
        return f"%%chat{f' -m {forced}' if forced else ''}\nprompt {self.chance.randrange(6)}"

    def add(self):
        self.made += 1
        self.notebook.cells[f"c{self.made}"] = self.source()
        if self.chance.random() < 0.4:
            self.move(f"c{self.made}")
        self.run(f"c{self.made}")

    def edit(self):
        if cell := self.any_cell():
            self.notebook.cells[cell] = self.source()
            self.run(cell)

    def rerun(self):
        if cell := self.any_cell():
            self.run(cell)

    def run_all(self):
        for cell in list(self.notebook.cells):
            self.run(cell)

    def move(self, cell=None):
        if cell := cell or self.any_cell():
            self.notebook.move(cell, self.chance.randint(1, len(self.notebook.cells)))
            self.notebook.save()

    def delete(self):
        if cell := self.any_cell():
            self.notebook.delete(cell)
            self.turns.pop(cell, None)
            self.notebook.run("load")
            self.notebook.session  # noqa: B018

    def run_as_python(self):
        if cell := self.any_cell():
            self.notebook.cells[cell] = "x = 1"
            self.run(cell)
            self.notebook.session  # noqa: B018

    def pick(self):
        self.selection, self.picked = self.chance.choice(list(ROUTES.values())), True
        self.notebook.session.pick(self.selection)

    def save(self):
        self.notebook.save()

    def restart(self):
        self.notebook.save()
        self.notebook.restart()
        self.notebook.run("load")
        self.picked = False

    def above(self, cell=None):
        cells = list(self.notebook.cells)
        turns = (self.turns.get(name) for name in cells[: cells.index(cell) if cell else None])
        return tuple(text for turn in turns if turn and turn.present for text in turn.said)

    def run(self, cell):
        first, _, prompt = self.notebook.cells[cell].partition("\n")
        if not first.startswith("%%chat"):
            self.notebook.run(cell)
            if cell in self.turns:
                self.turns[cell].present = False
            return
        turn = self.turns.setdefault(cell, Turn())
        forced = first.partition("-m ")[2] or None
        keeps = turn.route and turn.forced == forced and not self.picked
        turn.route = forced or (turn.route if keeps else self.selection)
        turn.forced, turn.present, self.picked = forced, True, False
        above, before = self.above(cell), len(self.server.requests)
        question = prompt, forced, turn.route, above

        if question not in turn.answers and self.chance.random() < 0.15:
            self.server.script(Script(status=401))
        reply = self.notebook.try_run(cell)
        if question in turn.answers:
            assert (reply.text, len(self.server.requests)) == (turn.answers[question], before)
            self.replays += 1
        else:
            (request,) = self.server.requests[before:]
            assert ROUTES[request.model] == turn.route
            assert [NOTICE.sub("", text).strip() for _, text in request.turns] == [*above, prompt]
            check_request(request, ROUTES)
        if reply:
            turn.said, turn.answers[question] = (prompt, reply.text), reply.text
        messages = self.notebook.session.messages
        assert tuple(m.text for m in messages if m.source != "notice") == self.above()
        check_history(messages)


@pytest.mark.fuzz
@pytest.mark.parametrize("seed", range(int(os.environ.get("NOTEBOOK_CHAT_FUZZ", 500)) // 20))
def test_the_model_sees_what_the_notebook_shows(seed, notebook, server):
    model = Model(notebook, server, random.Random(seed))
    notebook.run("load", "%load_ext notebook_chat")
    actions = [
        *[model.add] * 4,
        *[model.edit, model.rerun, model.pick] * 2,
        *[model.move, model.delete, model.run_as_python, model.save, model.restart, model.run_all],
    ]
    for _ in range(70):
        model.chance.choice(actions)()
    model.run_all()
    assert len(server.requests) > 15
    assert model.replays
