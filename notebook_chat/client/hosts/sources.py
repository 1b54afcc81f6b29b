"""Which provider's credential comes from where."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from msgspec import structs

from notebook_chat.client.request import Endpoint
from notebook_chat.client.table import Provider

if TYPE_CHECKING:
    from notebook_chat.client.hosts.key_source import KeySource


class Sources:
    """Each provider's KeySource, replaced when its settings or its cloud's variables change."""

    def __init__(self) -> None:
        self._sources: dict[str, tuple[object, KeySource]] = {}
        self._issued: dict[str, None] = {}

    def issued(self) -> list[str]:
        """Every secret that has been fetched."""
        return list(self._issued)

    def attached(self, provider: Provider, endpoint: Endpoint) -> Endpoint:
        """The endpoint with a way to fetch its credential, if it needs one. Nothing is fetched."""
        function = provider.key_function
        if function is None and not provider.cloud:
            return endpoint
        from notebook_chat.client.hosts.key_source import Grant, KeySource, key_from, key_grant

        cloud = import_module(f"{__package__}.{provider.cloud}") if provider.cloud else None
        what = f"The `key` function of {provider.name}"
        advice = "Call it in a cell to see what goes wrong."
        if cloud and function is None:
            what, advice = f"The search for the credentials of {provider.name}", cloud.ADVICE

        def fetch() -> Grant:
            key = endpoint.key if function is None else key_from(function, provider.name)
            return cloud.grant(provider.options, endpoint.url, key) if cloud else key_grant(key)

        prefixes = cloud.VARIABLE_PREFIXES if cloud else ()
        variables = {name: os.getenv(name) for name in os.environ if name.startswith(prefixes)}
        basis = os.getpid(), provider, endpoint.key, variables
        known = self._sources.get(provider.name)
        if known is None or known[0] != basis:
            source = KeySource(fetch, what, advice, self._issued)
            known = self._sources[provider.name] = basis, source
        return structs.replace(endpoint, authorise=known[1].authorise)
