"""From a route to its provider, its endpoint and what is known about its model."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Protocol

from msgspec import structs

from notebook_chat.client import catalogue, embedded
from notebook_chat.client.budget import WINDOW_ALONE
from notebook_chat.client.hosts.sources import Sources
from notebook_chat.client.listings import Listing
from notebook_chat.client.protocols import CLOUD_PROTOCOLS, OLLAMA_CLOUD, OLLAMA_DEFAULT_TAG
from notebook_chat.client.request import Endpoint, Tick
from notebook_chat.client.table import BUILT_IN, EMBEDDED, Provider, configured
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.routes import model_of, provider_of
from notebook_chat.errors import ChatError
from notebook_chat.text.wording import did_you_mean

_TAG = r"\d|latest$|instruct$"  # how the tag of an Ollama model begins


class ProviderSettings(Protocol):
    """The settings that describe providers and models."""

    providers: dict[str, dict[str, Any]]
    models: dict[str, dict[str, Any]]


def _lists_models(provider: Provider) -> bool:
    """A cloud is never asked, so that only a prompt makes us look for its credentials."""
    is_cloud = provider.cloud or provider.protocol in CLOUD_PROTOCOLS
    return not is_cloud and provider.name != EMBEDDED


class Providers:
    """Resolves routes, by the settings and the environment as they are at each call.

    Only a call with a `tick` waits.
    """

    def __init__(self, settings: ProviderSettings) -> None:
        self._settings = settings
        self._listings: dict[tuple[str, ...], Listing] = {}
        self._sources = Sources()

    def connect(
        self, name: str, url: str, protocol: str = "openai-chat", key_env: str | None = None
    ) -> None:
        entry = {"url": url, "protocol": protocol} | ({"key_env": key_env} if key_env else {})
        configured(name, entry)
        self._settings.providers = {**self._settings.providers, name: entry}

    def provider(self, name: str) -> Provider:
        """A provider by name, with no need for a key or a running model."""
        if name in self._settings.providers:
            return configured(name, self._settings.providers[name])
        if name in BUILT_IN:
            return BUILT_IN[name]
        raise ChatError(
            f"There is no provider {name[:80]!r}.{self._suggestion(name)} "
            f"Found: {', '.join(self.available())}.\n"
            "Pick a model with %chat model PROVIDER/MODEL, or add a server with "
            "%chat connect NAME URL"
        )

    def canonical(self, route: str) -> str:
        route = route.strip()
        # Other tools write openai:gpt-4o. But mistral:7b is a model of Ollama's, with its tag.
        before = re.match(rf"([^/:]+):(?!{_TAG})", route)
        if before and before[1] in (*self._settings.providers, *BUILT_IN):
            route = route.replace(":", "/", 1)
        route = self._without_default_tag(route)
        if "," in route and not route.endswith(".gguf"):
            raise ChatError(
                f"{route[:80]!r} is more than one model.\n"
                "To compare models, start a cell with: %%chat -m ROUTE -m ROUTE"
            )
        name, model = self.provider(provider_of(route)).name, model_of(route)
        if name == EMBEDDED:
            model = model or embedded.DEFAULT_MODEL
            embedded.check(model)
        elif not model or not model.isprintable():
            raise ChatError(
                f"{route[:80]!r} names no model.\n"
                f"See them with %chat models {name}, then run: %chat model {name}/MODEL"
            )
        return f"{name}/{model}"

    def available(self) -> list[str]:
        return [
            provider.name
            for provider in self._valid_providers()
            if provider.name in self._settings.providers or provider.is_set_up()
        ]

    def is_remote(self, route: str) -> bool:
        provider = self.provider(provider_of(route))
        relayed = provider.protocol == "ollama" and route.endswith(OLLAMA_CLOUD)
        return provider.is_remote() or (relayed and provider.remote is None)

    def endpoint(self, route: str, tick: Tick) -> Endpoint:
        route = self.canonical(route)
        provider, model = self.provider(provider_of(route)), model_of(route)
        if provider.name != EMBEDDED:
            return structs.replace(self._endpoint(provider, model), remote=self.is_remote(route))
        url, key = embedded.serve(model, tick)
        return Endpoint(
            provider=EMBEDDED, url=url, protocol=provider.protocol, model=model, key=key
        )

    def facts(self, route: str, learned: Mapping[str, Any], tick: Tick | None = None) -> ModelFacts:
        """What is known of a model: the user's override, over lessons, listing and table."""
        provider, model = self.provider(provider_of(route)), model_of(route)
        if provider.name == EMBEDDED:
            facts = embedded.facts(model)
        else:
            facts = self._published(provider, model, tick)
        facts = catalogue.layered(learned, facts)
        for name, override in self._settings.models.items():
            if self._without_default_tag(str(name)) == route:
                facts = catalogue.overridden(facts, name, override)
        if learned.get("ratio_context", facts.context) != facts.context:
            return structs.replace(facts, token_ratio=1.0)  # it made up for another window
        return facts

    def list_models(self, provider: str, tick: Tick) -> dict[str, ModelFacts]:
        row = self.provider(provider)
        if provider == EMBEDDED:
            names = list(embedded.known_models())
        elif row.dialect == "azure":
            raise ChatError(
                f"Azure does not list deployments.\nName yours: %chat model {provider}/DEPLOYMENT"
            )
        elif not _lists_models(row):
            names = catalogue.bundled_names(row.dialect)
        else:
            listing = self._listing(row)
            listing.refresh(self._endpoint(row), tick)
            names = listing.names()
        routes = [f"{provider}/{name}" for name in sorted(names)]
        return {route: self.facts(route, {}) for route in routes}

    def known_routes(self) -> list[str]:
        overridden = map(self._without_default_tag, map(str, self._settings.models))
        routes = list(filter(model_of, overridden))
        for provider in self._valid_providers():
            if provider.name == EMBEDDED:
                names = list(embedded.known_models())
            elif not _lists_models(provider):
                is_used = provider.name in self._settings.providers or provider.is_set_up()
                names = catalogue.bundled_names(provider.dialect) if is_used else []
            else:
                names = sorted(self._listing(provider).names())
            routes += (f"{provider.name}/{name}" for name in names)
        return list(dict.fromkeys(routes))

    def list_in_background(self, done: Callable[[], None]) -> None:
        for provider in self._valid_providers():
            if _lists_models(provider) and provider.dialect != "azure":
                with suppress(ChatError):
                    self._listing(provider).start(self._endpoint(provider), done)

    def keys(self) -> list[str]:
        """Every credential: in a variable, in an entry's settings, or fetched so far."""
        providers = (*BUILT_IN.values(), *self._valid_providers())
        keys = (key for row in providers for key in row.keys().values())
        others = (key for row in providers for key in row.other_secrets())
        return list(dict.fromkeys([*keys, *others, *self._sources.issued()]))

    def _endpoint(self, provider: Provider, model: str = "") -> Endpoint:
        return self._sources.attached(provider, provider.endpoint(model))

    def _without_default_tag(self, route: str) -> str:
        is_tagged = route.endswith(OLLAMA_DEFAULT_TAG) and any(
            (row.name, row.protocol) == (provider_of(route), "ollama")
            for row in self._valid_providers()
        )
        return route.removesuffix(OLLAMA_DEFAULT_TAG) if is_tagged else route

    def _suggestion(self, name: str) -> str:
        """A hint for an unknown provider. People write a model's id with no provider before it."""
        routes = [route for route in self.known_routes() if model_of(route) == name]
        vendors = (row for row in BUILT_IN if catalogue.bundled(row, name) != catalogue.UNKNOWN)
        routes += (f"{vendor}/{name}" for vendor in vendors)
        if routes:
            return f" Did you mean {routes[0]}?"
        if re.search(f":({_TAG})", name):
            return f" Did you mean ollama/{name[:80]}?"
        known = [*self._settings.providers, *BUILT_IN]
        return did_you_mean(name.lower().partition(":")[0].removesuffix("-chat"), known, 0.75)

    def _valid_providers(self) -> list[Provider]:
        """The providers with sound entries. A bad one is reported when it is used."""
        found = []
        for name in {**self._settings.providers, **BUILT_IN}:
            with suppress(ChatError):
                found.append(self.provider(name))
        return found

    def _listing(self, provider: Provider) -> Listing:
        try:
            key = (provider.name, provider.protocol, *provider.address())
        except ChatError:
            return Listing()
        return self._listings.get(key) or self._listings.setdefault(key, Listing())

    def _published(self, provider: Provider, model: str, tick: Tick | None) -> ModelFacts:
        listing = self._listing(provider)
        is_wanted = listing.wants(provider.protocol, provider.dialect, model)
        if tick and is_wanted and _lists_models(provider):
            try:
                endpoint = self._endpoint(provider, model)
            except ChatError:
                pass  # `endpoint` reports it, when a request is really due
            else:
                listing.look_up(endpoint, tick)
        facts = catalogue.bundled(provider.dialect, model)
        if listed := listing.facts(model):
            facts = catalogue.merged(listed, facts)
        if provider.protocol == "bedrock-converse":  # it refuses calls where no tool is offered
            facts = structs.replace(facts, calls_as_text="without_tools")
        if provider.protocol == "ollama":
            from notebook_chat.client.protocols.ollama import DEFAULT_WINDOW

            facts = structs.replace(facts, context=facts.context or DEFAULT_WINDOW)
            if not self.is_remote(f"{provider.name}/{model}"):
                free = structs.replace(facts, input_price=0.0, output_price=0.0)
                facts = structs.replace(free, output_cap=WINDOW_ALONE)
        return facts
