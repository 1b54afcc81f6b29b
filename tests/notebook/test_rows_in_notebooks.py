"""Rows that are asked from a cell."""

MAP = "replies = session().map(['a', 'b'])"


def test_the_system_prompt_is_the_one_above(notebook, server):
    notebook.run("c1", "%chat system First.")
    notebook.run("c2", MAP)
    notebook.run("c3", "%chat system Second.")
    notebook.save()
    notebook.run("c2", MAP.replace("'b'", "'c'"))
    notebook.run("c4", f"%chat system Third.\n{MAP}\n%chat system Fourth.")
    notebook.run("c4")
    assert [each.system for each in server.requests] == ["First."] * 3 + ["Third."] * 2


def test_the_cache_serves_a_restart_and_a_headless_run(notebook, open_notebook, server):
    notebook.run("c1", MAP)
    notebook.save()
    notebook.restart()
    notebook.run_all()
    replies = notebook.variables["replies"]
    assert [event.type for event in notebook.session.events].count("rows/run") == 1
    notebook.close()
    headless = open_notebook(cells=notebook.cells, mode="headless", live=False)
    headless.run_all()
    assert (headless.variables["replies"], len(server.requests)) == (replies, 2)


def test_delete_removes_the_cached_rows(notebook, server, tmp_path):
    notebook.run("c1", MAP)
    name = notebook.session.path.stem
    notebook.run("c2", "%chat new\n%chat sessions")
    assert name in notebook.text("c2")
    notebook.run("c3", f"%chat delete {name}")
    assert list(tmp_path.rglob("*.rows")) == []
    notebook.run("c4", MAP)
    assert len(server.requests) == 4
