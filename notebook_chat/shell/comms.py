"""Messages from our widgets and plugin, taken out of the kernel's queue to pass waiting cells.

That needs private parts of ipykernel. Where they are missing, widget messages take their usual
turn behind the cells.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import Context
from functools import partial
from typing import Any

from notebook_chat.conversation.interrupts import interrupts_deferred, uninterrupted
from notebook_chat.notebook.records import METADATA_KEY
from notebook_chat.shell import compat

_WIDGET_STATES = "jupyter.widget.control"  # where a page that has loaded asks for all widgets


def on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class CommInterceptor:
    """Takes our own messages off the kernel's queue.

    Make it while a cell runs. Every callback runs on the main thread, in order of arrival.
    """

    def __init__(self, shell: Any, on_report: Callable[[dict[str, Any]], None]) -> None:
        self._on_report = on_report  # for the plugin's messages
        self.waiting_on_user = False  # a turn is on show, so a new page must get its widgets
        self.comms: set[str] = set()  # the widgets whose messages are taken
        self._kernel = shell.kernel
        self._stream = getattr(self._kernel, "shell_stream", None)
        self._pass_on: Any = compat.shell_receiver(self._kernel)
        self._waiting: deque[Callable[[], None]] = deque()
        self._in_cell, self._pumping = True, False
        self._undo = ExitStack()
        self.works = self._pass_on is not None
        if self.works:
            self._undo.callback(compat.replace_shell_receiver(self._kernel, self._receive))
        for event, hook in (
            ("pre_run_cell", self._before_cell),
            ("post_run_cell", self._after_cell),
        ):
            shell.events.register(event, hook)
            self._undo.callback(shell.events.unregister, event, hook)

    @property
    def kernel_is_busy(self) -> bool:
        """Whether the callback in hand has come in the middle of other work."""
        return self._in_cell or self._pumping

    @property
    def can_wait(self) -> bool:
        """Whether `pump` would take in a message that the caller waits for."""
        return self.works and on_main_thread() and not self._pumping

    def post(self, work: Callable[[], None]) -> None:
        """Runs `work` after the messages that have arrived so far. Any thread may call it."""
        self._waiting.append(work)
        if loop := getattr(self._kernel, "io_loop", None):
            # It runs in an empty context, as the caller's names a request that will be over.
            Context().run(loop.add_callback, self._when_free)

    def pump(self) -> None:
        """Takes in what has arrived, from code that keeps the kernel busy."""
        if self._pumping or not (self._waiting or self._unread()) or not on_main_thread():
            return
        with uninterrupted():
            self._pumping = True
            try:
                self._run_queued()
            finally:
                self._pumping = False

    def close(self) -> None:
        self._undo.close()
        self._waiting.clear()

    def _before_cell(self, _info: object) -> None:
        self._in_cell = True
        self.pump()

    def _after_cell(self, _result: object) -> None:
        with suppress(KeyboardInterrupt):  # the cell is over
            self.pump()
        self._in_cell = False

    def _unread(self) -> bool:
        """Whether messages may be left in the socket. ipykernel 7 reads it on another thread."""
        return self.works and not getattr(self._kernel, "shell_channel_thread", None)

    def _when_free(self) -> None:
        with suppress(KeyboardInterrupt):  # it would end the kernel's loop
            self._run_queued()

    def _run_queued(self) -> None:
        if self._unread() and self._stream:
            from zmq import POLLIN

            self._stream.flush(POLLIN)
        while self._waiting:
            self._waiting.popleft()()

    def _receive(self, frames: list[Any]) -> Any:
        if not self._is_ours(frames):
            return self._pass_on(frames)
        return self.post(partial(self._deliver, frames))

    def _is_ours(self, frames: list[Any]) -> bool:
        session = self._kernel.session
        try:
            _, parts = session.feed_identities(frames, copy=False)
            # This checks the signature, and does not yet count it as used.
            message = session.deserialize(parts, content=False, copy=False)
            kind = message["msg_type"]
            if kind == "comm_info_request":
                return METADATA_KEY in message["metadata"]
            if kind not in ("comm_msg", "comm_open"):
                return False
            content = session.unpack(message["content"])
            if self.waiting_on_user and content.get("target_name") == _WIDGET_STATES:
                self.comms.add(content["comm_id"])
            return content["comm_id"] in self.comms
        except Exception:  # the kernel reports a malformed message in its own way
            return False

    def _deliver(self, frames: list[Any]) -> None:
        kernel = self._kernel
        identities, parts = kernel.session.feed_identities(frames, copy=False)
        message = kernel.session.deserialize(parts, content=True, copy=False)
        with self._handling(identities, message):
            if message["msg_type"] == "comm_info_request":
                self._on_report(message)
            elif message["content"]["comm_id"] in self.comms:
                getattr(kernel.comm_manager, message["msg_type"])(self._stream, identities, message)

    @contextmanager
    def _handling(self, identities: list[bytes], message: dict[str, Any]) -> Iterator[None]:
        kernel = self._kernel
        with ExitStack() as after:
            if self.kernel_is_busy:
                after.callback(compat.publish_status, kernel, "busy")
            else:
                kernel.set_parent(identities, message, "shell")
                kernel.pre_handler_hook()  # lets an interrupt through
                after.callback(kernel.post_handler_hook)
            after.enter_context(interrupts_deferred())
            compat.publish_status(kernel, "busy", message)
            # Until it sees this, the front end holds back the widget's next change.
            after.callback(compat.publish_status, kernel, "idle", message)
            yield

    @property
    def front_end(self) -> str:
        """Names the page that sent the request in hand. A reload makes it another."""
        return str(self._kernel.get_parent().get("header", {}).get("session", ""))
