"""Which log a notebook gets."""

import json
import shutil

import pytest

from notebook_chat import ChatError
from tests.support.front_end import write_notebook

ALL = ["one", "two", "three", "next"]


def format1_outputs(origin):
    """The outputs of a reply of format 1."""
    record = {"origin": origin, "turn": 1}
    return [{"output_type": "display_data", "data": {}, "metadata": {"notebook_chat": record}}]


def logs(folder):
    return sorted(folder.glob(".notebook_chat/*.jsonl"))


def test_the_log_is_beside_the_notebook_and_hidden_from_git(three, tmp_path):
    assert logs(tmp_path) == [three.session.path]
    assert (tmp_path / ".notebook_chat/.gitignore").read_text() == "*\n"


def test_a_restart_resumes(three, sent):
    three.restart()
    three.chat("c4", "next")
    assert (sent(), three.told) == (ALL, [])


def test_a_notebook_that_was_never_saved_is_known_by_the_cells_that_it_runs(notebook, sent):
    notebook.run("load", "%load_ext notebook_chat")
    notebook.chat("c1", "one")
    notebook.restart()
    notebook.run("load")
    notebook.chat("c2", "next")
    assert sent() == ["one", "next"]


def test_a_renamed_notebook_keeps_its_log(three, tmp_path, sent):
    three.path = three.path.rename(tmp_path / "renamed.ipynb")
    three.restart()
    three.chat("c4", "next")
    assert (sent(), len(logs(tmp_path)), three.told) == (ALL, 1, [])


def test_a_rename_is_followed_while_the_kernel_runs(three, open_notebook, tmp_path, sent):
    three.session  # noqa: B018
    three.path = three.path.rename(tmp_path / "renamed.ipynb")
    namesake = open_notebook()
    namesake.chat("x1", "unrelated")
    namesake.save()
    three.move("c3", 0)
    three.save()
    three.chat("c4", "next")
    assert sent() == ["three", "one", "two", "next"]
    namesake.chat("x2", "next")
    assert sent() == ["unrelated", "next"]


def test_a_copy_forks_with_the_turns_that_it_shows(three, open_notebook, tmp_path, sent):
    shutil.copy(three.path, tmp_path / "copy.ipynb")
    copy = open_notebook("copy.ipynb", three.cells)
    three.chat("later", "only in the original")
    copy.chat("c4", "next")
    assert (sent(), len(logs(tmp_path))) == (ALL, 2)
    assert copy.told == ["This notebook is a copy of analysis.ipynb, and so is its conversation."]

    copy.save()
    for notebook, own in ((three, "only in the original"), (copy, "next")):
        notebook.restart()
        notebook.chat("c5", "again")
        assert sent() == ["one", "two", "three", own, "again"]


def test_a_copy_forks_the_sessions_that_new_made(three, open_notebook, tmp_path, sent):
    three.run("n", "%chat new")
    three.chat("c4", "four")
    three.save()
    shutil.copy(three.path, tmp_path / "copy.ipynb")
    open_notebook("copy.ipynb", three.cells).chat("c5", "in the copy")
    assert (sent(), len(logs(tmp_path))) == (["four", "in the copy"], 4)
    three.chat("c6", "in the original")
    assert sent() == ["four", "in the original"]


def test_a_new_notebook_with_an_old_name_starts_clean(three, open_notebook, sent):
    earlier = three.session.path
    three.close()
    data = earlier.read_bytes()
    fresh = open_notebook(cells={"x": "%%chat\none"})
    fresh.save()
    fresh.run("x")
    assert (sent(), earlier.read_bytes()) == (["one"], data)
    assert fresh.told[0].endswith(f"%chat open {earlier.stem}")

    fresh.run("o", f"%chat open {earlier.stem}")
    fresh.cells["x2"] = "%%chat\nnext"
    fresh.save()
    fresh.run("x2")
    assert sent() == ALL


def test_a_folder_that_is_moved_whole_keeps_its_conversations(open_notebook, tmp_path, sent):
    notebook = open_notebook("old/a.ipynb")
    notebook.run("n", "%chat new")
    notebook.chat("c1", "one")
    notebook.save()
    notebook.close()
    (tmp_path / "old").rename(tmp_path / "new")
    open_notebook("new/a.ipynb", notebook.cells).chat("c2", "next")
    assert (sent(), len(logs(tmp_path / "new"))) == (["one", "next"], 2)


def test_a_notebook_moved_to_another_folder_takes_its_conversation(three, tmp_path, sent):
    (tmp_path / "sub").mkdir()
    three.path = three.path.rename(tmp_path / "sub" / "analysis.ipynb")
    three.restart()
    three.notebook.started_in = tmp_path
    three.chat("c4", "next")
    assert (sent(), logs(tmp_path / "sub")) == (ALL, [three.session.path])


def test_replies_whose_log_is_nowhere_near_are_pointed_out(notebook):
    write_notebook(notebook.path, {"c1": "%%chat\none"}, {"c1": format1_outputs("abc")})
    notebook.load().chat("c2", "next")
    assert "%chat open" in notebook.told[0]
    assert "cell 1 is not in the conversation: an earlier notebook_chat" in notebook.told[1]


def test_the_log_of_a_headless_run_is_offered_to_the_notebook_that_shows_it(open_notebook):
    run = open_notebook(mode="headless")
    run.chat("c1", "one")
    notebook = open_notebook()
    write_notebook(
        notebook.path,
        run.cells,
        {"c1": format1_outputs(run.session._conversation.log.start.origin)},
    )
    notebook.load().chat("c2", "next")
    assert notebook.told[0].endswith(f"%chat open {run.session.path.stem}")


def test_a_notebook_that_names_its_log_is_told_nothing(notebook, tmp_path):
    cells = {"o": f"%chat open {tmp_path / 'kept.jsonl'}", "c1": "%%chat\none"}
    write_notebook(notebook.path, cells, {"c1": format1_outputs("abc")})
    notebook.load().run("o")
    assert notebook.told == []


def test_a_second_kernel_on_one_notebook_forks_and_says_so(three, open_notebook, sent):
    second = open_notebook(cells=three.cells)
    second.chat("c4", "next")
    assert (sent(), second.session.path != three.session.path) == (ALL, True)
    assert "goes on in a copy" in second.told[0]


def test_cells_whose_ids_change_at_each_opening_are_matched_by_text(three, server, sent):
    three.path.write_text(three.path.read_text().replace('"id"', '"no_id"'))
    three.cells = {f"new-{cell_id}": source for cell_id, source in three.cells.items()}
    three.restart()
    three.run_all()
    three.chat("c4", "next")
    assert (sent(), len(server.requests)) == (ALL, 4)


def test_a_notebook_in_the_middle_of_a_save_removes_nothing(three, sent):
    three.session  # noqa: B018
    three.path.write_text(three.path.read_text()[:50])
    three.chat("c4", "next")
    assert sent() == ALL


def test_new_is_the_way_past_a_damaged_log(three, sent):
    path = three.session.path
    three.restart()
    damaged = path.read_bytes().replace(b'"turn/end"', b"oops", 1)
    path.write_bytes(damaged)
    with pytest.raises(ChatError, match="damaged at line"):
        three.chat("c4", "next")
    three.insert(3, "n", "%chat new")
    three.save()
    three.run("n")
    three.run("c4")
    three.save()
    three.restart()
    three.chat("c5", "five")
    assert (sent(), path.read_bytes()) == (["next", "five"], damaged)


def test_a_log_does_not_lead_outside_the_notebooks_folder_by_itself(open_notebook, tmp_path, sent):
    notebook = open_notebook("project/a.ipynb")
    notebook.run("o", f"%chat open {tmp_path / 'outside.jsonl'}")
    notebook.chat("c1", "one")
    notebook.save()
    notebook.restart()
    with pytest.raises(ChatError, match="outside its folder"):
        notebook.chat("c2", "next")
    notebook.run("o")
    notebook.run("c2")
    assert sent() == ["one", "next"]


@pytest.mark.parametrize("live", [False])
@pytest.mark.parametrize("saved_as", ["", "%%chat\nan earlier text"])
def test_a_restart_keeps_what_ran_in_a_saved_cell_after_the_save(notebook, sent, saved_as):
    notebook.chat("c1", "one")
    notebook.run("c2", saved_as or "pass")
    notebook.save()
    notebook.chat("c2", "two")
    notebook.restart()
    notebook.chat("c3", "three")
    assert sent() == ["one", "two", "three"]


@pytest.mark.parametrize("live", [True])
def test_a_page_whose_ids_all_change_keeps_its_lines(three, server, sent):
    three.run("s", "session().set_system('Be brief.')")
    for held in (three.cells, three.outputs):
        for name in list(held):
            held[f"new-{name}"] = held.pop(name)
    three.chat("c4", "next")
    assert (sent(), server.requests[-1].system) == (ALL, "Be brief.")


@pytest.mark.parametrize("live", [False])
def test_a_headless_run_replays_a_notebook_without_ids(three, open_notebook):
    saved = json.loads(three.path.read_text())
    for cell in saved["cells"]:
        del cell["id"]
    three.path.write_text(json.dumps(saved))
    assert len(open_notebook(cells=three.cells, mode="headless", offline=True).run_all()) == 3
