"""What is left after a reload, a restart, a rename, a copy and an export."""

import subprocess
import sys

import nbformat
from playwright.sync_api import expect

from tests.support.server import Script


def prompts(request):
    return [text for role, text in request.turns if role == "user"]


def test_replies_outlast_reload_restart_and_export(window, notebook, server):
    name = notebook("%%chat -m lab/b\none", "%chat", "%%chat\ntwo")
    path = window.lab.root / name
    server.script(Script("First **reply**.", delay=0.05), Script("Second reply.", delay=0.05))
    window.run(1, 2, 3)
    expect(window.output(3).get_by_role("combobox")).to_be_visible()
    window.save()
    saved = path.with_name("saved.ipynb")
    saved.write_bytes(path.read_bytes())

    untrusted = nbformat.read(path, 4)
    untrusted.metadata["title"] = "Changed elsewhere, so its signature no longer holds"
    nbformat.write(untrusted, path.with_name("untrusted.ipynb"))
    window.close_all()
    window.lab.end_kernels()
    for each, trusted in ((name, True), (name.replace("work", "untrusted"), False)):
        window.open(each)
        expect(window.output(1).locator("strong")).to_have_text("reply")
        expect(window.output(2).locator(".nbc-prompt")).to_be_visible()
        expect(window.output(3)).to_contain_text("the session continues with a")
        expect(window.output(3).locator(".nbc-mark")).to_have_count(int(trusted))
        if trusted:
            expect(window.output(3)).to_contain_text("model not found")
        for index in (2, 3):
            assert "widget" not in window.output(index).inner_text()
        assert "Second reply." in window.output(3).inner_text()

    command = [sys.executable, "-m", "nbconvert", "--to", "html", "--stdout", saved]
    html = subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout
    with window.page.context.new_page() as page:
        page.route("**/*", lambda request: request.abort())  # the template names public scripts
        page.set_content(html)
        for text in ("First reply.", "Second reply.", "the session continues with a"):
            expect(page.get_by_text(text).last).to_be_visible()


def test_a_restart_leaves_the_text_and_no_dead_controls(window, notebook):
    notebook("%%chat\none", "%chat")
    window.run(1, 2)
    controls = window.page.get_by_role("combobox", name="Model", exact=True)
    expect(controls).to_have_count(2)
    window.restart()
    expect(controls).to_have_count(0)
    expect(window.output(1).get_by_text("reply 1 from a")).to_be_visible()
    expect(window.output(2).locator(".nbc-still .nbc-prompt")).to_be_visible()


def test_a_notebook_saved_with_its_widgets_passes_strict_nbval(window, notebook, server):
    cells = ("%%chat\none", "%%chat -m lab/a -m lab/b\ntwo", "%chat model", "%chat")
    path = window.lab.root / notebook("%chat open talk.jsonl\n%chat model lab/a", *cells)
    server.script(Script("A reply that streams.", delay=0.1))
    window.run(1, 2, 3, 4, 5)
    window.save()
    window.lab.end_kernels()
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", path.name]
    done = subprocess.run(command, cwd=path.parent, capture_output=True, text=True)
    assert "6 passed" in done.stdout and len(server.requests) == 3, done.stdout


def test_restart_and_run_all_then_rename_and_duplicate(window, notebook, server):
    name = notebook("%%chat\none", "%%chat\ntwo")
    window.run(1)
    window.output(1).get_by_role("combobox").select_option("lab/b")
    window.run(2)
    window.save()

    window.restart()
    window.run_all()
    expect(window.output(2)).to_contain_text("Replayed")
    expect(window.output(2)).to_contain_text("reply 2 from b")
    assert len(server.requests) == 2

    window.rename("renamed.ipynb")
    window.save()
    window.restart()
    window.run(0, window.append("%%chat -m lab/b\nthree"))
    assert prompts(server.requests[-1])[0] == "one" and len(prompts(server.requests[-1])) == 3
    window.save()

    window.open(window.duplicate())
    window.run_all()
    window.run(window.append("%%chat -m lab/b\nin the copy"))
    assert len(server.requests) == 4 and prompts(server.requests[-1])[-2:] == [
        "three",
        "in the copy",
    ]
    window.open(name.replace("work", "renamed"))
    window.run(window.append("%%chat -m lab/b\nin the original"))
    assert prompts(server.requests[-1])[-2:] == ["three", "in the original"]
    assert len(list((window.lab.root / name).parent.glob(".notebook_chat/*.jsonl"))) == 2
