"""The exchange over real loopback HTTP and TLS."""

import asyncio
import gc
import logging
import select
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import suppress

import pytest
import trustme

from notebook_chat.client import background, transport
from notebook_chat.client.failures import ProviderError
from tests.client.helpers import WAIT, Running, ask, endpoint
from tests.support.server import Script, ScriptedServer
from tests.support.server.values import HOLD, sse

pytestmark = pytest.mark.usefixtures("no_proxy_settings")

# Only ever named to a proxy of the test's own, which answers for it.
BEHIND_PROXY = "provider.invalid"


def text_event(text, finish=None):
    return sse({"choices": [{"delta": {"content": text}, "finish_reason": finish}]})


def failure(target):
    with pytest.raises(ProviderError) as caught:
        ask(target)
    return caught.value


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def tls_server(authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", BEHIND_PROXY).configure_cert(context)
    with ScriptedServer(tls=context) as running:
        yield running


@pytest.fixture
def trusted(authority, tmp_path, monkeypatch):
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))


@pytest.fixture(params=["server", "tls_server"])
def either_server(request, trusted):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("reused", [False, True], ids=["new", "reused"])
@pytest.mark.parametrize("hold_after", [0, 4], ids=["before headers", "mid-stream"])
def test_cancel_closes_a_silent_stream(either_server, reused, hold_after):
    target = endpoint(either_server.url())
    if reused:
        ask(target)
    either_server.script(script := Script("Half and more", hold_after=hold_after))
    running = Running(target)
    assert script.held.wait(WAIT)
    running.until(lambda: len(running.text) == hold_after)
    running.exchange.cancel()
    running.exchange.cancel()
    assert script.disconnected.wait(WAIT)
    with pytest.raises(ProviderError, match="cancelled"):
        running.reply()
    assert len({received.port for received in either_server.requests}) == 1
    assert ask(target).text


def test_a_cancel_at_any_moment_leaves_no_socket_open(server):
    target = endpoint(server.url())
    ask(target)
    server.script(*[Script(hold_after=0)] * 200)
    for step in range(200):
        running = Running(target)
        time.sleep(step / 100_000)
        running.exchange.cancel()
    deadline = time.monotonic() + 10
    while server.connections and time.monotonic() < deadline:
        gc.collect()
        time.sleep(0.01)
    assert len(server.connections) == 0


def test_a_cancel_that_is_swallowed_is_repeated():
    started, ended = threading.Event(), threading.Event()

    async def stubborn():
        started.set()
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(WAIT * 2)
        try:
            await asyncio.sleep(WAIT * 2)
        finally:
            ended.set()

    future = background.submit(stubborn())
    assert started.wait(WAIT)
    future.cancel()
    assert ended.wait(WAIT)


def test_one_connection_serves_many_requests(either_server, protocol):
    for _ in range(3):
        ask(endpoint(either_server.url(protocol), protocol))
    assert len({received.port for received in either_server.requests}) == 1


def test_a_silent_exchange_holds_up_no_other(server):
    server.script(slow := Script("slow", hold_after=2))
    first = Running(endpoint(server.url()))
    assert slow.held.wait(WAIT)
    assert ask(endpoint(server.url())).text == "reply 2 from m"
    slow.release.set()
    assert first.reply().text == "slow"


def test_a_long_paced_stream_arrives_whole(server):
    server.script(Script(text := "".join(map(str, range(500))), delay=0.001))
    running = Running(endpoint(server.url()))
    assert running.reply().text == running.text == text


def test_a_body_left_open_after_the_last_event_does_not_hold_the_reply(server):
    server.script(script := Script(raw=[text_event("hi", "stop"), b"data: [DONE]\n\n", HOLD]))
    assert ask(endpoint(server.url())).text == "hi"
    assert script.disconnected.wait(WAIT)


def test_a_connection_dropped_under_a_request_is_transient(server):
    target = endpoint(server.url())
    ask(target)
    server.script(script := Script(hold_after=0))
    running = Running(target)
    assert script.held.wait(WAIT)
    server.drop_connections()
    with pytest.raises(ProviderError) as caught:
        running.reply()
    assert caught.value.kind == "transient"
    assert ask(target).text


def test_a_refused_loopback_connection_is_not_worth_retrying(closed_port):
    error = failure(endpoint(f"http://127.0.0.1:{closed_port}", "ollama"))
    assert error.kind == "fatal"
    assert "ollama serve" in str(error)


def test_silence_is_an_error_that_keeps_the_text(server, monkeypatch):
    monkeypatch.setattr(transport, "SILENCE_SECONDS", 0.5)
    server.script(Script("Half and more", hold_after=4))
    running = Running(endpoint(server.url()))
    with pytest.raises(ProviderError, match="silent"):
        running.reply()
    assert running.text == "Half"


@pytest.mark.parametrize(
    "keep_alive",
    [b": ping\n\n", b"\n", b'event: ping\ndata: {"type": "ping"}\n\n', text_event("")],
    ids=["comment", "blank", "event", "empty delta"],
)
def test_keep_alives_are_silence(server, monkeypatch, keep_alive):
    monkeypatch.setattr(transport, "SILENCE_SECONDS", 0.3)
    chunks = [text_event("Half"), *[keep_alive] * 500, text_event(" and more", "stop")]
    server.script(script := Script(raw=chunks, delay=0.01))
    running = Running(endpoint(server.url()))
    with pytest.raises(ProviderError, match=r"silent for 0\.3 s"):
        running.reply()
    assert running.text == "Half" and script.disconnected.wait(WAIT)


def test_a_reply_may_take_longer_than_the_silence_limit(server, monkeypatch):
    monkeypatch.setattr(transport, "SILENCE_SECONDS", 0.5)
    chunks = [*[text_event("x"), b": ping\n\n"] * 40, text_event("", "stop")]
    server.script(Script(raw=[*chunks, *[b": ping\n\n"] * 500], delay=0.01))
    assert ask(endpoint(server.url())).text == "x" * 40


def test_an_error_whose_body_never_ends_is_reported(server, monkeypatch):
    monkeypatch.setattr(transport, "SILENCE_SECONDS", 0.3)
    server.script(script := Script(status=503, raw=[b": ping\n\n"] * 500, delay=0.01))
    assert failure(endpoint(server.url())).status == 503
    assert script.disconnected.wait(WAIT)


def test_connecting_has_its_own_limit(trusted, monkeypatch):
    monkeypatch.setattr(transport, "CONNECT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        error = failure(endpoint(f"https://127.0.0.1:{mute.getsockname()[1]}"))
    assert "No connection" in str(error)


@pytest.mark.parametrize(
    ("flood", "limit"),
    [([b"data: ", *[b"x" * 10**6] * 17], "16 MB"), ([text_event("é" * 500_000)] * 9, "8 MB")],
    ids=["event", "reply"],
)
def test_a_flood_closes_the_stream_and_keeps_the_text(server, flood, limit):
    server.script(script := Script(raw=[text_event("Start"), *flood, HOLD]))
    running = Running(endpoint(server.url()))
    with pytest.raises(ProviderError, match=limit):
        running.reply()
    assert running.text.startswith("Start")
    assert len(running.text.encode()) <= 8_000_000
    assert script.disconnected.wait(WAIT)


def test_a_redirect_is_not_followed(server):
    with ScriptedServer() as other:
        location = other.url() + "/chat/completions"
        server.script(Script(status=307, headers={"location": location}))
        error = failure(endpoint(server.url(), key="a-key-for-this-server"))
        assert (other.requests, other.lookups) == ([], [])
    assert error.kind == "fatal"
    assert location in str(error)


def test_cookies_are_not_kept_and_requests_are_not_logged(server, caplog):
    caplog.set_level(logging.INFO)
    server.script(Script("hi", headers={"set-cookie": "who=me"}))
    ask(endpoint(server.url()))
    ask(endpoint(server.url()))
    assert "cookie" not in server.requests[1].headers
    assert caplog.records == []


def test_an_unknown_authority_is_refused_with_advice(tls_server):
    error = failure(endpoint(tls_server.url()))
    assert (error.kind, tls_server.requests) == ("fatal", [])
    assert "SSL_CERT_FILE" in str(error)


def test_a_bad_certificate_file_matters_only_for_https(server, tls_server, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    assert ask(endpoint(server.url())).text
    assert "SSL_CERT_FILE names cannot be read" in str(failure(endpoint(tls_server.url())))


def test_https_to_a_plain_server_fails_at_once(server):
    assert failure(endpoint(server.url().replace("http", "https"))).kind == "fatal"


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_loopback_goes_direct(server, monkeypatch, host):
    with ScriptedServer() as proxy:
        for name in ("HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.port}")
        ask(endpoint(f"http://{host}:{server.port}/v1"))
        assert (len(server.requests), proxy.requests) == (1, [])


def test_other_hosts_go_through_the_proxy(server, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"127.0.0.1:{server.port}")
    ask(endpoint(f"http://{BEHIND_PROXY}/v1"))
    assert server.requests[0].headers["host"] == BEHIND_PROXY
    monkeypatch.setenv("NO_PROXY", ".invalid")
    assert transport._proxy_for(f"http://{BEHIND_PROXY}/v1") is None


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("a.invalid, 192.0.2.0/24", "192.0.2.7:8000", True),
        ("192.0.2.0/25", "192.0.2.200", False),
        ("192.0.2.0/24", "a.invalid", False),
        ("2001:db8::/32,192.0.2.0/24", "[2001:db8::1]:8000", True),
        ('"a.invalid,b.invalid"', "b.invalid", True),
        ("", "a.invalid", False),
    ],
)
def test_no_proxy_takes_ranges_and_both_variables_take_quotes(monkeypatch, no_proxy, host, direct):
    monkeypatch.setenv("HTTP_PROXY", '"http://proxy.invalid"')
    monkeypatch.setenv("NO_PROXY", no_proxy)
    # Only the choice is made: nothing connects.
    assert transport._proxy_for(f"http://{host}/v1") == (None if direct else "http://proxy.invalid")


def test_https_is_tunnelled_and_the_proxy_sees_no_key(tls_server, trusted, monkeypatch):
    seen = []

    def tunnel(listener):
        client, _ = listener.accept()
        with client, socket.create_connection(("127.0.0.1", tls_server.port)) as upstream:
            seen.append(client.recv(65536))
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while data := (ready := select.select([client, upstream], [], [])[0][0]).recv(65536):
                seen.append(data)
                (upstream if ready is client else client).sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=tunnel, args=(listener,), daemon=True).start()
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{listener.getsockname()[1]}")
        assert ask(endpoint(f"https://{BEHIND_PROXY}/v1", key="a-key-for-this-server")).text
    assert seen[0].startswith(f"CONNECT {BEHIND_PROXY}:443".encode())
    assert b"a-key-for-this-server" not in b"".join(seen)


def test_a_bad_proxy_is_reported_without_its_password(monkeypatch, closed_port):
    monkeypatch.setenv("HTTP_PROXY", f"ftp://me:hunter2@127.0.0.1:{closed_port}")
    message = str(failure(endpoint(f"http://{BEHIND_PROXY}/v1")))
    assert "HTTP_PROXY" in message
    assert "hunter2" not in message


def test_a_request_imports_only_what_it_needs_and_lets_python_exit(server):
    code = f"""
import sys
from tests.client.helpers import ask, endpoint
assert "httpx" not in sys.modules
ask(endpoint({server.url()!r}))
print([m for m in sys.modules if m.endswith(("gemini", "refusals"))])
"""
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=WAIT
    )
    assert (done.stdout, done.stderr) == ("[]\n", "")
