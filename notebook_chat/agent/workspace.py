"""What the conversations of one kernel or script share."""

from typing import TYPE_CHECKING

from notebook_chat.agent.hooks import Hooks
from notebook_chat.agent.host import Host, Placement
from notebook_chat.agent.secret_finder import SecretFinder
from notebook_chat.agent.settings import Selector, Settings
from notebook_chat.agent.spending import Spending
from notebook_chat.agent.turn_lock import TurnLock
from notebook_chat.client.calls import Client
from notebook_chat.client.registry import Providers

if TYPE_CHECKING:
    from notebook_chat.tools.mcp.servers import Server, Servers


class Workspace:
    """Holds the parts. By default they are a script's."""

    def __init__(
        self, settings: Settings, placement: Placement | None = None, host: Host | None = None
    ) -> None:
        self.settings, self.selector = settings, Selector()
        self.placement, self.host = placement or Placement(), host or Host()
        self.providers = Providers(settings)
        self.client = Client(self.providers)
        self.turn_lock = TurnLock()
        self.secrets = SecretFinder(settings, self.providers, self.host)
        self.hooks = Hooks(self.turn_lock, self.secrets, self.providers)
        self.mcp: Servers | None = None
        self._spending: tuple[object, Spending] | None = None

    def spending(self) -> Spending:
        """What the running cell has spent. Outside a cell, each call has a bound of its own."""
        basis = self.placement.cell_run() or object(), self.settings.max_cost
        if self._spending is None or self._spending[0] != basis:
            self._spending = basis, Spending(self.settings.max_cost)
        return self._spending[1]

    def mcp_servers(self) -> "list[Server]":
        """The servers of the `mcp` setting as it is now. This starts none."""
        from notebook_chat.tools.mcp.servers import Servers

        self.mcp = self.mcp or Servers(self.secrets.search, self.providers.keys)
        return self.mcp.follow(self.settings.mcp)
