"""A real ipykernel, driven as a front end drives it."""

import ast
import json
import os
import sys
import time
from dataclasses import dataclass, field

import zmq
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager

TIMEOUT = 60


class Interpreter(KernelSpecManager):
    python = sys.executable

    def get_kernel_spec(self, kernel_name):
        argv = [self.python, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        argv.append("--IPKernelApp.log_level=ERROR")
        return KernelSpec(argv=argv, language="python")


@dataclass
class Result:
    """What one cell did. It fills up while the cell runs."""

    id: str
    answers: list
    status: str | None = None
    execution_count: int | None = None
    outputs: list = field(default_factory=list)  # nbformat-like, with display updates applied
    payloads: list = field(default_factory=list)
    messages: list = field(default_factory=list)  # raw iopub
    prompts: list = field(default_factory=list)
    expressions: dict = field(default_factory=dict)
    idle: bool = False

    @property
    def done(self):
        # A kernel may report idle in mid-cell, so only the reply proves the end.
        return self.status is not None and self.idle

    @property
    def error(self):
        errors = (output for output in self.outputs if output["output_type"] == "error")
        return "\n".join(line for error in errors for line in error["traceback"])

    @property
    def stream(self):
        return "".join(out["text"] for out in self.outputs if out["output_type"] == "stream")

    def data(self, mime):
        """The values of one MIME type among the displays and the result."""
        return [out["data"][mime] for out in self.outputs if mime in out.get("data", {})]


class Kernel:
    """`env` is added to this process's environment; a value of None removes the variable."""

    def __init__(self, cwd, env=None, python=sys.executable):
        self.specs = Interpreter()
        self.specs.python = str(python)
        self.cwd = cwd
        self.env = env or {}
        self.messages = []  # all of iopub, whichever request caused it
        self.current = None

    def __enter__(self):
        env = {name: str(v) for name, v in {**os.environ, **self.env}.items() if v is not None}
        self.manager = KernelManager(kernel_spec_manager=self.specs)
        self.manager.start_kernel(cwd=str(self.cwd), env=env)
        self._results, self._widgets = {}, {}
        self.client = self.manager.client()
        try:
            self.client.start_channels(hb=False)
            self.client.wait_for_ready(TIMEOUT)
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *exception):
        self.kill()

    def kill(self):
        """End the process with no chance to clean up. restart() starts another."""
        self.client.stop_channels()
        if self.manager.has_kernel:
            self.manager.shutdown_kernel(now=True)

    def restart(self):
        """Shut down in good order, and start afresh with the present `cwd` and `env`."""
        if self.manager.has_kernel:
            self.manager.shutdown_kernel()
        self.kill()
        self.__enter__()

    def interrupt(self):
        self.manager.interrupt_kernel()

    def run(self, code, cell_id=None, deleted=(), stdin=True, answers=()):
        return self.wait(self.start(code, cell_id, deleted, stdin, answers))

    def start(self, code, cell_id=None, deleted=(), stdin=True, answers=()):
        """Send a cell without waiting. A prompt with no answer left stays open for answer()."""
        metadata = {"cellId": cell_id} if cell_id else {}
        if cell_id or deleted:
            metadata["deletedCells"] = list(deleted)
        self.current = self._execute(metadata, answers, code=code, allow_stdin=stdin)
        return self.current

    def wait(self, result=None):
        result = result or self.current
        self.pump_until(lambda: result.done)
        return result

    def answer(self, text):
        self.client.input(text)

    def value(self, expression):
        """Evaluate without running a cell; the value comes back through JSON."""
        wrapped = {"value": f"__import__('json').dumps(({expression}))"}
        result = self._execute({}, (), code="", silent=True, user_expressions=wrapped)
        value = self.wait(result).expressions["value"]
        assert value["status"] == "ok", f"{value['ename']}: {value['evalue']}"
        return json.loads(ast.literal_eval(value["data"]["text/plain"]))

    def complete(self, code, cursor=None):
        """What Tab offers: `matches`, `cursor_start` and `cursor_end`."""
        return self.client.complete(code, cursor, reply=True, timeout=TIMEOUT)["content"]

    def widgets(self, model_name):
        """Id -> state of the open widgets of one kind, such as "DropdownModel", oldest first."""
        self._pump(0)
        return {
            comm: state
            for comm, state in self._widgets.items()
            if state["_model_name"] == model_name
        }

    def set_widget(self, widget_id, **state):
        self._widgets[widget_id].update(state)
        self._send_comm(widget_id, {"method": "update", "state": state, "buffer_paths": []})

    def click(self, widget_id):
        self._send_comm(widget_id, {"method": "custom", "content": {"event": "click"}})

    def pump_until(self, predicate, timeout=TIMEOUT):
        """Take in messages until `predicate()` is true, and return its value."""
        deadline = time.monotonic() + timeout
        while not (value := predicate()):
            assert time.monotonic() < deadline, f"timed out; last: {self.messages[-3:]}"
            assert self._pump(20) or self.manager.is_alive(), "the kernel died"
        return value

    def _execute(self, metadata, answers, **content):
        # Without stop_on_error=False, a cell sent just after a failure could be aborted.
        content = {"silent": False, "stop_on_error": False, **content}
        message = self.client.session.msg("execute_request", content, metadata=metadata)
        result = Result(message["header"]["msg_id"], list(answers))
        self._results[result.id] = result
        self.client.shell_channel.send(message)
        return result

    def _send_comm(self, comm, data):
        message = self.client.session.msg("comm_msg", {"comm_id": comm, "data": data})
        self.client.shell_channel.send(message)

    def _pump(self, milliseconds):
        # Plain sockets are read, as the channels of jupyter_client 7 are asynchronous.
        handlers = {
            zmq.Socket.shadow(channel.socket.underlying): handle
            for channel, handle in (
                (self.client.iopub_channel, self._on_iopub),
                (self.client.shell_channel, self._on_reply),
                (self.client.stdin_channel, self._on_prompt),
            )
        }
        poller = zmq.Poller()
        for socket in handlers:
            poller.register(socket, zmq.POLLIN)
        ready = poller.poll(milliseconds)
        for socket, handle in handlers.items():
            while message := self.client.session.recv(socket, zmq.NOBLOCK)[1]:
                handle(message, self._results.get(message["parent_header"].get("msg_id")))
        return bool(ready)

    def _on_reply(self, message, result):
        if result:
            content = message["content"]
            result.status = content["status"]
            result.execution_count = content.get("execution_count")
            result.payloads = content.get("payload", [])
            result.expressions = content.get("user_expressions", {})

    def _on_prompt(self, message, result):
        result.prompts.append(message["content"]["prompt"])
        if result.answers:
            self.answer(result.answers.pop(0))

    def _on_iopub(self, message, result):
        self.messages.append(message)
        kind, content = message["msg_type"], message["content"]
        if kind.startswith("comm_"):
            self._track_widget(kind, content["comm_id"], content.get("data") or {})
        elif kind == "update_display_data":
            self._update_displays(content)
        if not result:
            return
        result.messages.append(message)
        if kind == "status":
            result.idle = content["execution_state"] == "idle"
        elif kind == "clear_output":
            result.outputs.clear()
        elif kind in ("stream", "display_data", "execute_result", "error"):
            result.outputs.append({"output_type": kind, **content})

    def _track_widget(self, kind, comm, data):
        if kind == "comm_open" and "_model_name" in data.get("state", {}):
            self._widgets[comm] = dict(data["state"])
        elif kind == "comm_close":
            self._widgets.pop(comm, None)
        elif comm in self._widgets and data.get("method") == "update":
            self._widgets[comm].update(data["state"])

    def _update_displays(self, content):
        display_id = content["transient"]["display_id"]
        for result in self._results.values():
            for output in result.outputs:
                if (output.get("transient") or {}).get("display_id") == display_id:
                    output.update(data=content["data"], metadata=content["metadata"])
