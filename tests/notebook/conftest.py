import shutil

import pytest

from tests.support.front_end import FrontEnd


@pytest.fixture(params=[True, False], ids=["live", "saved"])
def live(request):
    """Whether the kernel has the page from the plugin, or only the saved file."""
    return request.param


@pytest.fixture
def open_notebook(tmp_path, server, live):
    opened = []

    def opener(name="analysis.ipynb", cells=None, **settings):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        settings = {"model": "lab/a", "live": live, **settings}
        opened.append(FrontEnd(tmp_path / name, server, **settings))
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
def shown(live):
    """Lets the kernel learn of a notebook's edits: without the plugin, that takes a save."""
    return lambda notebook: live or notebook.save()


@pytest.fixture
def mail(open_notebook, tmp_path):
    """Saves a notebook, and opens the file alone in an empty folder."""

    def mailed(notebook, name="inbox/mailed.ipynb", **settings):
        notebook.save()
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(notebook.path, tmp_path / name)
        return open_notebook(name, **settings).load()

    return mailed


@pytest.fixture
def sent(server):
    """The prompts in the last request."""
    return lambda: [
        text.partition("\n\n[model")[0]
        for role, text in server.requests[-1].turns
        if role == "user"
    ]
