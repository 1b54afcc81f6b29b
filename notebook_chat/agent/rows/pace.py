"""How many rows a server is asked at once, how long a refused one waits, and when to give up."""

import random
import time

from notebook_chat.client.failures import ProviderError
from notebook_chat.client.request import Endpoint
from notebook_chat.client.table import EMBEDDED

FIRST_PAUSE_SECONDS = 0.5
PATIENCE_SECONDS = 150.0  # over the longest wait that a server may ask for
_MOST_DOUBLINGS = 4
_MOST_FAILURES = 20
# These two balance where one request in eleven is refused, so the limit is always nearly reached.
_GROWTH, _SHRINKAGE = 0.05, 0.5


def usual_concurrency(endpoint: Endpoint) -> int:
    """Low on this machine, where requests queue, and may time out there."""
    if endpoint.remote:
        return 64
    return 1 if endpoint.provider == EMBEDDED else 4 if endpoint.protocol == "ollama" else 8


def pause_after(error: ProviderError, earlier_tries: int) -> float:
    usual = FIRST_PAUSE_SECONDS * 2 ** min(earlier_tries, _MOST_DOUBLINGS)
    return float(error.retry_after or usual * random.uniform(0.75, 1.25))


class Pace:
    """Counts a server's replies and refusals. A row keeps its place while it waits to try again."""

    def __init__(self, ceiling: int) -> None:
        self._ceiling, self._window = ceiling, float(ceiling)
        self.replies = 0
        self._failures = 0  # since the last reply
        self._troubled: float | None = None  # when the first refusal since then came
        self._is_shut_out = False

    @property
    def places(self) -> int:
        """The first row goes alone, so that what a refusal teaches is paid for once."""
        return int(self._window if self.replies else min(self._window, 1 + 4 * self._failures))

    @property
    def is_hopeless(self) -> bool:
        """Whether to start no more rows, unless one that is under way is answered."""
        return self._is_shut_out or self._failures >= _MOST_FAILURES

    def replied(self) -> None:
        self.replies += 1
        self._failures, self._troubled, self._is_shut_out = 0, None, False
        self._window = min(self._ceiling, self._window + _GROWTH)

    def limited(self, replies_at_last_refusal: int) -> None:
        """A row that is refused twice with no reply between counts once: that is one outage."""
        if replies_at_last_refusal != self.replies:
            self._window = max(1, self._window - _SHRINKAGE)
        self._is_shut_out = self._is_overdue()

    def failed(self) -> None:
        self._failures += 1
        self._is_shut_out |= self._is_overdue() and self._failures > 2

    def _is_overdue(self) -> bool:
        self._troubled = self._troubled or time.monotonic()
        return time.monotonic() > self._troubled + PATIENCE_SECONDS
