import pytest

from notebook_chat.context.mentions import Scope, attach
from notebook_chat.conversation.images import prepare_image


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def ask():
    def ask(prompt, namespace=(), earlier=(), **scope):
        def add_image(data, name):
            return prepare_image(data, name)[0]

        return attach(prompt, Scope(dict(namespace), add_image, **scope), earlier)

    return ask


@pytest.fixture
def described(ask):
    def described(value, **scope):
        (attachment,), notes = ask("@x", {"x": value}, **scope)
        assert all(note.startswith("@x: sent as ") for note in notes)
        return attachment

    return described
