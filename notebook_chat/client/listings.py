"""What servers say about their models, asked once and kept."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

import msgspec

from notebook_chat.client import background, protocols
from notebook_chat.client.catalogue import layered
from notebook_chat.client.failures import NoCredential, NoSuchModel, NotRunning, ProviderError
from notebook_chat.client.request import MALFORMED, Endpoint, Tick
from notebook_chat.conversation.facts import ModelFacts

LOOKUP_SECONDS = 3.0  # a prompt is waiting
LISTING_SECONDS = 15.0
RETRY_SECONDS = 60.0
MAX_LISTING_BYTES = 16_000_000

# Their listings hold ids alone, so a prompt does not wait for them.
BARE_LISTINGS = ("openai", "azure", "deepseek")


class Listing:
    """One server's models. Dictionaries are replaced whole, as another thread reads them."""

    def __init__(self) -> None:
        self.models: dict[str, ModelFacts] | None = None
        self._details: dict[str, ModelFacts] = {}
        self._asked: set[str] = set()
        self._next_start = 0.0

    def facts(self, model: str) -> ModelFacts | None:
        models = self.models or {}
        names = (model, model + protocols.OLLAMA_DEFAULT_TAG, protocols.ANY_MODEL)
        return self._details.get(model) or next(filter(None, map(models.get, names)), None)

    def names(self) -> list[str]:
        return [name for name in self.models or () if name != protocols.ANY_MODEL]

    def refresh(self, endpoint: Endpoint, tick: Tick) -> None:
        doing = f"Listing the models of {endpoint.provider}"
        background.wait(self._list(endpoint, LISTING_SECONDS), tick, doing)

    def start(self, endpoint: Endpoint, done: Callable[[], None]) -> None:
        async def run() -> None:
            try:
                await self._list(endpoint, LISTING_SECONDS)
            except NotRunning:
                self._next_start = 0.0
            except ProviderError:
                pass  # `%chat models` reports it
            else:
                done()

        if self.models is None and time.monotonic() >= self._next_start:
            self._next_start = time.monotonic() + RETRY_SECONDS
            background.submit(run())

    def wants(self, protocol: str, dialect: str, model: str) -> bool:
        """Whether `look_up` has anything left to ask."""
        if protocol == "ollama":
            return model not in self._asked
        return self.models is None and not self._asked and dialect not in BARE_LISTINGS

    def look_up(self, endpoint: Endpoint, tick: Tick) -> None:
        by_model = endpoint.protocol == "ollama"
        work = self._describe(endpoint) if by_model else self._list(endpoint, LOOKUP_SECONDS)
        try:
            background.wait(work, tick, f"Asking {endpoint.provider} about {endpoint.model}")
        except ProviderError as error:
            # The prompt is about to fail too; ask again once the user has put that right.
            if isinstance(error, NotRunning | NoSuchModel | NoCredential) or error.status == 401:
                return
        self._asked.add(endpoint.model)

    async def _list(self, endpoint: Endpoint, seconds: float) -> None:
        found = await _ask(endpoint, protocols.load(endpoint.protocol).list_models, seconds)
        self.models = {
            name: layered(facts)
            for name, facts in found.items()
            if isinstance(name, str) and name.isprintable() and " " not in name
        }

    async def _describe(self, endpoint: Endpoint) -> None:
        from notebook_chat.client.protocols.ollama import describe

        found = await _ask(endpoint, lambda get: describe(get, endpoint.model), LOOKUP_SECONDS)
        self._details = self._details | {endpoint.model: layered(found)}


async def _ask(endpoint: Endpoint, reader: Callable[[protocols.Get], Any], seconds: float) -> Any:
    from notebook_chat.client import transport

    async def get(path: str, body: Any = None) -> Any:
        target = endpoint
        if path.startswith("../"):
            target = msgspec.structs.replace(endpoint, url=endpoint.url.removesuffix("/v1"))
        content = msgspec.json.encode(body) if body else b""
        async with transport.request(target, path.removeprefix(".."), content) as (_, response):
            return msgspec.json.decode(await transport.read(response, MAX_LISTING_BYTES))

    if endpoint.authorise:  # first, so that a slow key is not taken for a slow server
        await endpoint.authorise(endpoint, seconds=seconds)
    where = f"{endpoint.provider} at {endpoint.url}"
    try:
        return await asyncio.wait_for(reader(get), seconds)
    except asyncio.TimeoutError:
        raise ProviderError(
            f"{where} did not list its models in {seconds:g} s.\nTry again later."
        ) from None
    except (*MALFORMED, msgspec.DecodeError):
        raise ProviderError(
            f"{where} did not answer with a list of models.\n"
            f"Check the URL, and that the server speaks {endpoint.protocol}."
        ) from None
