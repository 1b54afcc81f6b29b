import os
import shutil
from itertools import count

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.lab import TIMEOUT, Lab, Window
from tests.support.server import Model

_folders = count(1)


@pytest.fixture(scope="package")
def shared_window(closed_port, no_user_settings, tmp_path_factory):
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=TIMEOUT * 1000)
    app = os.environ.get("NOTEBOOK_CHAT_APP", "jupyterlab")
    with (
        Lab(tmp_path_factory.mktemp("lab"), dict(os.environ), app) as lab,
        sync_playwright() as driver,
    ):
        browser = driver.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        )
        yield Window(lab, browser.new_context(viewport={"width": 1200, "height": 1600}).new_page())
        browser.close()


@pytest.fixture
def window(shared_window):
    yield shared_window
    shared_window.close_all()
    shared_window.lab.end_kernels()


@pytest.fixture
def notebook(window, server):
    """Opens a notebook in a folder of its own. Cell 0 selects `lab/a`, and has been run."""
    server.models |= {name: Model(context=8000) for name in "abc"}

    def create(*sources):
        setup = f"%load_ext notebook_chat\n%chat connect lab {server.url()}\n%chat model lab/a"
        name = f"folder-{next(_folders)}/work.ipynb"
        window.create(name, setup, *sources)
        window.run(0)
        return name

    return create
