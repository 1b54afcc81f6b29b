"""A loopback server that speaks all five protocols and refuses what the real vendors refuse.

It shares no code with the package, so that the two check each other.
"""

from tests.support.server.http import ScriptedServer
from tests.support.server.values import Model, Received, Script

__all__ = ["Model", "Received", "Script", "ScriptedServer"]
