"""Every check of scripts/test, in groups that run side by side, as many tests mostly wait."""

import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from _browser_code import check_browser_code
from _environment import HOME, PYTHON, ROOT, run


def check_all() -> None:
    sys.path.append(str(ROOT))
    from tests.support.environment import no_providers

    run("ruff", "check")
    run("ruff", "format", "--check", "--quiet")
    run("lint-imports")
    # Where Python is told to write no bytecode, each kernel would compile the package again.
    run(PYTHON, "-m", "compileall", "-q", "notebook_chat", "tests/support")
    aside = check_in_browser, check_types, check_browser_code, check_tutorials, check_on_colab_set
    with no_providers(), ThreadPoolExecutor(2) as others:
        results = {check.__name__: others.submit(check) for check in aside}
        try:
            run("pytest", "-q", "--numprocesses=2", "--dist=loadfile", "--ignore=tests/browser")
        except SystemExit:
            others.shutdown(cancel_futures=True)
            raise
    if failed := {name: each.exception() for name, each in results.items() if each.exception()}:
        sys.exit("\n".join(f"Failed, see above: {name} ({why})" for name, why in failed.items()))


def check_types() -> None:
    run("mypy", hold_output=True)


def check_in_browser() -> None:
    """One process runs them all, so that JupyterLab and Chromium start once."""
    run("pytest", "-q", "tests/browser", hold_output=True)


def check_tutorials() -> None:
    """A tutorial with recorded replies must repeat them offline. The rest ask real models."""
    tutorials = sorted((ROOT / "notebooks").glob("*.ipynb"))
    recorded = [
        path
        for path in tutorials
        if path.with_suffix(".jsonl").exists() or '"answers"' in path.read_text("utf-8")
    ]
    live = [path for path in tutorials if path not in recorded]
    for notebooks, mode, offline in ((recorded, "--nbval", True), (live, "--nbval-lax", False)):
        with tempfile.TemporaryDirectory() as home:
            config = Path(home, "profile_default", "ipython_config.py")
            config.parent.mkdir()
            config.write_text(f"c.ChatMagics.offline = {offline}\n")
            arguments = "-q", mode, "--nbval-current-env", *notebooks
            run("pytest", *arguments, hold_output=True, IPYTHONDIR=home)


def check_on_colab_set() -> None:
    """Runs the kernel tests on Colab's IPython 7, ipywidgets 7 and ipykernel 6."""
    pins, folder = ROOT / "scripts" / "_colab.txt", HOME / "colab"
    stamp = folder / pins.name
    if not stamp.exists() or stamp.read_bytes() != pins.read_bytes():
        shutil.rmtree(folder, ignore_errors=True)
        install = "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder, "-r", pins
        run(PYTHON, *install, hold_output=True)
        shutil.copy(pins, stamp)
    check = "import IPython; assert IPython.version_info[0] == 7"
    run(PYTHON, "-c", check, PYTHONPATH=str(folder))
    widgets = (f"tests/widgets/test_{name}.py" for name in ("running", "approval", "panel"))
    tests = "tests/kernel", "--ignore=tests/kernel/test_documents_in_cells.py", *widgets
    options = "-q", "-k=not (runner or nbval)", "-Wignore::DeprecationWarning"
    run("pytest", *options, *tests, hold_output=True, PYTHONPATH=str(folder))
