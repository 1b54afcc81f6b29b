"""Checks the format, lint and types of frontend/. Only these checks need Node."""

import hashlib
import os
import shutil
import subprocess
import sys

from _plugin import SOURCE


def check_browser_code() -> None:
    npm = shutil.which("node") and shutil.which("npm")
    if not npm:
        if os.environ.get("CI", "").lower() in ("true", "1"):
            sys.exit("The checks of frontend/ need Node 20 or later, with npm.")
        print("Skipped the checks of frontend/, which need Node 20 or later, with npm.", flush=True)
        return
    stamp = SOURCE / "node_modules" / ".installed"
    pins = b"".join((SOURCE / name).read_bytes() for name in ("package.json", "package-lock.json"))
    wanted = hashlib.sha256(pins).hexdigest()
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing into {stamp.parent} ...", flush=True)
        _run(npm, "ci", "--include=dev", "--no-audit", "--no-fund", "--loglevel=error")
        stamp.write_text(wanted)
    _run(npm, "run", "--silent", "check")


def _run(*command: str) -> None:
    if status := subprocess.run(command, cwd=SOURCE).returncode:
        sys.exit(status)
