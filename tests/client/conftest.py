import os

import pytest

from notebook_chat.client.protocols import PROTOCOLS
from tests.support.gateway import only_gateway


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param


@pytest.fixture
def no_proxy_settings(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


@pytest.fixture
def gateway(no_proxy_settings, monkeypatch, tmp_path):
    """The only server that the test can reach, with an empty home and no programs to run."""
    for name in ("HOME", "PATH"):
        monkeypatch.setenv(name, str(tmp_path))
    with only_gateway() as running:
        yield running
