"""HTTP. Everything here runs on the background thread.

Requests go to httpx's transport and not through its client, whose additions are all unwanted:
redirects, cookies shared between providers, and a log line in the user's cell for each request.
"""

import asyncio
import os
import ssl
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import cache, lru_cache, partial
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import SplitResult, urlsplit
from urllib.request import getproxies, proxy_bypass, proxy_bypass_environment  # type: ignore[attr-defined]
from weakref import WeakKeyDictionary

import httpx

from notebook_chat.client import protocols
from notebook_chat.client.failures import Broken, NotRunning, ProviderError, quote
from notebook_chat.client.hosts.addresses import with_query
from notebook_chat.client.hosts.variables import unquoted
from notebook_chat.client.request import Endpoint, is_loopback

CONNECT_SECONDS = 10.0
SILENCE_SECONDS = 300.0
MAX_ERROR_BYTES = 200_000
LONGEST_PAUSE = 0.08  # under the time between two frames
FULL_READ_BYTES = 16_000
MOST_SERVERS = 16  # that connections are kept open to

Trust = tuple[str | None, ...] | None  # where the authorities come from; None for plain HTTP
Place = tuple[int, str, str | None, Trust]  # process, URL and proxy

# Each request has a transport to itself while it runs: in a shared one, a request that is
# cancelled just as it connects leaves its socket open for good.
_idle: dict[Place, list[httpx.AsyncHTTPTransport]] = {}
_sockets: WeakKeyDictionary[httpx.AsyncHTTPTransport, Any] = WeakKeyDictionary()
_parsed = lru_cache(MOST_SERVERS)(httpx.URL)


def _leave_sockets_to_parent() -> None:
    """Lets go of the sockets in a forked child, or Stop would close no connection.

    The descriptors stay in use, since the inherited objects may yet close them.
    """
    with open(os.devnull, "rb") as nothing:
        for socket in list(_sockets.values()):
            if socket.fileno() >= 0:
                os.dup2(nothing.fileno(), socket.fileno(), inheritable=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_sockets_to_parent)


async def _note_socket(line: httpx.AsyncHTTPTransport, step: str, about: dict[str, Any]) -> None:
    if step.endswith("connect_tcp.complete"):
        _sockets[line] = about["return_value"].get_extra_info("socket")


@asynccontextmanager
async def request(
    endpoint: Endpoint, path: str, body: bytes
) -> AsyncIterator[tuple[Endpoint, httpx.Response]]:
    """POSTs `body`, or GETs when it is empty. A fetched credential is renewed once if refused.

    Gives the endpoint with the credential that it took, and a successful response, not yet read.
    """
    sent = await endpoint.authorise(endpoint) if endpoint.authorise else endpoint
    began = time.monotonic()
    async with AsyncExitStack() as stack:
        try:
            response = await stack.enter_async_context(_send(sent, path, body))
        except ProviderError as error:
            refusals = (401, 403) if endpoint.protocol == "bedrock-converse" else (401,)
            if not endpoint.authorise or error.status not in refusals:
                raise
            sent = await endpoint.authorise(endpoint, newer_than=began)
            response = await stack.enter_async_context(_send(sent, path, body))
        yield sent, response


@asynccontextmanager
async def _send(endpoint: Endpoint, path: str, body: bytes) -> AsyncIterator[httpx.Response]:
    proxy = _proxy_for(endpoint.url)
    try:
        secure = endpoint.url.lower().startswith("https")
        trust = (os.getenv("SSL_CERT_FILE"), os.getenv("SSL_CERT_DIR")) if secure else None
        place = os.getpid(), endpoint.url, proxy, trust
        line = _idle[place].pop() if _idle.get(place) else _new_line(proxy, trust)
        try:
            asked = _http_request(endpoint, path, body)
            asked.extensions["trace"] = partial(_note_socket, line)
            response = await line.handle_async_request(asked)
        except BaseException:
            await line.aclose()
            raise
        try:
            if not response.is_success:
                from notebook_chat.client.refusals import from_response

                said = b""
                with suppress(asyncio.TimeoutError):  # an error's body can be keep-alives too
                    said = await asyncio.wait_for(read(response, MAX_ERROR_BYTES), SILENCE_SECONDS)
                raise from_response(endpoint, body, response.status_code, response.headers, said)
            yield response
        finally:
            await response.aclose()
            await _keep_idle(place, line)
    except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError) as error:
        raise _failure(endpoint, error, bool(proxy)) from None


async def _keep_idle(place: Place, line: httpx.AsyncHTTPTransport) -> None:
    """Closes the connections to the server that was used longest ago, if there are many."""
    _idle[place] = [*_idle.pop(place, ()), line]
    own = [each for each in _idle if each[0] == place[0]]
    for each in _idle.pop(own[0]) if len(own) > MOST_SERVERS else ():
        await each.aclose()


async def read(response: httpx.Response, limit: int) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > limit:
            break
    return bytes(body)


async def stream(response: httpx.Response, consume: Callable[[bytes], bool]) -> None:
    """Hands each chunk to `consume`, which says whether the reader can afford a pause.

    Waking for a socket read costs far more than the few bytes that it brings, so a long stream
    rests between small reads. A pause is a tenth of the time so far: a quick reply has none.
    """
    loop = asyncio.get_running_loop()
    started = loop.time()
    batch: list[int] = []  # sizes of the chunks since this task last waited
    small = False

    def waited() -> None:
        nonlocal small
        small = sum(batch) < FULL_READ_BYTES
        batch.clear()

    async for chunk in response.aiter_bytes():
        may_pause = consume(chunk)
        if not batch:
            if not may_pause:
                started = loop.time()
            pause = min(LONGEST_PAUSE, (loop.time() - started) / 10)
            if small and pause > 0.001:
                await asyncio.sleep(pause)
            loop.call_soon(waited)
        batch.append(len(chunk))


def _http_request(endpoint: Endpoint, path: str, body: bytes) -> httpx.Request:
    protocol = protocols.load(endpoint.protocol)
    headers = {"content-type": "application/json", "user-agent": "notebook_chat"}
    headers |= protocol.headers(body)
    headers |= {name.lower(): value for name, value in endpoint.headers}
    if endpoint.key:
        for name in [endpoint.key_header.lower()] if endpoint.key_header else protocol.KEY_HEADERS:
            headers[name] = f"Bearer {endpoint.key}" if name == "authorization" else endpoint.key
    url = _parsed(endpoint.url + with_query(path, endpoint.query))
    return httpx.Request(
        "POST" if body else "GET",
        url,
        headers=endpoint.sign(str(url), headers, body) if endpoint.sign else headers,
        content=body,
        extensions={"timeout": httpx.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS).as_dict()},
    )


def _proxy_for(url: str) -> str | None:
    if is_loopback(url):
        return None
    parts = urlsplit(url)
    proxies = getproxies()
    proxy = unquoted(proxies.get(parts.scheme) or proxies.get("all", ""))
    if not proxy or proxy_bypass(parts.netloc) or _is_exempt(parts, proxies.get("no", "")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_exempt(url: SplitResult, no_proxy: str) -> bool:
    """Reads what the standard library does not: a list in quotes, and ranges of addresses."""
    no_proxy = unquoted(no_proxy)
    for entry in no_proxy.split(","):
        with suppress(ValueError):
            if ip_address(url.hostname or "") in ip_network(entry.strip(), strict=False):
                return True
    return bool(proxy_bypass_environment(url.netloc, {"no": no_proxy}))


@cache
def _ssl_context(trust: Trust) -> ssl.SSLContext:
    try:
        # Loading the authorities takes 20 ms or more, so plain HTTP gets a context that has none.
        return httpx.create_ssl_context() if trust else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    except OSError as error:
        raise ProviderError(
            f"The certificates that SSL_CERT_FILE names cannot be read: {error.strerror}.\n"
            "Point it at a PEM file, with no quotes around the path, or unset it."
        ) from None


def _new_line(proxy: str | None, trust: Trust) -> httpx.AsyncHTTPTransport:
    try:
        limits = httpx.Limits(keepalive_expiry=60)
        return httpx.AsyncHTTPTransport(verify=_ssl_context(trust), proxy=proxy, limits=limits)
    except ImportError:
        raise ProviderError("A SOCKS proxy needs a package. Run: %pip install socksio") from None
    except (ValueError, httpx.InvalidURL):
        raise ProviderError(
            "The proxy's address is not valid.\nCheck HTTPS_PROXY, HTTP_PROXY and ALL_PROXY."
        ) from None


def _where(endpoint: Endpoint, proxied: bool) -> str:
    return f"{endpoint.provider} at {endpoint.url}" + (" through the proxy" if proxied else "")


def silent(endpoint: Endpoint, proxied: bool = False) -> ProviderError:
    return ProviderError(
        f"{_where(endpoint, proxied)} was silent for {SILENCE_SECONDS:g} s.\n"
        "Try again, or pick another model."
    )


def _failure(endpoint: Endpoint, error: Exception, proxied: bool) -> ProviderError:
    where = _where(endpoint, proxied)
    reason = quote(str(error), endpoint) or type(error).__name__
    check = "Check HTTPS_PROXY and NO_PROXY." if proxied else "Check the URL and the network."
    if "CERTIFICATE_VERIFY_FAILED" in reason:
        return ProviderError(
            f"The certificate of {where} is not trusted: {reason}\n"
            "If your organisation has its own authority, set SSL_CERT_FILE to its PEM file."
        )
    if isinstance(error, httpx.ConnectTimeout):
        return ProviderError(f"No connection to {where} in {CONNECT_SECONDS:g} s.\n{check}")
    if isinstance(error, httpx.TimeoutException):
        return silent(endpoint, proxied)
    if isinstance(error, httpx.ConnectError) and "SSL" not in reason:
        if not is_loopback(endpoint.url):
            return ProviderError(f"Cannot connect to {where}: {reason}\n{check}", "transient")
        start = "Run `ollama serve`" if endpoint.protocol == "ollama" else "Start the server"
        return NotRunning(
            f"Cannot connect to {where}: nothing is listening.\n{start}, or check the URL."
        )
    if isinstance(
        error, httpx.ReadError | httpx.WriteError | httpx.RemoteProtocolError | ssl.SSLError
    ):
        return Broken(
            f"The connection to {where} broke before the reply ended: {reason}\n"
            "Try again, or pick another model.",
            "transient",
        )
    return ProviderError(f"Cannot reach {where}: {reason}\n{check}")
