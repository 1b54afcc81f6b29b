"""How the JupyterLab plugin reaches a page."""

import json
import runpy
import shutil
from pathlib import Path

from playwright.sync_api import expect

from tests.support.lab import Window

ROOT = Path(__file__).parents[2]


def test_a_change_to_one_module_changes_the_address_of_all(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    ignore = shutil.ignore_patterns("node_modules")
    shutil.copytree(ROOT / "frontend", tmp_path / "frontend", ignore=ignore)
    copy = runpy.run_path(str(tmp_path / "scripts" / "_plugin.py"))["copy"]

    def modules(folder):
        copy(tmp_path / folder, "1.0.0")
        package = json.loads((tmp_path / folder / "package.json").read_text())
        entry = Path(package["jupyterlab"]["_build"]["load"])
        assert (tmp_path / folder / entry).is_file()
        return entry.parent

    first = modules("first")
    assert modules("again") == first
    (tmp_path / "frontend" / "static" / "mentions.js").write_text("// changed")
    changed = modules("changed")
    assert changed != first
    assert (tmp_path / "changed" / changed / "mentions.js").read_text() == "// changed"


def test_a_module_that_fails_leaves_the_others_working(window):
    with window.page.context.browser.new_context() as context:
        page = context.new_page()
        page.route(
            "**/notebook-chat/**/insert.js",
            lambda route: route.fulfill(body="not a module (", content_type="text/javascript"),
        )
        with page.expect_console_message(lambda message: "a plugin did not load" in message.text):
            other = Window(window.lab, page)
        other.create("partly.ipynb", "%%chat\n@df")
        expect(other.cell(0).locator(".nbc-mention")).to_have_text("@df")
        assert not page.evaluate("jupyterapp.commands.hasCommand('notebook-chat:insert-below')")
