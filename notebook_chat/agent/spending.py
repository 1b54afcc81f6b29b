"""The bound on what one cell or one `map` spends."""

from notebook_chat.agent.observer import Permission, TurnObserver
from notebook_chat.errors import ChatError


class OverBound(ChatError):
    """`max_cost` is reached, and nobody has said to go on."""


class Spending:
    """Adds up known costs, in US dollars. With no `bound`, there is none."""

    def __init__(self, bound: float | None) -> None:
        self.spent, self._step, self._bound = 0.0, bound, bound

    def add(self, cost: float | None) -> None:
        self.spent += cost or 0.0

    def allows(self, coming: float = 0.0) -> bool:
        """Whether a request that may cost `coming` stays within the bound."""
        return self._bound is None or self.spent + coming <= self._bound

    def check(self, observer: TurnObserver, coming: float | None = 0.0) -> None:
        """Before a request that would pass the bound, asks for as much again, or raises."""
        if coming is None or self.allows(coming) or self._step is None:
            return
        state = f"${self.spent:,.2f} is spent, and the next request would pass max_cost"
        more = max(self._step, coming)
        permission = Permission(f"Spend up to ${more:,.2f} more?", f"{state}.", "Go on")
        if observer.ask(permission) == "no":
            raise OverBound(
                f"{state} (${self._step:,.2f}), so it was not sent. What was answered is kept.\n"
                "Run it again to go on, or raise %config ChatMagics.max_cost."
            )
        self._bound = self.spent + more
