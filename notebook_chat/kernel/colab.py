"""The notebook as Colab shows it."""

import sys
from importlib import import_module

import msgspec

from notebook_chat.notebook.cell import Page
from notebook_chat.notebook.saved import parse_notebook

_PATIENCE_SECONDS = 20


def in_colab() -> bool:
    return "google.colab" in sys.modules


def colab_page() -> Page | None:
    """None if the page does not answer, as when its tab is closed."""
    messages = import_module("google.colab._message")
    try:
        answer = messages.blocking_request("get_ipynb", timeout_sec=_PATIENCE_SECONDS)
        data = msgspec.json.encode(answer["ipynb"])
        page = parse_notebook(lambda: data, colab=True)
    except (messages.MessageError, TypeError, LookupError, ValueError):
        return None
    page.live = True
    return page
