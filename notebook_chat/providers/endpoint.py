"""Where a request goes."""

from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from msgspec import Struct


class Endpoint(Struct, frozen=True, kw_only=True):
    provider: str
    url: str
    protocol: str
    dialect: str = ""
    remote: bool = False
    model: str = ""
    key: str = ""
    key_env: str = ""
    key_header: str = ""  # when it is not the protocol's usual one
    headers: tuple[tuple[str, str], ...] = ()

    @property
    def route(self) -> str:
        return f"{self.provider}/{self.model}" if self.model else self.provider

    def __repr__(self) -> str:
        return f"<Endpoint {self.route} at {self.url}>"

    def __rich_repr__(self) -> list[tuple[str, str]]:
        # Struct's own shows every field, the key included.
        return [("route", self.route), ("url", self.url)]


@lru_cache(maxsize=64)
def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ip_address(host)
    except ValueError:
        return host.rstrip(".") == "localhost"
    # Servers print 0.0.0.0 as their address, and it means this machine.
    return address.is_loopback or address.is_unspecified
