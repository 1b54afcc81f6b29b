import pytest

from tests.support.kernel import Kernel


@pytest.fixture
def start_kernel(tmp_path, server):
    """Starts a kernel for analysis.ipynb, with `lab/a` selected on the test's server."""
    started = []

    def start(env=None, setup=True):
        environment = {"JPY_SESSION_NAME": tmp_path / "analysis.ipynb", **(env or {})}
        kernel = Kernel(tmp_path, environment).__enter__()
        started.append(kernel)
        kernel.setup = (
            f"%load_ext notebook_chat\n%chat connect lab {server.url()}\n"
            "%chat model lab/a\nimport notebook_chat"
        )
        if setup:
            assert kernel.run(kernel.setup, "setup").status == "ok"
        return kernel

    yield start
    for kernel in started:
        kernel.kill()


@pytest.fixture
def chat(start_kernel):
    return start_kernel()
