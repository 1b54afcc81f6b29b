"""Routes, settings, keys, listings, and the order in which facts are believed."""

import threading
from types import SimpleNamespace

import pytest

from notebook_chat.client import catalogue, embedded, listings
from notebook_chat.client.protocols import ollama
from notebook_chat.client.registry import Providers
from notebook_chat.client.table import BUILT_IN, CLOUD_OPTIONS
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.errors import ChatError
from tests.client.helpers import WAIT, ask, new_providers, request, tick
from tests.support.server import Model, Script
from tests.support.server.values import HOLD

KEY = "a-key-for-this-server"


@pytest.fixture
def lab(server):
    return new_providers({"lab": {"url": server.url()}})


@pytest.mark.parametrize(
    ("name", "key_env", "header"),
    [
        ("openai", "OPENAI_API_KEY", "authorization"),
        ("anthropic", "ANTHROPIC_API_KEY", "authorization"),
        ("anthropic", "ANTHROPIC_AUTH_TOKEN", "authorization"),
        ("gemini", "GEMINI_API_KEY", "x-goog-api-key"),
        ("gemini", "GOOGLE_API_KEY", "x-goog-api-key"),
        ("deepseek", "DEEPSEEK_API_KEY", "authorization"),
        ("openrouter", "OPENROUTER_API_KEY", "authorization"),
        ("groq", "GROQ_API_KEY", "authorization"),
        ("mistral", "MISTRAL_API_KEY", "authorization"),
        ("ollama", "OLLAMA_API_KEY", "authorization"),
    ],
)
def test_a_built_in_provider_is_found_by_its_variables(server, monkeypatch, name, key_env, header):
    providers, row = new_providers(), BUILT_IN[name]
    monkeypatch.setenv(row.url_env, server.url(row.protocol) + "/")
    assert providers.available() == ["ollama", "local"]
    monkeypatch.setenv(key_env, f" {KEY}\n")
    assert name in providers.available()
    assert providers.keys() == [KEY]
    target = providers.endpoint(f"{name}/a/b:c", tick)
    assert KEY not in f"{target!r} {target} {target.__rich_repr__()}"
    ask(target, request(target.protocol, model=target.model, dialect=target.dialect))
    (received,) = server.requests
    assert received.model == "a/b:c"
    assert [name for name, value in received.headers.items() if value.endswith(KEY)] == [header]


@pytest.mark.parametrize(
    ("key_env", "header"),
    [("AZURE_OPENAI_API_KEY", "api-key"), ("AZURE_OPENAI_AD_TOKEN", "authorization")],
)
def test_azure(monkeypatch, server, key_env, header):
    monkeypatch.setenv(key_env, KEY)
    with pytest.raises(ChatError, match="AZURE_OPENAI_ENDPOINT"):
        new_providers().endpoint("azure/mine", tick)
    root = f"http://127.0.0.1:{server.port}"
    for written in (f"{root}/", f"{root}/openai/v1/"):
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", written)
        target = new_providers().endpoint("azure/mine", tick)
        assert (target.url, target.key_header) == (f"{root}/openai/v1", header)


@pytest.mark.parametrize(
    ("host", "url", "remote"),
    [
        ("", "http://127.0.0.1:11434", False),
        ("0.0.0.0", "http://127.0.0.1:11434", False),
        (":9", "http://127.0.0.1:9", False),
        ("[::1]", "http://[::1]:11434", False),
        ("box.invalid", "http://box.invalid:11434", True),
        ("https://localhost.invalid/", "https://localhost.invalid", True),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(monkeypatch, host, url, remote):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert BUILT_IN["ollama"].base_url() == url
    assert new_providers().is_remote("ollama/m") == remote


def test_what_counts_as_remote(server):
    providers = new_providers(
        {"lab": {"url": server.url()}, "tunnel": {"url": server.url(), "remote": True}}
    )
    routes = ["local/x", "lab/m", "ollama/m", "tunnel/m", "openai/m", "ollama/m:120b-cloud"]
    assert list(map(providers.is_remote, routes)) == [False] * 3 + [True] * 3


def test_a_missing_or_mangled_key_names_its_variable(monkeypatch):
    with pytest.raises(ChatError, match="GROQ_API_KEY is not set"):
        new_providers().endpoint("groq/m", tick)
    monkeypatch.setenv("GROQ_API_KEY", "first-half\nsecond-half")
    with pytest.raises(ChatError, match="GROQ_API_KEY") as caught:
        new_providers().endpoint("groq/m", tick)
    assert "half" not in str(caught.value)


def test_connect_replaces_a_provider_whole_and_sends_no_key_unasked(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("LAB_KEY", "another-key")
    providers = new_providers()
    for key_env in ("LAB_KEY", None):
        providers.connect("openai", server.url(), key_env=key_env)
        ask(providers.endpoint("openai/m", tick))
    sent = [received.headers.get("authorization") for received in server.requests]
    assert sent == ["Bearer another-key", None]


def test_a_pasted_url_and_headers_of_the_users_own(server, monkeypatch):
    monkeypatch.setenv("LAB_KEY", KEY)
    entry = {
        "url": server.url("anthropic") + "/v1/messages",
        "protocol": "anthropic",
        "key_env": "LAB_KEY",
        "key_header": "X-Api-Key",
        "headers": {"Anthropic-Version": "2023-06-01"},
    }
    ask(new_providers({"lab": entry}).endpoint("lab/m", tick))
    headers = server.requests[0].headers
    assert (headers["x-api-key"], headers["anthropic-version"]) == (KEY, "2023-06-01")
    assert "authorization" not in headers


def test_a_known_host_brings_its_dialect_but_not_its_key():
    provider = new_providers({"ds": {"url": BUILT_IN["deepseek"].url + "/v1"}}).provider("ds")
    assert (provider.dialect, provider.key_envs) == ("deepseek", ())


@pytest.mark.parametrize(
    ("name", "entry", "words"),
    [
        ("a/b", {}, "one word"),
        ("local", {}, "embedded"),
        ("lab", {"url": "localhost:8000"}, "not valid"),
        ("lab", {"url": "http://localhost:99999"}, "not valid"),
        ("lab", {"url": "http://me:hunter2@localhost"}, "--key-env"),
        ("lab", {"url": "http://localhost#hunter2"}, "--key-env"),
        ("lab", {"url": "localhost?key=hunter2"}, "not valid"),
        ("lab", {"url": None}, "no 'url'"),
        ("lab", {"protocol": "soap"}, "openai-chat"),
        ("lab", {"key_env": "sk-hunter2"}, "environment variable"),
        ("lab", {"key": "hunter2"}, "must be a function"),
        ("lab", {"key": str, "key_env": "LAB_KEY"}, "key_env alone"),
        ("lab", {"keys": "hunter2"}, "unknown field `keys`"),
        ("lab", {"extra_body": ["hunter2"]}, "extra_body"),
        ("lab", {"extra_body": {"a": {b"hunter2"}}}, "not plain JSON"),
        ("lab", {"extra_body": {"a": float("nan")}}, "not plain JSON"),
        ("lab", {"region": "us-east-1"}, "takes no region"),
        ("lab", {"remote": "yes"}, "remote"),
        ("lab", {"headers": {"a": "b\r\nc: d"}}, "header"),
    ],
)
def test_bad_provider_settings(name, entry, words):
    providers = new_providers({name: {"url": "http://localhost", **entry}})
    with pytest.raises(ChatError, match=words) as caught:
        providers.provider(name)
    assert "hunter2" not in str(caught.value)
    assert "ollama" in providers.available()


def test_a_bad_connect_changes_nothing(lab, server):
    with pytest.raises(ChatError):
        lab.connect("lab", "nowhere")
    assert lab.endpoint("lab/m", tick).url == server.url()


def test_canonical_routes(lab):
    assert lab.canonical("local") == f"local/{embedded.DEFAULT_MODEL}"
    assert lab.canonical(" openrouter/a/b ") == "openrouter/a/b"
    for route, words in [
        ("gpt-4o", r"mean openai/gpt-4o\? Found: lab, ollama, local"),
        ("smollm2-360m", "mean local/smollm2-360m"),
        ("Antropic/x", "mean anthropic"),
        ("other/x", "'other'. Found"),
        ("lab/", "%chat model lab/MODEL"),
        ("lab/a\nb", "names no model"),
        ("local/nothing", "no embedded model"),
    ]:
        with pytest.raises(ChatError, match=words):
            lab.canonical(route)


def test_facts_by_precedence(server):
    name = next(iter(catalogue._rows("groq")))
    route, table = f"lab/{name}", catalogue.bundled("groq", name)
    settings = SimpleNamespace(
        providers={"lab": {"url": server.url(), "dialect": "groq"}}, models={}
    )
    providers = Providers(settings)
    server.models[name] = Model(context=3)
    assert providers.facts(route, {}) == table != ModelFacts()
    assert server.lookups == []
    listed = providers.facts(route, {}, tick)
    assert (listed.context, listed.input_price) == (3, table.input_price)
    assert providers.facts(route, {"context": 2, "vision": "junk", "new": 1}, tick).context == 2
    settings.models = {route: {"context": 1}}
    assert providers.facts(route, {"context": 2}, tick).context == 1
    assert len(server.lookups) == 1


def test_every_row_of_the_bundled_table_is_sound():
    for dialect in ("openai", "anthropic", "gemini", "deepseek", "groq", "mistral", *CLOUD_OPTIONS):
        assert catalogue._rows(dialect)
        for name in catalogue._rows(dialect):
            facts = catalogue.bundled(dialect, name)
            fields = {field: getattr(facts, field) for field in catalogue.FIELDS}
            assert facts.context
            assert catalogue.layered(fields) == facts, name


@pytest.mark.parametrize(
    "override",
    [{"window": 1}, {"context": "8k"}, {"context": 0}, {"vision": 1}, {"efforts": ["huge"]}, 8000],
    ids=str,
)
def test_bad_overrides(override):
    with pytest.raises(ChatError, match="`models` setting for openai/m"):
        new_providers(models={"openai/m": override}).facts("openai/m", {})


def test_listing_follows_pages(server, protocol):
    server.models.update({name: Model(context=5000) for name in "edcba"})
    providers = new_providers({"lab": {"url": server.url(protocol), "protocol": protocol}})
    assert list(providers.list_models("lab", tick)) == [f"lab/{name}" for name in "abcde"]
    assert providers.facts("lab/e", {}, tick).context == 5000
    assert providers.known_routes()[:5] == [f"lab/{name}" for name in "abcde"]


@pytest.mark.parametrize(
    ("entry", "pages", "expected"),
    [
        (
            {
                "context_length": 9000,
                "top_provider": {"max_completion_tokens": 100},
                "architecture": {"input_modalities": ["text", "image"]},
                "supported_parameters": ["tools"],
                "pricing": {"prompt": "0.000003", "completion": "-1"},
            },
            {},
            ModelFacts(9000, 100, vision=True, tools=True, reasoning=False, input_price=3.0),
        ),
        (
            {"context_window": 9000, "input_modalities": ["text"]},
            {},
            ModelFacts(9000, vision=False),
        ),
        ({"max_model_len": 9000, "capabilities": ["odd"]}, {}, ModelFacts(9000)),
        (
            {"owned_by": "llamacpp", "meta": {"n_ctx": 512}},
            {
                "/props": {
                    "modalities": {"vision": False},
                    "chat_template_caps": {"supports_tools": False},
                }
            },
            ModelFacts(512, vision=False, tools=False, output_cap=32_000),
        ),
        (
            {"owned_by": "organization_owner"},
            {
                "/api/v1/models": {
                    "models": [
                        {"key": "m", "loaded_instances": [{"config": {"context_length": 700}}]}
                    ]
                }
            },
            ModelFacts(700),
        ),
        (
            {"id": "m:latest", "owned_by": "library"},
            {"/api/ps": {"models": [{"name": "m:latest", "context_length": 8192}]}},
            ModelFacts(4096, output_cap=32_000),
        ),
    ],
    ids=["openrouter", "groq", "vllm", "llama.cpp", "lm studio", "ollama"],
)
def test_what_compatible_listings_reveal(server, lab, entry, pages, expected):
    server.pages = {"/v1/models": {"data": [{"id": "m", **entry}]}, **pages}
    assert lab.facts("lab/m", {}, tick) == expected


def test_only_chat_models_with_sound_names_are_listed(server, lab):
    names = ["chat", "text-embedding-3", "whisper-1", "gpt-4o-mini-tts", "two\nlines"]
    server.pages["/v1/models"] = {"data": [{"id": name} for name in names]}
    assert list(lab.list_models("lab", tick)) == ["lab/chat"]


@pytest.mark.parametrize(("trained", "window"), [(262_144, 16_384), (2048, 2048), (None, 16_384)])
def test_ollamas_window_is_one_that_fits_in_memory(server, monkeypatch, trained, window):
    monkeypatch.setenv("OLLAMA_HOST", server.url("ollama"))
    providers = new_providers()
    server.pages["/ollama/api/show"] = Script(status=404, error="model 'm' not found")
    assert providers.facts("ollama/m", {}, tick) == ModelFacts(
        16_384, input_price=0, output_price=0, output_cap=32_000
    )
    server.pages["/ollama/api/show"] = {
        "capabilities": ["completion"],
        "model_info": {"general.architecture": "q", "q.context_length": trained},
    }
    for _ in range(2):
        facts = providers.facts("ollama/m", {}, tick)
    assert (facts.context, facts.vision, len(server.lookups)) == (window, False, 2)


def test_ollama_lists_each_model_by_one_name_and_with_its_own_facts(server, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", server.url("ollama"))
    providers = new_providers()
    server.models |= {"small": Model(context=4096, vision=False), "big:70b": Model(context=9000)}
    names = ["small:latest", "big:70b", "broken:latest", "nomic-embed-text:latest"]
    server.pages["/ollama/api/tags"] = {"models": [{"name": name} for name in names]}
    listed = providers.list_models("ollama", tick)
    assert {route: (facts.context, facts.vision) for route, facts in listed.items()} == {
        "ollama/big:70b": (9000, True),
        "ollama/broken": (16_384, None),
        "ollama/small": (4096, False),
    }
    assert providers.canonical("ollama/small:latest") == "ollama/small"
    assert providers.canonical("openrouter/small:latest") == "openrouter/small:latest"
    assert listed["ollama/small"].output_price == 0
    assert providers.facts("ollama/big:cloud", {}).output_price is None
    tagged = new_providers(models={"ollama/small:latest": {"context": 2048}})
    assert tagged.facts("ollama/small", {}).context == 2048
    assert "ollama/small:latest" not in tagged.known_routes()


def test_an_override_for_a_provider_that_is_not_connected_yet_hinders_nothing():
    providers = new_providers(models={"later/m:latest": {"context": 2048}})
    assert "later/m:latest" in providers.known_routes()
    assert providers.facts("local/smollm2-135m", {}).context == 8192


def test_ollama_lists_a_model_that_it_is_slow_to_describe(server, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", server.url("ollama"))
    monkeypatch.setattr(ollama, "DESCRIBING_SECONDS", 0.1)
    server.models["slow"] = Model()
    server.pages["/ollama/api/show"] = Script(raw=[b"{", HOLD])
    assert list(new_providers().list_models("ollama", tick)) == ["ollama/slow"]


@pytest.mark.parametrize(
    "page",
    [Script(status=500), Script(raw=[b"<html>"]), Script(raw=[b"{", HOLD]), {"data": [1]}],
    ids=["error", "not json", "silent", "wrong shape"],
)
def test_a_failed_listing_is_asked_for_once_and_reported_on_request(server, lab, monkeypatch, page):
    monkeypatch.setattr(listings, "LOOKUP_SECONDS", 0.5)
    monkeypatch.setattr(listings, "LISTING_SECONDS", 0.2)
    server.pages["/v1/models"] = page
    for _ in range(3):
        assert lab.facts("lab/m", {}, tick) == ModelFacts()
    assert len(server.lookups) == 1
    with pytest.raises(ChatError, match="lab"):
        lab.list_models("lab", tick)


def test_a_tick_that_raises_cancels_the_listing(server, lab):
    page = server.pages["/v1/models"] = Script(hold_after=0)

    def interrupt(doing, share):
        if page.held.is_set():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lab.list_models("lab", interrupt)
    assert page.disconnected.wait(WAIT)


def test_listing_in_the_background_does_not_wait(server, lab):
    page = server.pages["/v1/models"] = Script(raw=[b'{"data": [{"id": "m"}]}'], hold_after=0)
    done = threading.Event()
    lab.list_in_background(done.set)
    lab.list_in_background(done.set)
    assert page.held.wait(WAIT)
    assert "lab/m" not in lab.known_routes()
    page.release.set()
    assert done.wait(WAIT)
    assert "lab/m" in lab.known_routes()
    assert len(server.lookups) == 1
    lab.connect("lab", server.url("openai-responses"))
    assert "lab/m" not in lab.known_routes()
