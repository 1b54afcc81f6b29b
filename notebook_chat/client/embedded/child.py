"""The kernel's end of a child process: start it, follow its reports, stop it."""

import os
import re
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from queue import Empty, SimpleQueue

from msgspec import Struct, json

from notebook_chat.client.embedded.protocol import (
    REPORT_MARK,
    Failed,
    Listening,
    Progress,
    Report,
)
from notebook_chat.client.request import Tick
from notebook_chat.errors import ChatError

TICK_SECONDS = 0.02

_EXTRA_PACKAGES = ("xllamacpp", "huggingface_hub", "gguf")

# A provider's key can have any name, so a child gets only the variables listed for it.
_SYSTEM_VARIABLES = (
    r"PATH|HOME|LANG|LC_\w+|TMPDIR|TE?MP|(DY)?LD_LIBRARY_PATH|PYTHON(PATH|HOME|USERBASE|NOUSERSITE)"
    r"|SYSTEMROOT|USERPROFILE|(LOCAL)?APPDATA"
)

# The working folder leaves the import path: a gguf.py beside the notebook must not be run.
_BOOTSTRAP = (
    "import sys; sys.path = [*filter(None, sys.path), sys.argv[1]];"
    "import runpy; runpy.run_module(sys.argv[2], run_name='__main__')"
)
_IMPORT_ROOT = Path(__file__).parents[3]


class ChildFailed(Exception):
    """The child gave up or died. The text is the cause."""


class Child:
    """A child process, with the reports that it writes."""

    def __init__(self, program: str, job: Struct, variables: str) -> None:
        """Run a module of this package. `variables` matches the further ones that it may see."""
        _require_extra()
        allowed = re.compile(f"{_SYSTEM_VARIABLES}|{variables}", re.IGNORECASE)
        self._process = subprocess.Popen(
            [sys.executable, "-c", _BOOTSTRAP, _IMPORT_ROOT, f"{__package__}.{program}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={name: value for name, value in os.environ.items() if allowed.fullmatch(name)},
            # An interrupt goes to the kernel's whole process group, or on Windows its console.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        self._reports: SimpleQueue[Report | None] = SimpleQueue()
        self._last_output: deque[str] = deque(maxlen=50)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        self.send(json.encode(job))

    @property
    def alive(self) -> bool:
        return self._reader.is_alive() and self._process.poll() is None

    def send(self, line: bytes) -> None:
        assert self._process.stdin
        with suppress(OSError, ValueError):  # it has ended, which `follow` and `alive` tell
            self._process.stdin.write(line + b"\n")
            self._process.stdin.flush()

    def follow(self, label: str, tick: Tick) -> Listening | None:
        """Tick until the child is listening, or has finished its work."""
        progress = Progress(label, None)
        while True:
            tick(progress.label, progress.share)
            try:
                report = self._reports.get(timeout=TICK_SECONDS)
            except Empty:
                continue
            if isinstance(report, Progress):
                progress = report
            elif isinstance(report, Failed):
                raise ChildFailed(report.cause)
            elif report is None and self._process.returncode:
                raise ChildFailed(self._cause_of_death())
            else:
                return report

    def close(self) -> None:
        """Kill the child, and wait for whatever cleans up after it."""
        self._process.kill()
        self._reader.join()

    def _read(self) -> None:
        assert self._process.stdout
        with suppress(OSError), self._process:
            for line in self._process.stdout:
                output, _, report = line.partition(REPORT_MARK)
                if report:
                    self._reports.put(json.decode(report, type=Report))
                elif text := output.decode(errors="replace").strip():
                    self._last_output.append(text)
        self._process.wait()
        self._reports.put(None)

    def _cause_of_death(self) -> str:
        lines = list(self._last_output)
        # llama.cpp's first error is the cause, and the later ones are its consequences.
        errors = [found[1] for line in lines if (found := re.match(r"[\d.]+ E (.+)", line))]
        status = f"the process ended with status {self._process.returncode}"
        return f"{(errors or lines[-1:] or [status])[0][:300].rstrip('.')}."


def _require_extra() -> None:
    if missing := [name for name in _EXTRA_PACKAGES if not find_spec(name)]:
        raise ChatError(
            f"Embedded models need the extra `local`; not installed: {', '.join(missing)}.\n"
            'In a clone of notebook_chat, with this kernel\'s Python: pip install ".[local]"'
        )
