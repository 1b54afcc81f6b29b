"""Credentials that must be fetched: from the user's function, or by a cloud's library."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from importlib import import_module
from typing import Any, NamedTuple

from msgspec import structs

from notebook_chat.client.failures import NoCredential, quote
from notebook_chat.client.hosts.secrets import is_sendable
from notebook_chat.client.request import Endpoint
from notebook_chat.errors import ChatError

KEEP_SECONDS = 300.0
FETCH_SECONDS = 60.0


class Grant(NamedTuple):
    """A credential's secret values, and how to put it on an endpoint."""

    secrets: tuple[str, ...]
    apply: Callable[[Endpoint], Endpoint]


class KeySource:
    """Keeps one provider's credential. Calls that need it at the same time share one fetch.

    `authorise` runs on the network thread, and `fetch` on a thread of its own, as it may block.
    """

    def __init__(
        self, fetch: Callable[[], Grant], what: str, advice: str, issued: dict[str, None]
    ) -> None:
        self._fetch, self._what, self._advice, self._issued = fetch, what, advice, issued
        self._outcome: Future[Grant | BaseException] | None = None
        self._started = 0.0

    async def authorise(
        self, endpoint: Endpoint, *, newer_than: float | None = None, seconds: float | None = None
    ) -> Endpoint:
        """The endpoint with a credential; after a refusal, one fetched since `newer_than`."""
        if self._outcome is None or self._is_stale(self._outcome, newer_than):
            self._outcome, self._started = Future(), time.monotonic()
            # A daemon, so that a function that hangs does not keep Python from exiting.
            threading.Thread(
                target=self._run, args=(self._outcome,), name="notebook_chat key", daemon=True
            ).start()
        outcome, seconds = self._outcome, seconds or FETCH_SECONDS
        if not outcome.done():
            await asyncio.wait([asyncio.wrap_future(outcome)], timeout=seconds)
        if not outcome.done():
            raise NoCredential(f"{self._what} gave no answer in {seconds:g} s.\n{self._advice}")
        found = outcome.result()
        if isinstance(found, ChatError):
            raise NoCredential(str(found))
        if isinstance(found, BaseException):
            known = structs.replace(endpoint, secrets=(*endpoint.secrets, *list(self._issued)[-8:]))
            said = quote(f"{type(found).__name__}: {found}", known)
            raise NoCredential(f"{self._what} failed with {said}\n{self._advice}")
        return found.apply(structs.replace(endpoint, secrets=found.secrets + endpoint.secrets))

    def _is_stale(self, outcome: Future[Grant | BaseException], newer_than: float | None) -> bool:
        age = time.monotonic() - self._started
        if not outcome.done():
            return age >= FETCH_SECONDS
        is_refused = newer_than is not None and self._started <= newer_than
        return is_refused or age >= KEEP_SECONDS or not isinstance(outcome.result(), Grant)

    def _run(self, outcome: Future[Grant | BaseException]) -> None:
        try:
            grant = self._fetch()
        except BaseException as error:
            outcome.set_result(error)
        else:
            self._issued.update(dict.fromkeys(grant.secrets))
            outcome.set_result(grant)


def key_from(function: Callable[[], object], provider: str) -> str:
    key = function()
    if asyncio.iscoroutine(key):
        key = asyncio.run(key)
    # What it returned is never echoed, since it may hold the key.
    what = f"The `key` function of {provider} returned"
    if not isinstance(key, str):
        raise ChatError(
            f"{what} a value of type {type(key).__name__}.\nIt must return the key as a str."
        )
    if not is_sendable(key := key.strip()):
        raise ChatError(
            f"{what} an empty string, or one with a space, a line break or a non-ASCII character."
            "\nIt must return the key alone, with no word such as Bearer."
        )
    return key


def key_grant(key: str) -> Grant:
    return Grant((key,), lambda endpoint: structs.replace(endpoint, key=key))


def require(module: str, package: str) -> Any:
    """Imports a module that an optional dependency provides."""
    try:
        return import_module(module)
    except ImportError:
        raise ChatError(
            f'This provider needs a package that is not installed.\nRun: %pip install "{package}"'
        ) from None
