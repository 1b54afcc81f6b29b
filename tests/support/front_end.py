"""A notebook on a real IPython shell in this process, with no sockets: quick enough to fuzz."""

import io
import json
import os
import sys
import time
from contextlib import redirect_stderr, redirect_stdout, suppress
from itertools import count
from types import SimpleNamespace

from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from notebook_chat import ChatError, load_ipython_extension, unload_ipython_extension
from notebook_chat.agent.session import session_of


def write_notebook(path, cells, outputs=None, counts=None):
    """`cells` maps ids to sources. Each save is later than all that came before it."""
    saved = [
        {
            "id": cell_id,
            "cell_type": _type_of(source),
            "metadata": {},
            "execution_count": (counts or {}).get(cell_id),
            "source": source.removeprefix(MARKDOWN),
            "outputs": (outputs or {}).get(cell_id, []),
        }
        for cell_id, source in cells.items()
    ]
    path.write_text(json.dumps({"cells": saved, "nbformat": 4, "nbformat_minor": 5}))
    # File times are coarser than the clock that stamps events.
    time.sleep(0.002)
    os.utime(path, ns=(time.time_ns(),) * 2)
    time.sleep(0.002)


MARKDOWN = "markdown:"  # a source that begins so is a Markdown cell's


def _type_of(source):
    return "markdown" if source.startswith(MARKDOWN) else "code"


def records_in(outputs):
    metadata = (output.get("metadata", {}) for output in outputs)
    return [each["notebook_chat"] for each in metadata if "notebook_chat" in each]


class _Publisher(DisplayPublisher):
    def publish(self, data, metadata=None, source=None, *, transient=None, update=False, **_):
        output = json.loads(json.dumps({"data": data, "metadata": metadata or {}}))
        displays = self.shell.displays
        name = (transient or {}).get("display_id")
        if update:
            displays[name].update(output)
        else:
            displays[name] = {"output_type": "display_data", **output}
            self.shell.outputs.append(displays[name])


class _Shell(InteractiveShell):
    display_pub_class = _Publisher

    def showtraceback(self, *_, **__):
        """The error is raised in the test instead."""

    def set_next_input(self, text, replace=False):
        self.inserted.append(text)

    def init_sys_modules(self):
        """It must not become this process's __main__."""

    def init_virtualenv(self):
        pass


class FrontEnd:
    """With `live`, it reports its cells as the plugin does. They can call `session` and `ask`."""

    def __init__(self, path, server, mode="notebook", live=False, **settings):
        self.path, self.mode, self.live = path, mode, live
        self.cells, self.outputs, self.counts, self.deleted = {}, {}, {}, []
        providers = {name: {"url": server.url()} for name in ("lab", "other")}
        self.settings = {"providers": providers, "controls": False, **settings}
        self.shell, self.told, self.printed, self.inserted = None, [], "", []
        self._pending, self._serials = {}, count(1)
        self.restart()

    def restart(self):
        self.close()
        config = Config(ChatMagics=self.settings, HistoryManager={"enabled": False})
        shell = self.shell = _Shell(config=config)
        self._request = {}
        shell.kernel = SimpleNamespace(
            get_parent=lambda: self._request,
            session=SimpleNamespace(send=self._hear),
            iopub_socket=None,
        )
        shell.displays, shell.inserted = {}, self.inserted
        load_ipython_extension(shell)
        self.magics = shell.magics_manager.registry["ChatMagics"]
        self.notebook, self.conversations = self.magics.notebook, self.magics.conversations
        self.notebook.logs.folder = self.notebook.started_in = self.path.parent
        shell.user_ns["session"] = lambda: self.session
        shell.user_ns["ask"] = lambda *given, **how: self.session.ask(*given, **how)
        if self.path.parent.exists():
            shell.user_ns["__vsc_ipynb_file__"] = "" if self.mode == "terminal" else str(self.path)
        self.run_aside("pass")

    def close(self):
        if self.shell:
            for conversation in self.notebook.logs.opened:
                conversation.log.close()
            unload_ipython_extension(self.shell)
            self.shell = None

    @property
    def session(self):
        return session_of(self.conversations.open_current())

    @property
    def variables(self):
        return self.shell.user_ns

    def save(self):
        write_notebook(self.path, self.cells, self.outputs, self.counts)

    def load(self):
        """Shows what the file has, as a reload does."""
        saved = json.loads(self.path.read_text())["cells"]
        mark = {"code": "", "markdown": MARKDOWN}
        self.cells = {
            cell["id"]: mark[cell["cell_type"]] + "".join(cell["source"]) for cell in saved
        }
        self.outputs = {cell["id"]: cell.get("outputs", []) for cell in saved}
        return self

    def delete(self, cell_id):
        del self.cells[cell_id]
        self.deleted.append(cell_id)

    def move(self, cell_id, position):
        others = [item for item in self.cells.items() if item[0] != cell_id]
        others.insert(position, (cell_id, self.cells[cell_id]))
        self.cells = dict(others)

    def insert(self, position, cell_id, source, outputs=()):
        self.cells[cell_id], self.outputs[cell_id] = source, json.loads(json.dumps(list(outputs)))
        self.move(cell_id, position)

    def text(self, cell_id):
        """What a cell's displays read as."""
        outputs = self.outputs.get(cell_id, ())
        return "".join(output.get("data", {}).get("text/plain", "") for output in outputs)

    def chat(self, cell_id, prompt, model=None):
        return self.run(cell_id, f"%%chat{f' -m {model}' if model else ''}\n{prompt}")

    def run(self, cell_id, source=None, batch=False):
        """Returns the last message of the reply that the cell then shows."""
        source = self.cells[cell_id] = self.cells[cell_id] if source is None else source
        if _type_of(source) != "code":
            return None
        self._pending.setdefault(cell_id, self.outputs.get(cell_id, []))
        metadata = {"cellId": cell_id, "deletedCells": self.deleted}
        if self.live:
            metadata["notebook_chat"] = self._report(batch)
        self.deleted, self.outputs[cell_id] = [], []
        self.counts[cell_id], inserted = self.shell.execution_count, len(self.inserted)
        try:
            self._execute(
                source, metadata if self.mode == "notebook" else {}, self.outputs[cell_id]
            )
        finally:
            del self._pending[cell_id]
        for code in self.inserted[inserted:] if self.mode == "notebook" else ():
            self._insert_below(cell_id, code)  # as in JupyterLab, only if the cell has succeeded
        for record in records_in(self.outputs[cell_id]):
            if "answers" in record:
                return SimpleNamespace(**record["answers"][record.get("kept", 0)]["messages"][-1])
        return None

    def run_aside(self, source):
        """Runs code that is no cell, as front ends do."""
        metadata = {"cellId": "aside"} if self.mode == "notebook" else {}
        self._execute(source, metadata, [], is_cell=False)
        self.notebook.runs.ended.pop("aside", None)
        self.notebook.runs.ids.pop("aside", None)

    def run_all(self):
        """As in JupyterLab, every cell is cleared before the first one runs."""
        self._pending = {cell_id: self.outputs.pop(cell_id, []) for cell_id in self.cells}
        try:
            queued = enumerate(list(self.cells.items()))
            replies = [self._run_queued(name, source, bool(n)) for n, (name, source) in queued]
        finally:
            self._pending = {}
        return [reply.text for reply in replies if reply]

    def _run_queued(self, cell_id, source, batch):
        """Its request was sent with the text that it had then."""
        now = self.cells[cell_id]
        try:
            return self.run(cell_id, source, batch)
        finally:
            self.cells[cell_id] = now

    def try_run(self, cell_id, source=None):
        with suppress(ChatError, NameError, ZeroDivisionError):
            return self.run(cell_id, source)

    def _insert_below(self, cell_id, source):
        self.insert(list(self.cells).index(cell_id) + 1, f"code{next(self._serials)}", source)

    def _execute(self, source, metadata, outputs, is_cell=True):
        content = {"code": source, "allow_stdin": self.mode != "headless", "store_history": is_cell}
        self._request = {"msg_type": "execute_request", "content": content, "metadata": metadata}
        self.shell.outputs, before = outputs, os.getcwd()
        os.chdir(self.notebook.started_in)
        hook = sys.excepthook
        try:
            with redirect_stdout(io.StringIO()) as printed, redirect_stderr(io.StringIO()) as told:
                result = self.shell.run_cell(source, store_history=is_cell)
        finally:
            os.chdir(before)
            sys.excepthook = hook
        self.printed = printed.getvalue()
        assert "Error in callback" not in self.printed, self.printed
        self.told += told.getvalue().splitlines()
        if self.printed:
            outputs.append({"output_type": "stream", "name": "stdout", "text": self.printed})
        if error := result.error_before_exec or result.error_in_exec:
            lines = f"{type(error).__name__}: {error}".splitlines()
            outputs.append({"output_type": "error", "traceback": lines})
            raise error

    def _report(self, batch):
        cells = []
        for cell_id, source in self.cells.items():
            kind = _type_of(source)
            outputs = self._pending.get(cell_id, self.outputs.get(cell_id, [])) * (kind == "code")
            shows = {k for each in outputs for k in (each["output_type"], *each.get("data", ()))}
            cells.append(
                {
                    "id": cell_id,
                    "type": kind,
                    "source": source.removeprefix(MARKDOWN),
                    "stamps": list(map(json.dumps, records_in(outputs))),
                    "shows": list(shows),
                    "count": self.counts.get(cell_id),
                    "pending": cell_id in self._pending,
                }
            )
        about = {"page": "page", "serial": next(self._serials), "batch": batch}
        return {**about, "order": list(self.cells), "cells": cells}

    def _hear(self, _socket, _kind, content):
        message = json.loads(json.dumps(content["data"]))
        if message["action"] == "rewrite":
            self.cells[message["cell"]] = message["source"]
        if message["action"] == "insert":
            self._insert_below(message["cell"], message["source"])
        for output in self.outputs[message["cell"]] if message["action"] == "replace" else ():
            (record,) = records_in([output]) or [{}]
            reply = record.get("answers", [{}])[record.get("kept", 0)].get("id")
            if record.get("turn") if message["page"] else reply == message["earlier"]:
                output.update(message["output"])
                return
