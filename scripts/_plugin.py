"""The JupyterLab plugin in frontend/, laid out as JupyterLab wants it. Needs only Python."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "frontend"
NAME = "notebook-chat"
PLACE = f"share/jupyter/labextensions/{NAME}"  # in an environment


def copy(folder: Path, version: str) -> None:
    """Copies it, with the modules in a folder that is named after their content.

    Jupyter tells browsers to keep all under static/ for a year and never ask again. So a change
    to any module has to change the address of every module.
    """
    static = SOURCE / "static"
    paths = sorted(path for path in static.rglob("[!.]*") if path.is_file())
    files = {path.relative_to(static).as_posix(): path.read_bytes() for path in paths}
    modules = f"static/{hashlib.sha256(repr(files).encode()).hexdigest()[:16]}"
    for name, content in files.items():
        _write(folder / modules / name, content)
    _describe(folder, version, modules)


def link(folder: Path) -> None:
    """Points an installed copy at the checkout, so that an edit shows when the page is reloaded.

    The link is not under static/, so browsers ask for it each time. Nor does it replace a folder
    that pip made, as pip would delete through it.
    """
    version = json.loads((folder / "package.json").read_bytes())["version"]
    modules = folder / "checkout"
    try:
        if modules.resolve() != (SOURCE / "static").resolve():
            modules.unlink(missing_ok=True)
            modules.symlink_to(SOURCE / "static", target_is_directory=True)
    except OSError:  # on Windows, a link takes a privilege
        copy(folder, version)
    else:
        _describe(folder, version, modules.name)


def _describe(folder: Path, version: str, modules: str) -> None:
    source = json.loads((SOURCE / "package.json").read_bytes())
    package = {key: source[key] for key in ("name", "description", "license")}
    build = {"load": f"{modules}/remoteEntry.js", "extension": "./extension"}
    package |= {"version": version, "jupyterlab": {"extension": True, "_build": build}}
    install = {"packageManager": "python", "packageName": "notebook_chat"}
    for name, content in (("package.json", package), ("install.json", install)):
        _write(folder / name, f"{json.dumps(content, indent=2)}\n".encode())
    for schema in (SOURCE / "schema").glob("*.json"):
        _write(folder / "schemas" / NAME / schema.name, schema.read_bytes())


def _write(path: Path, content: bytes) -> None:
    """Leaves a file that is right alone, as a running server may be reading it."""
    if not path.exists() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
