"""What the JupyterLab plugin adds: prose editing, inserting a chat cell, and buttons on code."""

from contextlib import contextmanager

import nbformat
import pytest
from playwright.sync_api import expect

from notebook_chat.notebook.syntax import split_chat_cell
from tests.support.server import Script

CODE = "\nfor x in '<b>&amp; $1$':\n\tprint(x)  # https://example.org 数据"
REPLY = f"Try:\n\n```python\n{CODE}\n```\n\n- or\n  ```\n  ls -l\n  ```\n"


@pytest.fixture(autouse=True)
def no_errors_from_the_plugin(window):
    errors = []

    def logged(message):
        if message.type in ("error", "warning"):
            errors.append(f"{message.text} {message.location['url']}")

    def thrown(error):
        errors.append(error.stack or error.message)

    window.page.on("console", logged)
    window.page.on("pageerror", thrown)
    yield
    window.page.remove_listener("console", logged)
    window.page.remove_listener("pageerror", thrown)
    assert [each for each in errors if "notebook-chat" in each or "CodeMirror" in each] == []


def on_notebook(window, body, argument=None):
    code = f"async arg => {{ const notebook = jupyterapp.shell.currentWidget.content; {body} }}"
    return window.page.evaluate(code, argument)


def cells(window):
    return on_notebook(window, "return notebook.model.toJSON().cells")


def sources(window):
    return [cell["source"] for cell in cells(window)]


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def press(window, *keys):
    for key in keys:
        window.page.keyboard.press(key)


def type_in_new_cell(window, text):
    expect(window.page.locator(".jp-Cell.jp-mod-active .cm-content")).to_be_focused()
    window.page.keyboard.type(text)


def weight(place, word):
    """Python's keywords and Markdown's strong text are bold."""
    return place.evaluate(
        """(cell, word) => {
            const texts = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT);
            while (!texts.nextNode().data.includes(word));
            return getComputedStyle(texts.currentNode.parentElement).fontWeight
        }""",
        word,
    )


def test_a_chat_cell_reads_as_prose_and_follows_edits(window):
    body = "import **this**, " + "and so on " * 30
    window.create("prose.ipynb", body, f"# why\n%%chat --to x\n{body}")
    code, chat = window.cell(0), window.cell(1)

    def is_prose(cell):
        expect(cell.locator(".nbc-magic")).to_contain_text("%%chat")
        expect(cell.get_by_text("this", exact=True)).to_have_css("font-weight", "700")
        assert weight(cell, "import") == "400"
        assert cell.locator(".cm-scroller").evaluate("it => it.scrollWidth <= it.clientWidth")

    def is_python(cell):
        expect(cell.locator(".nbc-magic")).to_have_count(0)
        expect(cell.get_by_text("import", exact=True)).to_have_css("font-weight", "700")
        assert cell.locator(".cm-scroller").evaluate("it => it.scrollWidth > it.clientWidth")

    is_prose(chat)
    assert weight(chat, "why") == "400"  # a comment, and not a heading
    is_python(code)

    code.locator(".cm-content").click()
    press(window, "Control+Home")
    window.page.keyboard.type("%%chat\n")
    is_prose(code)
    press(window, "ArrowUp", "Control+/")
    is_python(code)
    assert sources(window)[0] == f"# %%chat\n{body}"
    on_notebook(window, "notebook.model.cells.get(1).sharedModel.setSource(arg)", body)
    is_python(chat)


def test_only_a_notebooks_chat_cells_are_prose(window):
    chats = ["%%chat", "\n  # a\n\n  %%chat -m a\nb", "#\n" * 30 + "%%chat\nb"]
    others = ["%%chatty\nb", "%chat", "x = 1\n%%chat", "# %%chat", "%%writefile a\n%%chat"]
    assert all(map(split_chat_cell, chats))
    assert not any(map(split_chat_cell, others))
    chats.append("%%time\n%%chat\nb")
    window.create("kinds.ipynb", *others, *chats)
    on_notebook(
        window,
        """for (const cell_type of ['raw', 'markdown'])
            notebook.model.sharedModel.addCell({cell_type, source: '%%chat\\n@df'});
        notebook.activeCellIndex = notebook.widgets.length - 1; notebook.mode = 'edit'""",
    )
    expect(window.page.locator(".jp-MarkdownCell .cm-content")).to_contain_text("@df")
    marks = [window.cell(index).locator(".nbc-magic").count() for index in range(11)]
    assert marks == [0] * len(others) + [1] * len(chats) + [0, 0]

    (window.lab.root / "script.py").write_text("%%chat\n@df")
    window.command("docmanager:open", path="script.py")
    editor = window.page.locator(".jp-FileEditor")
    expect(editor).to_contain_text("@df")
    expect(editor.locator(".nbc-magic, .nbc-mention")).to_have_count(0)


def test_mentions_are_marked(window):
    window.create(
        "mentions.ipynb",
        '%%chat --to @no\nIs @df. like @"my file.csv", (@data/a-1.csv) or @~/notes/?\n'
        "看@df的均值，@数据.csv\n"
        "Not me@example.org, `a @span`, https://example.org/@user or @ alone\n"
        "```\n@fenced\n```\n```python\n@cache\n```\n@out",
    )
    marked = ["@df", '@"my file.csv"', "@data/a-1.csv", "@~/notes/", "@df", "@数据.csv", "@out"]
    expect(window.cell(0).locator(".nbc-mention")).to_have_text(marked)


def test_nothing_closes_itself_and_tab_completes(window, notebook):
    notebook("penguins = 1", "", "%%chat\n", "%%chat")
    window.run(1)
    closing = "notebook.widgets.forEach(cell => cell.editor.setOption('autoClosingBrackets', true))"
    on_notebook(window, closing)
    prose = "it's 'so' **odd** :( <b> \" about "
    offered = window.page.locator(".jp-Completer-match:visible")
    for index, typed, offer in (
        (4, " --tem", "--temperature"),
        (3, f"{prose}@peng", "@penguins"),
        (2, "f(", None),
    ):
        window.cell(index).locator(".cm-line").last.click()
        window.page.keyboard.type(typed)
        if offer:
            press(window, "Tab")
            expect(offered).to_have_text([offer])
            press(window, "Enter")
    assert sources(window)[2:] == ["f()", f"%%chat\n{prose}@penguins", "%%chat --temperature"]


def test_inserting_a_chat_cell_by_button_shortcut_and_palette(window):
    window.create("insert.ipynb", "first", "last")
    window.page.locator(".jp-Toolbar [data-command='notebook-chat:insert-below']").click()
    type_in_new_cell(window, "button")
    press(window, "Alt+Shift+Enter")
    expect(window.cell(2).locator(".cm-content")).to_be_focused()
    type_in_new_cell(window, "edit mode")
    press(window, "Escape")
    expect(window.page.locator(".jp-Notebook.jp-mod-commandMode")).to_be_visible()
    press(window, "Alt+Shift+Enter")
    type_in_new_cell(window, "command mode")
    window.command("apputils:activate-command-palette")
    window.page.locator(".lm-CommandPalette-input").fill("insert chat")
    window.page.locator(".lm-CommandPalette-item", has_text="Insert Chat Cell Below").click()
    type_in_new_cell(window, "palette")

    typed = ["button", "edit mode", "command mode", "palette"]
    assert sources(window) == ["first", *(f"%%chat\n{each}" for each in typed), "last"]
    bound = window.page.evaluate(
        """jupyterapp.commands.keyBindings
            .filter(each => each.keys[0] === 'Alt Shift Enter').map(each => each.command)"""
    )
    assert bound == ["notebook-chat:insert-below"]


def pasted(window):
    """What the clipboard holds, by way of a cell that is then removed."""
    index = window.append("")
    window.cell(index).locator(".cm-content").click()
    press(window, "Control+v")
    text = sources(window)[index]
    on_notebook(window, "notebook.model.sharedModel.deleteCell(arg)", index)
    return text


def test_copying_and_inserting_code_from_a_reply(window, notebook, server):
    notebook("%%chat\nhow?", "%chat")
    script = Script(REPLY, reasoning="```\nmusing\n```", hold_after=len(REPLY) - 8)
    server.script(script)
    window.start(1)
    reply = window.output(1)
    expect(reply).to_contain_text("print(x)")
    expect(reply.locator("pre.highlight").first).to_have_css("animation-name", "none")
    script.release.set()
    window.wait()
    for summary in reply.locator("summary").all():  # the reasoning and the trajectory
        summary.click()
    expect(button(reply, "Copy")).to_have_count(2)

    button(reply, "Copy").first.click()
    expect(button(reply, "Copied")).to_be_visible()
    assert pasted(window) == CODE

    # As over plain HTTP, and by keyboard.
    window.page.evaluate("Object.defineProperty(navigator, 'clipboard', {configurable: true})")
    second = reply.locator(".nbc-code-buttons").last
    button(second, "Copy").focus()
    press(window, "Space")
    expect(button(second, "Copied")).to_be_focused()
    window.page.evaluate("delete navigator.clipboard")
    press(window, "Tab", "Enter")
    expect(window.cell(2).locator(".cm-content")).to_be_focused()
    assert pasted(window) == "ls -l"

    window.run(3)
    button(window.output(3).locator(".nbc-chat"), "Insert as cell").first.click()
    assert sources(window)[1:] == ["%%chat\nhow?", "ls -l", "%chat", CODE]
    assert [cells(window)[index]["execution_count"] for index in (2, 4)] == [None, None]
    assert "nbc-code-buttons" not in str(cells(window))
    expect(reply.locator(".nbc-code-buttons")).to_have_count(2)


@contextmanager
def windowing(window):
    """Notebooks that are opened meanwhile keep only the cells in view on the page."""
    configure = """mode => {
        const factory = jupyterapp.docRegistry.getWidgetFactory('Notebook');
        const before = factory.notebookConfig;
        factory.notebookConfig = {...before, windowingMode: mode};
        return before.windowingMode
    }"""
    before = window.page.evaluate(configure, "full")
    try:
        yield
    finally:
        window.page.evaluate(configure, before)


def test_buttons_after_a_reload_trusted_or_not_and_in_a_windowed_notebook(window, notebook, server):
    name = notebook("%%chat\nhow?")
    server.script(Script(REPLY))
    window.run(1)
    window.save()
    long = nbformat.read(window.lab.root / name, 4)  # changed, so its signature no longer holds
    long.cells[:1] = [nbformat.v4.new_code_cell(f"{n}\n\n\n") for n in range(80)]
    nbformat.write(long, window.lab.root / "long.ipynb")

    window.reload()
    window.open(name)
    assert on_notebook(window, "return notebook.widgets[1].model.trusted")
    button(window.output(1), "Insert as cell").last.click()
    assert sources(window)[2:] == ["ls -l"]

    window.close_all()
    with windowing(window):
        window.open("long.ipynb")
    assert not on_notebook(window, "return notebook.widgets[80].model.trusted")
    buttons = button(window.page, "Insert as cell")
    for index, shown in ((0, 0), (80, 2), (0, 0), (80, 2)):
        on_notebook(window, "await notebook.scrollToItem(arg)", index)
        expect(buttons).to_have_count(shown)
    buttons.first.click()
    type_in_new_cell(window, "!")
    assert sources(window)[80:] == ["%%chat\nhow?", f"{CODE}!"]
