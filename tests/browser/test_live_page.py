"""The screen and the conversation stay together through reloads, buttons and copies."""

import shutil

import nbformat
import pytest
from playwright.sync_api import expect

from tests.support.server import Script


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def texts(request):
    return [text.partition("\n\n[model")[0] for _, text in request.turns]


def reload(window, name, **how):
    window.reload()
    window.open(name, **how)


def ask(window, server, prompt="next"):
    window.run(window.append(f"%%chat\n{prompt}"))
    return texts(server.requests[-1])


def value(window, expression):
    window.run(index := window.append(f"print({expression})"))
    expect(window.output(index)).not_to_be_empty()  # it is drawn after the cell has ended
    return window.output(index).inner_text().strip()


def test_a_reload_drops_unsaved_cells_and_gives_saved_ones_their_output(window, notebook, server):
    name = notebook("%%chat\none")
    window.run(1)
    ask(window, server, "never saved")
    reload(window, name)
    expect(window.output(1)).to_contain_text("reply 1 from a")
    assert ask(window, server) == ["one", "reply 1 from a", "next"]


@pytest.mark.parametrize("saved", [True, False], ids=["saved cell", "unsaved cell"])
def test_a_reply_under_way_comes_back_after_a_reload_with_stop(window, notebook, server, saved):
    name = notebook(*["%%chat --to answer\none"] * saved)
    server.script(Script("Half of it. Never seen.", hold_after=11))
    window.start(1 if saved else window.append("%%chat --to answer\none"))
    expect(window.output(1)).to_contain_text("Half of it.")
    reload(window, name, idle=False)
    expect(window.output(1)).to_contain_text("Half of it.")
    button(window.output(1), "Stop").click()
    expect(window.output(1)).to_contain_text("Interrupted by the user.")
    expect(button(window.output(1), "Regenerate")).to_be_visible()
    assert ask(window, server)[1].startswith("Half of it.\n\n[interrupted")


def test_approval_comes_back_after_a_reload_and_queued_cells_get_their_replies(
    window, notebook, server
):
    name = notebook("%%chat --tools\ngo", "%%chat\nqueued")
    server.script(Script(calls=[("run_python", {"code": "approved = 7"})]), Script("Done."))
    window.start_all()
    expect(button(window.output(1), "Approve")).to_be_visible()
    reload(window, name, idle=False)
    button(window.output(1), "Approve").click()
    expect(window.output(1)).to_contain_text("Done.")
    expect(window.cell(2)).to_contain_text("approved = 7")
    expect(window.output(3)).to_contain_text("reply 3 from a")
    assert "Done." in texts(server.requests[-1]) and value(window, "approved") == "7"


def test_code_gets_one_cell_under_its_turn_after_a_failure_and_run_all(window, notebook, server):
    notebook("price = 100", "%%chat --tools\ngo", "print(price)")
    for code, ending in (
        ("price *= 1.2", Script(status=401)),
        ("price = price * 1.2", Script("Ok.")),
    ):
        server.script(Script(calls=[("run_python", {"code": code})]), ending)
        window.start_all()
        button(window.output(2), "Approve").click()
        expect(window.cell(3)).to_contain_text(code)
    expect(window.output(4)).to_have_text("120.0")
    assert "print(price)" in window.cell(4).inner_text()
    expect(window.output(3)).to_contain_text("still in effect")


def test_local_turns_are_listed_before_they_go_to_a_remote_provider(window, notebook, server):
    providers = {"lab": {"url": server.url()}, "far": {"url": server.url(), "remote": True}}
    setup = f"pay = [90]\n%config ChatMagics.providers = {providers}"
    notebook(setup, "%%chat\nWho earns <b>most</b> in @pay?", "%%chat -m far/b\nAre you sure?")
    window.start_all()
    expect(window.output(3)).to_contain_text("Turn 1: Who earns <b>most</b> in @pay? (with @pay)")
    assert len(server.requests) == 1
    button(window.output(3), "Send").click()
    expect(window.output(3)).to_contain_text("reply 2 from b")


def test_after_a_reload_the_buttons_change_output_variable_and_history(window, notebook, server):
    name = notebook("%%chat --to answer\none")
    server.script(Script("Red."), Script("Blue."))
    window.run(1)
    window.save()
    reload(window, name)
    reply = window.output(1)
    button(reply, "Regenerate").click()
    expect(reply).to_contain_text("Blue.")
    expect(reply).not_to_contain_text("Red.")
    assert value(window, "answer") == "Blue."
    reload(window, name)  # the file still has the first answer
    expect(window.output(1)).to_contain_text("Blue.")
    button(window.output(1), "‹").click()
    expect(window.output(1)).to_contain_text("Red.")
    assert (value(window, "answer"), ask(window, server)[1]) == ("Red.", "Red.")


def test_keep_works_after_a_reload_and_a_move(window, notebook, server):
    name = notebook("%%chat -m lab/a -m lab/b\nwho?", "x = 1")
    window.run(1)
    window.save()
    reload(window, name)
    window.act(1, "move-cell-down")
    button(window.output(2), "Keep lab/b").click()
    expect(window.output(2).locator(".nbc-answer", has_text="✓ kept")).to_contain_text("from b")
    assert ask(window, server)[1].endswith("from b")


def test_regenerate_asks_the_present_text_once_for_a_double_click(window, notebook, server):
    notebook("%%chat\nabove", "%%chat --to old\none")
    window.run(1, 2)
    window.edit(2, "%%chat --to new\nedited")
    window.act(1, "delete-cell")
    server.script(Script("The new answer.", delay=0.1))
    button(window.output(1), "Regenerate").dblclick(delay=150)
    expect(button(window.output(1), "Regenerate")).to_be_visible()
    expect(window.output(1).locator(".nbc:has(details)")).to_contain_text("The new answer.")
    assert (len(server.requests), texts(server.requests[-1])) == (3, ["edited"])
    assert value(window, "old, new") == "reply 2 from a The new answer."


def test_reload_from_disk_and_a_move_to_another_folder(window, notebook, server):
    name = notebook("%%chat\none")
    window.run(1)
    window.save()
    window.edit(1, "%%chat\nedited")
    window.run(1)
    window._on_panel("await panel.context.revert()")
    assert ask(window, server) == ["one", "reply 1 from a", "next"]

    window.rename("../moved.ipynb")
    assert ask(window, server, "moved")[::2] == ["one", "next", "moved"]
    assert not (window.lab.root / name).exists()


def test_after_save_as_each_notebook_sends_its_own_turns(window, notebook, server):
    name = notebook("%%chat\none")
    window.run(1)
    window.save()
    window._on_panel("window.saving = panel.context.saveAs()")
    dialog = window.page.locator(".jp-Dialog")
    dialog.locator("input").fill(name.replace("work", "other"))
    dialog.locator(".jp-mod-accept").click()
    window.page.evaluate("saving")
    window.open(name.replace("work", "other"))
    window.run(0)
    window.edit(1, "%%chat\nedited")
    window.run(1)
    assert ask(window, server) == ["edited", "reply 2 from a", "next"]
    window.open(name)
    window.run(0)
    assert ask(window, server) == ["one", "reply 1 from a", "next"]


def test_an_edit_while_a_cell_waits_its_turn_counts(window, notebook, server):
    notebook("%%chat\none", "%%chat\ntwo", "%%chat\nthree")
    window.run(1)
    server.script(held := Script("Slow.", hold_after=2))
    window.start(2)
    window.start(3)
    expect(button(window.output(2), "Stop")).to_be_visible()
    with window.page.expect_event("console", lambda message: message.text == "told"):
        window._on_panel(
            """panel.sessionContext.session.kernel.anyMessage.connect((_, {msg}) =>
                msg.parent_header.msg_type === 'comm_info_request' && console.log('told'))"""
        )
        window.act(1, "delete-cell")
    held.release.set()
    window.wait()
    assert texts(server.requests[-1]) == ["two", "Slow.", "three"]


DRAW = "import PIL.Image\n@notebook_chat.tool\ndef draw(): return PIL.Image.new('RGB', (9, 7))"


@pytest.fixture
def mailed(window, notebook, server):
    """A notebook with answers, alone in an empty folder, on a kernel that has run nothing."""
    cells = ("total = 41", "%%chat\nIs @total large?", "%%chat -m lab/b --tools\ndraw")
    name = notebook(f"import notebook_chat\n{DRAW}", *cells)
    server.script(Script("Yes."), Script(calls=[("draw", {})]), Script("Drawn."))
    window.run(1, 2, 3, 4)
    window.save()
    window.close_all()
    window.lab.end_kernels()
    folder = window.lab.root / name.replace("/work.ipynb", "-inbox")
    folder.mkdir()
    theirs = nbformat.read(window.lab.root / name, 4)
    theirs.metadata["title"] = "Somebody else's, and so not trusted"
    theirs.cells[3].outputs[-2].data["text/html"] += "<img src=x onerror='window.ran=1'>"
    nbformat.write(theirs, folder / "mailed.ipynb")
    shutil.rmtree((window.lab.root / name).parent)
    window.open(f"{folder.name}/mailed.ipynb")


def test_a_notebook_alone_goes_on_and_its_run_all_sends_nothing(window, mailed, server):
    window.run_all()
    expect(window.output(3)).to_contain_text("Yes.")
    expect(window.output(4).locator("img")).to_have_count(1)
    assert len(server.requests) == 3
    history = ask(window, server)
    assert "41" in history[0] and history[1] == "Yes." and server.requests[-1].images == 1


def test_a_run_that_fails_early_leaves_the_answers_on_the_page(window, mailed, server):
    window.edit(0, "1 / 0")
    window.start_all()
    expect(window.output(0)).to_contain_text("ZeroDivisionError")
    expect(window.output(4)).to_contain_text("Drawn.")
    window.start(3)  # with no extension loaded
    expect(window.output(3)).to_contain_text("not found")
    expect(window.output(3)).to_contain_text("Yes.")
    window.edit(0, f"%load_ext notebook_chat\n%chat connect lab {server.url()}\n%chat model lab/a")
    window.run(0)
    assert ask(window, server)[1] == "Yes." and window.page.evaluate("window.ran") is None


def test_mentions_come_from_the_page_after_a_restart(window, notebook, server):
    figure = "import PIL.Image; PIL.Image.new('RGB', (9, 7))"
    notebook(figure, "{}['lost']", "print('first')", "print('second')")
    window.run(1, 3, 4)
    window.start(2)
    expect(window.output(2)).to_contain_text("KeyError")
    window.restart()
    window.run(0)
    window.insert(4, "%%chat\nSee @out @error @plot")
    window.run(4)
    prompt = server.requests[0].turns[0][1]
    assert ("first" in prompt, "second" in prompt, "KeyError: 'lost'" in prompt) == (
        True,
        False,
        True,
    )
    assert server.requests[0].images == 1 and "\x1b" not in prompt


def test_a_notebook_too_large_for_one_message_still_arrives(window, notebook, server):
    notebook("%%chat\none")
    window.run(1)
    window._on_panel(
        """const source = '漢'.repeat(100_000);
        panel.model.sharedModel.insertCells(1, Array(40).fill({cell_type: 'raw', source}))"""
    )
    window.edit(41, "%%chat\nedited")
    assert ask(window, server) == ["edited", "reply 1 from a", "next"]


def test_the_open_panel_follows_a_deletion(window, notebook):
    notebook("%%chat\nfirst question", "%%chat\nsecond question", "%chat")
    window.run(1, 2, 3)
    expect(window.output(3).locator(".nbc-chat")).to_contain_text("first question")
    window.act(1, "delete-cell")
    expect(window.output(2).locator(".nbc-chat")).not_to_contain_text("first question")
    expect(window.output(2).locator(".nbc-chat")).to_contain_text("second question")


def test_the_plugin_is_silent_in_a_notebook_with_no_chat(window):
    window.create("plain.ipynb", "x = 1", "print(x)")
    window._on_panel(
        """window.sent = []; panel.sessionContext.session.kernel.anyMessage.connect(
            (_, {msg, direction}) => direction === 'send' && sent.push(JSON.stringify(msg)))"""
    )
    window.run_all()
    window.act(0, "move-cell-down")
    window.run(0)
    sent = window.page.evaluate("sent")
    assert len(sent) >= 3 and not any("notebook_chat" in message for message in sent)


@pytest.mark.parametrize("pasted", ["during the reply", "after it", "while it waits"])
def test_a_cell_that_is_cut_as_it_runs_gets_its_reply(window, notebook, server, pasted):
    notebook("%%chat\ncleared", "%%chat\none", "%%chat\ntwo")
    window.run(1)
    window.act(1, "clear-cell-output")
    server.script(held := Script("Half of it. The rest.", hold_after=11), Script("The rest."))
    window.start(2)
    expect(window.output(2)).to_contain_text("Half of it.")
    if pasted == "while it waits":
        window.start(3)
    window.act(3 if pasted == "while it waits" else 2, "cut-cell")
    if pasted == "after it":
        held.release.set()
        window.wait_until_idle()
    window.act(0, "paste-cell-below")
    held.release.set()
    expect(window.output(1).locator(".nbc:has(details)")).to_contain_text("The rest.")
    expect(window.output(2)).to_be_empty()


def test_a_reload_during_regenerate_leaves_the_cell_at_rest(window, notebook, server):
    name = notebook("%%chat\none")
    window.run(1)
    window.save()
    server.script(held := Script("Half of it. The rest.", hold_after=11))
    button(window.output(1), "Regenerate").click()
    expect(window.output(1)).to_contain_text("Half of it.")
    reload(window, name, idle=False)
    expect(button(window.output(1), "Stop")).to_be_visible()
    held.release.set()
    expect(window.output(1).locator(".nbc:has(details)")).to_contain_text("The rest.")
    expect(window.cell(1).locator(".jp-InputPrompt")).to_have_text("[2]:")


def test_closing_a_notebook_during_a_reply_raises_nothing(window, notebook, server):
    name = notebook("%%chat\none")
    server.script(Script("Half of it. Never seen.", hold_after=11))
    window.start(1)
    expect(window.output(1)).to_contain_text("Half of it.")
    window.close_all()
    window.open(name, idle=False)
    expect(button(window.output(1), "Stop")).to_be_visible()
    assert not [error for error in window.page.page_errors() if "notebook-chat" in error.stack]
