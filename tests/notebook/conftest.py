import pytest

from tests.support.front_end import FrontEnd


@pytest.fixture
def open_notebook(tmp_path, server):
    opened = []

    def opener(name="analysis.ipynb", cells=None, **settings):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        opened.append(FrontEnd(tmp_path / name, server, **{"model": "lab/a", **settings}))
        opened[-1].cells = dict(cells or {})
        return opened[-1]

    yield opener
    for front_end in opened:
        front_end.close()


@pytest.fixture
def notebook(open_notebook):
    return open_notebook()


@pytest.fixture
def three(notebook):
    """A saved notebook whose cells c1, c2 and c3 have asked one, two and three."""
    for number, prompt in enumerate(("one", "two", "three"), 1):
        notebook.chat(f"c{number}", prompt)
    notebook.save()
    return notebook


@pytest.fixture
def sent(server):
    """The prompts in the last request."""
    return lambda: [
        text.partition("\n\n[model")[0]
        for role, text in server.requests[-1].turns
        if role == "user"
    ]
