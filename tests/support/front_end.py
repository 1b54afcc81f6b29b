"""A notebook with no kernel: the cells, the file and the engine, quick enough to fuzz."""

import json
import os
import time
from contextlib import suppress

from notebook_chat import ChatError
from notebook_chat.agent import lines
from notebook_chat.agent.settings import plain_settings
from notebook_chat.notebook.cell import Cell
from notebook_chat.notebook.notebook import Notebook
from notebook_chat.notebook.sessions import Sessions
from notebook_chat.text.plain import text_digest


def write_notebook(path, cells, stamps=None):
    """`cells` maps ids to sources. Each save is later than all that came before it."""
    saved = [
        {
            "id": cell_id,
            "cell_type": "markdown" if source.startswith("# Heading") else "code",
            "metadata": {},
            "source": source,
            "outputs": [{"metadata": {"notebook_chat": stamps[cell_id]}}]
            if cell_id in (stamps or {})
            else [],
        }
        for cell_id, source in cells.items()
    ]
    path.write_text(json.dumps({"cells": saved, "nbformat": 4, "nbformat_minor": 5}))
    # File times are coarser than the clock that stamps events.
    time.sleep(0.002)
    os.utime(path, ns=(time.time_ns(),) * 2)
    time.sleep(0.002)


class _Notebook(Notebook):
    cell = None

    def running(self):
        return self.cell

    def tell(self, note):
        self.told.append(note)


class FrontEnd:
    """Cells are `%%chat [-m ROUTE]`, lines of `%chat COMMAND ARGUMENT`, or anything else."""

    def __init__(self, path, server, mode="notebook", **settings):
        self.path, self.mode, self.cells, self.deleted = path, mode, {}, []
        providers = {name: {"url": server.url()} for name in ("lab", "other")}
        self.settings = {"providers": providers, **settings}
        self.notebook, self.told = None, []
        self.restart()

    def restart(self):
        self.close()
        self.notebook = _Notebook(plain_settings(self.settings), self.path.parent)
        self.notebook.told = self.told
        self.notebook.identify(self.mode, self.path)
        self.sessions = Sessions(self.notebook)

    def close(self):
        for session in self.notebook.opened if self.notebook else ():
            session.close()

    @property
    def session(self):
        return self.sessions.current()

    def save(self):
        write_notebook(self.path, self.cells)

    def delete(self, cell_id):
        del self.cells[cell_id]
        self.deleted.append(cell_id)

    def move(self, cell_id, position):
        others = [item for item in self.cells.items() if item[0] != cell_id]
        others.insert(position, (cell_id, self.cells[cell_id]))
        self.cells = dict(others)

    def chat(self, cell_id, prompt, model=None):
        return self.run(cell_id, f"%%chat{f' -m {model}' if model else ''}\n{prompt}")

    def run(self, cell_id, source=None):
        """Returns a chat cell's reply."""
        source = self.cells[cell_id] = self.cells[cell_id] if source is None else source
        sent_id = cell_id if self.mode == "notebook" else ""
        cell = self.notebook.cell = Cell(sent_id, source, tuple(self.deleted))
        self.deleted, succeeded = [], False
        try:
            reply = self._execute(source)
            succeeded = True
            return reply
        finally:
            self.notebook.cell = None
            self.notebook.note_end(cell, succeeded=succeeded)

    def run_all(self):
        return [reply.text for cell_id in list(self.cells) if (reply := self.run(cell_id))]

    def try_run(self, cell_id, source=None):
        with suppress(ChatError):
            return self.run(cell_id, source)

    def _execute(self, source):
        first, _, prompt = source.removeprefix("%%time\n").partition("\n")
        if first.startswith("%%chat"):
            words = first.split()
            models = [words[i + 1] for i, word in enumerate(words) if word == "-m"]
            session = self.sessions.current(text_digest(prompt))
            return session.ask(prompt, model=models, fresh="--fresh" in words)
        for line in source.splitlines():
            magic, name, argument = [*line.split(None, 2), "", ""][:3]
            if magic == "%chat":
                self._command(name, argument)
            elif magic == "ask":
                self.session.ask(name)
            elif magic == "fail":
                raise ChatError("the cell failed")
        return None

    def _command(self, name, argument):
        if name == "model":
            route, _, effort = argument.partition("--effort")
            lines.select(self.session, route.strip() or None, effort.strip() or None)
        elif name == "system":
            self.session.set_system(argument)
        elif name == "forget":
            number = argument.removesuffix("--purge")
            self.session.forget(int(number) if number else None, purge=number != argument)
        elif name == "compact":
            self.session.compact()
        elif name == "new":
            self.sessions.new()
        else:
            self.sessions.open(argument)
