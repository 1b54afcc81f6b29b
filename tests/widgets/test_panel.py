"""The panel, and the dropdown on its own."""

from tests.support.server import Model, Script


def test_with_nothing_selected_a_cell_fails_and_shows_the_dropdown(newcomer, server):
    user = newcomer.set_up(select=False)
    assert "No model is selected" in user.run("%%chat\none", "first").error
    user.until(lambda: "lab/b" in user.state("Model")["_options_labels"])
    assert user.selected() == ["Choose a model…"]
    assert user.run("%%chat\none", "first").status == "error" and not server.requests
    user.pick("lab/b")
    assert user.run("%%chat\none", "first").status == "ok" and user.models_asked() == ["b"]


def test_all_copies_stay_in_step_and_a_pick_keeps_the_effort(user):
    user.run("%chat")
    user.run("%%chat\none")
    user.run("%chat model lab/c --effort low")
    user.until(lambda: user.selected() == ["lab/c", "lab/c"])
    user.pick("lab/b", 0)
    user.until(lambda: user.selected() == ["lab/b", "lab/b"])
    assert user.run("%chat model").stream == "Model: lab/b, effort low\n"
    user.choose("Effort", "Effort: high")
    assert user.run("%chat model").stream == "Model: lab/b, effort high\n"
    user.sees("tokens", "nbc-meter")


def test_a_slow_listing_of_500_models_holds_nothing_up_and_is_no_pick(user, server):
    names = [f"model-{number:03}" for number in range(500)]
    server.models |= dict.fromkeys(names, Model())
    listing = '{"data": [' + ",".join(f'{{"id": "{name}"}}' for name in names) + "]}"
    server.pages["/v1/models"] = slow = Script(raw=[listing.encode()], hold_after=0)
    assert user.run("%chat").status == "ok"
    user.until(slow.held.is_set)
    before = user.state("Model")["_options_labels"]
    slow.release.set()
    user.until(lambda: len(user.state("Model")["_options_labels"]) > 500)
    assert user.state("Model")["_options_labels"][: len(before)] == before

    user.set("Filter models", "LAB 49")
    user.sees("The filter matches 15 models.")
    assert len(user.state("Model")["_options_labels"]) == 16 and user.selected() == ["lab/a"]
    selector = "get_ipython().magics_manager.registry['ChatMagics'].notebook.selector"
    assert user.kernel.value(f"bool({selector}.line)")
    user.set("Filter models", "lab/Unlisted")
    user.pick("lab/Unlisted (not listed)")
    user.run("%%chat\none")
    assert user.models_asked() == ["Unlisted"]


def test_offline_nothing_is_listed(user, server):
    user.run("%config ChatMagics.offline = True")
    user.run("%chat")
    user.set("Filter models", "lab")
    user.sees("The filter matches")
    assert server.lookups == []


def test_the_tabs_follow_the_conversation_and_page_through_it(user, server):
    user.run("%chat")
    ask = (
        "import notebook_chat\nfor n in range(1, 26): notebook_chat.session().ask(f'question {n}.')"
    )
    user.run(ask)
    user.sees("Turns 16–25 of 25")
    user.sees("question 25.", "nbc-chat")
    assert "question 15." not in user.text()
    user.click("Earlier")
    user.sees("question 15.", "nbc-chat")
    user.run("%%chat -m lab/b\nlast")
    user.sees("Turns 6–15 of 26")

    user.kernel.set_widget(user.find("Trajectory", 0), value=True)
    user.sees("reply 26", "nbc-trajectory")
    assert "reply 2 from" not in user.text() and not user.state("Chat", 0)["value"]


def test_the_trajectory_is_searched_filtered_and_inspected(user):
    user.run("import notebook_chat\nfor n in range(40): notebook_chat.session().ask(f'item {n}.')")
    user.run("%%chat -m lab/b\nlast")
    user.run("%chat trajectory")
    assert "item 39." in user.text("nbc-trajectory") and "item 1." not in user.text()
    user.set("Search", "item 1.")
    user.sees("item 1.", "nbc-trajectory")
    user.set("Search", "")
    user.choose("Route", "lab/b")
    user.until(lambda: "reply 41" in user.text() and "reply 40" not in user.text())
    user.set("Inspect request", True)
    user.sees("item 0.", "nbc-trajectory")
    user.set("Request number", 2)
    user.until(lambda: "item 1." in user.text() and "item 2." not in user.text())


def test_a_rerun_closes_the_cells_earlier_panel_and_a_new_session_is_followed(user):
    user.run("%%chat\nold question")
    user.run("%chat", "panel")
    widgets = user.open_count()
    user.run("%chat", "panel")
    assert user.open_count() == widgets and "old question" in user.text()
    user.run("%chat new")
    user.until(lambda: "old question" not in user.text())
