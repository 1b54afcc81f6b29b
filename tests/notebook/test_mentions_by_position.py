"""@out, @error, @plot and @notebook mean what stands above the cell."""

import base64

import PIL.Image
import pytest

from tests.support.front_end import MARKDOWN
from tests.support.pictures import png
from tests.support.server import Script


def figure(width):
    return f"get_ipython().display_pub.publish({{'image/png': {encoded(width)!r}}})"


def encoded(width):
    return base64.b64encode(png(size=(width, 5))).decode()


def attached(notebook):
    asked = [e for e in notebook.session.events if e.type == "user/message" and not e.previous]
    return {each.name: each for each in asked[-1].message.attachments}


@pytest.fixture
def early(notebook):
    """c1 has asked about the three cells above it, and three more like them have run below."""
    for suffix, width, name in (("1", 11, "first"), ("2", 22, "second")):
        notebook.try_run(f"e{suffix}", f"{name}_name")
        notebook.run(f"p{suffix}", figure(width))
        notebook.run(f"o{suffix}", f"print('{name} output')")
        if suffix == "1":
            notebook.chat("c1", "See @out @error @plot")
    return notebook


@pytest.mark.parametrize("save", [True, False])
def test_an_early_cell_that_runs_again_replays(early, server, save):
    if save:
        early.save()
    assert (early.run("c1").text, len(server.requests)) == ("reply 1 from a", 1)
    early.chat("c1", "Again @out @error @plot")
    held = attached(early)
    assert (held["@out"].text, held["@plot"].image.width) == ("first output", 11)
    assert "first_name" in held["@error"].text and "second" not in held["@error"].text
    assert "@out · 3rd cell: print('first output')" in early.text("c1")


def test_a_cell_that_is_moved_means_its_new_neighbours(early, shown):
    early.move("c1", 6)
    shown(early)
    early.run("c1")
    held = attached(early)
    assert (held["@out"].text, held["@plot"].image.width) == ("second output", 22)


def test_after_a_restart_they_come_from_the_outputs_on_the_page(early, server):
    early.save()
    early.restart()
    assert (early.run("c1").text, len(server.requests)) == ("reply 1 from a", 1)
    early.cells["c2"] = "%%chat\nNow @out @error @plot"
    early.save()
    early.run("c2")
    held = attached(early)
    assert (held["@out"].text, held["@plot"].image.width) == ("second output", 22)
    assert "name 'second_name' is not defined" in held["@error"].text


def test_an_output_that_was_cleared_is_not_sent(early, shown):
    early.outputs["o2"] = early.outputs["p2"] = early.outputs["e2"] = []
    early.cells["c2"] = "%%chat\nSee @out"
    shown(early)
    early.run("c2")
    assert attached(early)["@out"].text == "first output"


@pytest.mark.parametrize("live", [False])
def test_an_unsaved_cell_is_taken_to_be_below_the_one_that_ran_before_it(early):
    early.save()
    early.run("o1")
    early.chat("unsaved", "See @out")
    assert attached(early)["@out"].text == "first output"


def test_a_figure_that_a_tool_drew_is_the_nearest_plot(early, server, add_tool, mail):
    @add_tool
    def draw():
        return PIL.Image.new("RGB", (33, 5))

    server.script(Script(calls=[("draw", {})]))
    early.run("c2", "%%chat --tools\ndraw")
    copy = mail(early)
    copy.run("n", "%chat new")  # so that only the page has the figure
    for notebook in (copy, early):
        notebook.chat("c3", "See @plot")
        assert attached(notebook)["@plot"].image.width == 33


def test_a_label_holds_no_secret(notebook):
    notebook.run("data", "db_password = 'Zq7vKx92pp'; print(1)")
    notebook.chat("c1", "See @out")
    assert "1st cell: db_password = '[masked" in notebook.text("c1")
    assert "Zq7v" not in str(notebook.outputs["c1"])


def test_notebook_is_the_cells_above_as_they_read(notebook, shown):
    notebook.run("edited", "a = 'ran'")
    notebook.chat("asked", "hello")
    notebook.insert(0, "title", f"{MARKDOWN}# Title")
    notebook.cells |= {"edited": "a = 'edited'", "here": "%%chat\n@notebook"}
    notebook.run("below", "b = 1")
    shown(notebook)
    notebook.run("here")
    assert attached(notebook)["@notebook"].text == (
        "The cells above, from last to first:\n\n"
        "--- cell 2 (code)\na = 'edited'\n\n--- cell 1 (markdown)\n# Title"
    )
