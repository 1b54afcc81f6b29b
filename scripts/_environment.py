"""The project's virtual environment, made and filled on first use. Needs only Python."""

from __future__ import annotations

import contextlib
import hashlib
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import _plugin

ROOT = Path(__file__).resolve().parents[1]
HOME = ROOT / ".venv"
PROGRAMS = HOME / ("Scripts" if os.name == "nt" else "bin")
PYTHON = PROGRAMS / ("python.exe" if os.name == "nt" else "python")


def prepare(extra: str) -> None:
    """Installs the project with that extra, and links its JupyterLab plugin to the checkout."""
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("notebook_chat needs Python 3.10 or later.")
    _install(extra)
    _plugin.link(HOME / _plugin.PLACE)


def _install(extra: str) -> None:
    """Does nothing if pyproject.toml is as it was last time."""
    stamp = HOME / f"installed-{extra}"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing into {HOME} ...", flush=True)
    if not PYTHON.exists():
        venv.create(HOME, with_pip=True, symlinks=os.name != "nt")
    run(PYTHON, "-m", "pip", "install", "--quiet", "--editable", f".[{extra}]")
    stamp.write_text(wanted)


def run(
    program: str | Path, *arguments: str | Path, hold_output: bool = False, **variables: str
) -> None:
    """Runs a program of the environment in the project's folder, and exits if it fails.

    With `hold_output` its output is printed at its end, so as not to mix with another's.
    """
    environment = os.environ | variables
    environment["PATH"] = f"{PROGRAMS}{os.pathsep}{environment.get('PATH', '')}"
    environment["JUPYTER_PREFER_ENV_PATH"] = "1"  # its kernel, not one that the user installed
    with tempfile.TemporaryFile("w+", errors="replace") as held:
        output = held if hold_output else None
        process = subprocess.Popen(
            [PROGRAMS / program, *arguments],
            cwd=ROOT,
            env=environment,
            stdout=output,
            stderr=output,
        )
        while process.returncode is None:
            # Ctrl-C reaches the program too, and it decides when to stop.
            with contextlib.suppress(KeyboardInterrupt):
                process.wait()
        held.seek(0)
        if text := held.read():
            print(f"\n{text}", end="", flush=True)
    if process.returncode:
        sys.exit(process.returncode)
