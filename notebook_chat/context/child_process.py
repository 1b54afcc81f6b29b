"""Running a file's reader in a process of its own, under limits on time and memory.

The readers are native code. A file of a few kilobytes can make one hang, or ask for more memory
than there is and then abort its process, which must not be the kernel.
"""

import os
import pickle
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from notebook_chat.errors import ChatError

MOST_SECONDS = 20
MOST_MEMORY = 1_500_000_000
# The working folder is not on its import path: a mammoth.py beside the notebook must not be run.
_START = f"import sys; sys.path = sys.argv[4:]; from {__name__} import main; main(*sys.argv[1:4])"


def require(package: str, name: str) -> None:
    if not find_spec(package):
        raise ChatError(f"Reading {name} needs the extra `documents`.\nRun: %pip install {package}")


def read_apart(module: str, source: object, name: str, advice: str) -> Any:
    """What `read(source)` of that module returns. Its ChatError goes on from the file's name."""
    paths = [*filter(os.path.isabs, sys.path), str(Path(__file__).parents[2])]
    limits = str(MOST_MEMORY), str(MOST_SECONDS + 5)
    try:
        child = subprocess.run(
            [sys.executable, "-c", _START, module, *limits, *paths],
            input=pickle.dumps(source),
            capture_output=True,
            timeout=MOST_SECONDS,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except subprocess.TimeoutExpired:
        raise ChatError(
            f"{name} takes over the limit of {MOST_SECONDS} seconds to read.\n{advice}"
        ) from None
    if child.returncode:
        said = child.stderr.decode(errors="replace").partition("\nnote: ")[0]  # Rust adds one
        cause = said.strip().rpartition("\n")[2][:200]
        raise ChatError(
            f"{name} crashed its reader ({cause or f'exit status {child.returncode}'}). It is "
            f"damaged, or needs over the limit of {MOST_MEMORY / 1e9:g} GB of memory.\n{advice}"
        )
    result, refusal = pickle.loads(child.stdout)
    if refusal:
        raise ChatError(f"{name} {refusal}")
    return result


def main(module: str, memory: str, seconds: str) -> None:
    read = import_module(module).read
    if sys.platform != "win32":
        import resource

        # The limit on time also ends a reader whose kernel was killed.
        limits = {
            resource.RLIMIT_CORE: "0",
            resource.RLIMIT_CPU: seconds,
            resource.RLIMIT_DATA: memory,
        }
        for limit, most in limits.items():
            with suppress(ValueError, OSError):  # a lower limit holds already, or macOS has none
                resource.setrlimit(limit, (int(most), int(most)))
    try:
        outcome = read(pickle.load(sys.stdin.buffer)), ""
    except ChatError as error:
        outcome = None, str(error)
    pickle.dump(outcome, sys.stdout.buffer)
