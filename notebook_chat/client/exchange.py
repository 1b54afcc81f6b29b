"""One request in flight, read from the caller's thread without blocking."""

import asyncio
import time
from typing import Protocol

from msgspec import structs

from notebook_chat.client import background, protocols
from notebook_chat.client.failures import Broken, ProviderError
from notebook_chat.client.request import Endpoint, Reply

# After its last event, a body gets this long to end, so that the connection can be used again.
LINGER_SECONDS = 0.25


class Wake(Protocol):
    """Is told of news, on the network's thread. A `threading.Event` is one."""

    def set(self) -> None: ...


class Exchange:
    """Sends a request at once, and is polled.

    It sets `wake` at the end, and if it is `watched` at the first token.
    """

    def __init__(
        self, endpoint: Endpoint, body: bytes, wake: Wake, *, watched: bool = True
    ) -> None:
        self.done, self._watched = False, watched
        self._endpoint, self._wake = endpoint, wake
        self._decoder = protocols.load(endpoint.protocol).Decoder(endpoint, body)
        self._linger: asyncio.TimerHandle | None = None
        self._heard: float | None = None  # when the response began, or last had any content
        self._silence: ProviderError | None = None
        self._future = background.submit(self._run(endpoint, body))
        self._future.add_done_callback(lambda _: wake.set())

    def read(self) -> tuple[str, str]:
        """The text and the reasoning that arrived since the last call."""
        self._end_if_silent()
        ended = self._future.done()
        news = self._decoder.text.take(ended), self._decoder.reasoning.take(ended)
        self.done = ended
        return news

    def reply(self) -> Reply:
        """The whole reply, once `done`. Raises ProviderError if there is none."""
        if not self._future.cancelled():
            self._future.result()
        elif not (self._decoder.closed or (self._silence and self._decoder.ending)):
            raise self._silence or ProviderError("The request was cancelled.")
        return self._decoder.reply()

    def cancel(self) -> None:
        self._future.cancel()

    def _end_if_silent(self) -> None:
        """Ends a stream of nothing but keep-alives, which hold off the socket's own timeout."""
        if self._heard is not None:
            from notebook_chat.client import transport

            if time.monotonic() - self._heard > transport.SILENCE_SECONDS and self._future.cancel():
                self._silence = transport.silent(self._endpoint)

    async def _run(self, endpoint: Endpoint, body: bytes) -> None:
        from notebook_chat.client import transport

        path = protocols.load(endpoint.protocol).chat_path(endpoint.model)
        try:
            async with transport.request(endpoint, path, body) as (sent, response):
                if sent is not endpoint or sent.secrets:
                    # A decoder removes one key from the text, and a fetched one is known only now.
                    key = sent.key or next(iter(sent.secrets), "")
                    self._endpoint = structs.replace(sent, key=key)
                    self._decoder = type(self._decoder)(self._endpoint, body)
                self._heard = time.monotonic()
                await transport.stream(response, self._consume)
        except ProviderError as error:
            finished = self._decoder.ending and isinstance(error, Broken)
            if not (finished or self._decoder.closed):
                raise
        finally:
            if self._linger:
                self._linger.cancel()
        self._decoder.end()

    def _consume(self, chunk: bytes) -> bool:
        decoder = self._decoder
        before, progress = decoder.shown, decoder.progress
        decoder.feed(chunk)
        if decoder.progress != progress:
            self._heard = time.monotonic()
        if self._watched and decoder.shown and not before:
            self._wake.set()
        if decoder.closed and not self._linger:
            self._linger = asyncio.get_running_loop().call_later(LINGER_SECONDS, self.cancel)
        return before > 0 and decoder.ending is None
