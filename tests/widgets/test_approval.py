"""Approval: by button, by input(), and with nobody there."""

from tests.support.server import Script


def running(*programs):
    return Script(calls=[("run_python", {"code": code}) for code in programs])


def defined(user, *names):
    return user.kernel.value(f"[name for name in {names} if name in globals()]")


def test_each_request_has_buttons_of_its_own(user, server):
    server.script(running("one = '<b>\u202e\x1b'", "two = 2"))
    cell = user.start("%%chat --tools\ngo")
    user.sees("one = '&lt;b&gt;\\u202e\\x1b'")
    first = user.find("Approve")
    user.kernel.click(first)
    user.kernel.click(first)
    user.until(lambda: user.labelled("Approve") not in ([], [first]))
    user.kernel.click(first)
    user.click("Deny")
    assert user.kernel.wait(cell).status == "ok" and not cell.prompts
    assert defined(user, "one", "two") == ["one"]
    assert not user.labelled("Approve") and not user.labelled("Regenerate")


def test_stop_and_an_interrupt_end_the_wait(user, server):
    for end in (lambda: user.click("Stop"), user.kernel.interrupt):
        server.script(running("ran = 1"))
        cell = user.start("%%chat --tools\ngo")
        user.find("Approve")
        end()
        user.kernel.wait(cell)
        assert defined(user, "ran") == [] and not user.labelled("Approve")
    assert len(server.requests) == 2


def test_a_pick_during_the_wait_holds_from_the_next_step(user, server):
    server.script(running("ran = 1"))
    cell = user.start("%%chat --tools\ngo")
    user.find("Approve")
    user.pick("lab/b")
    user.click("Approve")
    assert user.kernel.wait(cell).status == "ok", cell.error
    assert defined(user, "ran") == ["ran"] and user.models_asked() == ["a", "b"]


def test_ask_gets_buttons_and_a_captured_cell_gets_input(user, server):
    server.script(running("one = 1"), Script("Done."), running("two = 2"))
    cell = user.start("import notebook_chat\n_ = notebook_chat.session().ask('go', tools=True)")
    user.click("Approve")
    user.kernel.wait(cell)
    captured = user.run("%%capture\n%%chat --tools\ngo", answers=["y"])
    assert len(captured.prompts) == 1 and defined(user, "one", "two") == ["one", "two"]


def test_local_data_goes_to_a_remote_provider_only_after_a_yes(user, server):
    providers = {"lab": {"url": server.url()}, "far": {"url": server.url(), "remote": True}}
    user.run(f"rows = [1, 2]\n%config ChatMagics.providers = {providers}")
    user.run("%%chat\nlook at @rows")
    for button, asked in (("Deny", ["a"]), ("Send", ["a", "b"])):
        cell = user.start("%%chat -m far/b\nand you?")
        user.sees("Send them to far?")
        assert "@rows" in user.text()
        user.click(button)
        user.kernel.wait(cell)
        assert user.models_asked() == asked


def test_always_for_this_provider_is_a_button_and_a_typed_answer(user, server):
    providers = {name: {"url": server.url(), "remote": name != "lab"} for name in ("lab", "x", "y")}
    user.run(f"%config ChatMagics.providers = {providers}")
    user.run("%%chat\none")
    cell = user.start("%%chat -m x/b\ntwo")
    user.click("Always for this provider")
    user.kernel.wait(cell)
    user.run("%%chat\nthree")
    assert len(user.run("%%capture\n%%chat -m y/c\nfour", answers=["a"]).prompts) == 1
    for route in ("lab/a", "x/b", "lab/a", "y/c"):
        assert user.run(f"%%chat -m {route}\nmore").status == "ok"
    assert user.models_asked() == ["a", "b", "a", "c", "a", "b", "a", "c"]


def test_a_request_that_no_person_sent_is_denied_in_an_interactive_kernel(user, server):
    server.script(running("ran = 1"))
    cell = user.run("%%chat --tools\ngo", cell_id="", stdin=False)
    assert cell.status == "ok" and defined(user, "ran") == []
    assert "did not approve" in server.requests[1].raw.decode()


def test_with_nobody_there_it_is_denied(newcomer, server):
    headless = {"cell_id": "", "stdin": False}
    user = newcomer.set_up(**headless)
    server.script(running("ran = 1"))
    cell = user.run("%%chat --tools\ngo", **headless)
    assert cell.status == "ok" and defined(user, "ran") == []
    assert "did not approve" in server.requests[1].raw.decode()
