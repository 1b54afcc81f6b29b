import pytest

from tests.support.kernel import Kernel
from tests.support.server import Model
from tests.widgets.driver import User


@pytest.fixture
def newcomer(server, tmp_path):
    """A kernel in which nothing has run yet."""
    server.models |= {name: Model(context=8000) for name in "abc"}
    with Kernel(tmp_path, {"JPY_SESSION_NAME": tmp_path / "work.ipynb"}) as kernel:
        yield User(kernel, server)


@pytest.fixture
def user(newcomer):
    return newcomer.set_up()
