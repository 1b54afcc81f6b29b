"""Key functions, queries, variables as people set them, and what a refused credential says."""

import subprocess
import sys
import threading
from itertools import count

import pytest

from notebook_chat import Session
from notebook_chat.client.hosts import key_source
from notebook_chat.client.table import BUILT_IN
from notebook_chat.errors import ChatError
from tests.client.helpers import WAIT, Running, ask, new_providers, tick
from tests.support.front_end import FrontEnd
from tests.support.server import Script
from tests.support.server.values import sse

KEY = "Zq8X1w4B-made-up-7Hk2Tn5P"


def says(text):
    return 200, sse({"choices": [{"delta": {"content": text}, "finish_reason": "stop"}]})


def rotating():
    numbers = count(1)
    return lambda: f"{KEY}-{next(numbers)}"


def accepts(*numbers):
    def answer(seen):
        token = seen.headers["authorization"].removeprefix("Bearer ")
        if token not in [f"{KEY}-{number}" for number in numbers]:
            return 401, {"error": f"Token {token} has expired"}
        return says(f"You sent {token}.") if seen.raw else (200, {"data": [{"id": "m"}]})

    return answer


def lab(gateway, **entry):
    return new_providers({"lab": {"url": gateway.url, **entry}})


def test_a_key_is_kept_for_a_while_and_masked(gateway, monkeypatch):
    gateway.answer, providers = accepts(1, 2), lab(gateway, key=rotating())
    assert providers.keys() == []
    for _ in range(2):
        running = Running(providers.endpoint("lab/m", tick))
        assert "made-up" not in running.reply().text + running.text
    assert providers.keys() == [f"{KEY}-1"]
    monkeypatch.setattr(key_source, "KEEP_SECONDS", 0)
    ask(providers.endpoint("lab/m", tick))
    assert providers.keys() == [f"{KEY}-1", f"{KEY}-2"]


def test_many_calls_share_one_key_and_one_renewal(gateway):
    gateway.answer, providers = accepts(2), lab(gateway, key=rotating())
    calls = [Running(providers.endpoint("lab/m", tick)) for _ in range(12)]
    assert all(call.reply().text for call in calls)
    assert providers.keys() == [f"{KEY}-1", f"{KEY}-2"]


def test_a_listing_renews_its_key_too(gateway):
    gateway.answer = accepts(2)
    assert list(lab(gateway, key=rotating()).list_models("lab", tick)) == ["lab/m"]


@pytest.mark.parametrize(("status", "sent"), [(401, 2), (403, 1), (500, 1)])
def test_only_a_401_is_sent_again_and_only_once(gateway, status, sent):
    gateway.answer = lambda seen: (status, {"error": seen.headers["authorization"][7:]})
    with pytest.raises(ChatError) as caught:
        ask(lab(gateway, key=rotating()).endpoint("lab/m", tick))
    assert len(gateway.seen) == sent and "made-up" not in str(caught.value)
    assert ("`key` function of lab" in str(caught.value)) == (status != 500)


def test_a_key_function_may_be_async(gateway):
    async def key():
        return f"{KEY}-1\n"

    gateway.answer = accepts(1)
    assert ask(lab(gateway, key=key).endpoint("lab/m", tick)).text


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda: {}["vault"], "failed with KeyError: 'vault'"),
        (lambda: sys.exit(1), "failed with SystemExit"),
        (lambda scope: KEY, "missing 1 required"),
        (lambda: {"token": KEY}, "returned a value of type dict"),
        (lambda: None, "returned a value of type NoneType"),
        (lambda: "", "an empty string"),
        (lambda: f"Bearer {KEY}", "no word such as Bearer"),
    ],
)
def test_a_function_that_gives_no_key(gateway, function, words):
    with pytest.raises(ChatError, match=words) as caught:
        ask(lab(gateway, key=function).endpoint("lab/m", tick))
    assert str(caught.value).startswith("The `key` function of lab")
    assert KEY not in str(caught.value) and gateway.seen == []


def test_a_failure_is_not_kept(gateway):
    gateway.answer, providers = accepts(1), lab(gateway, key=[f"{KEY}-1", None].pop)
    with pytest.raises(ChatError, match="NoneType"):
        ask(providers.endpoint("lab/m", tick))
    assert ask(providers.endpoint("lab/m", tick)).text


def test_a_function_that_hangs_holds_up_nothing_else(gateway, monkeypatch):
    began, release = threading.Event(), threading.Event()
    answers = iter([lambda: began.set() or release.wait(WAIT), lambda: f"{KEY}-1"])
    gateway.answer, providers = accepts(1), lab(gateway, key=lambda: next(answers)())
    stopped = Running(providers.endpoint("lab/m", tick))
    assert began.wait(WAIT)
    assert ask(lab(gateway, key=rotating()).endpoint("lab/m", tick)).text
    stopped.exchange.cancel()
    with pytest.raises(ChatError, match="cancelled"):
        stopped.reply()
    monkeypatch.setattr(key_source, "FETCH_SECONDS", 0.2)
    with pytest.raises(ChatError, match=r"function of lab gave no answer in 0\.2 s"):
        ask(lab(gateway, key=release.wait).endpoint("lab/m", tick))
    assert ask(providers.endpoint("lab/m", tick)).text  # it is given up on, and called anew
    release.set()


def test_azure_sends_a_functions_token_as_bearer(gateway, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", gateway.url)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "not-this-one")
    with pytest.raises(ChatError, match="404"):
        ask(new_providers({"azure": {"key": lambda: KEY}}).endpoint("azure/mine", tick))
    (seen,) = gateway.seen
    assert (seen.path, seen.headers["authorization"]) == ("/openai/v1/responses", f"Bearer {KEY}")
    assert "api-key" not in seen.headers


def test_a_session_logs_no_key_that_a_function_gave(gateway, tmp_path):
    gateway.answer = accepts(2)
    providers = {"lab": {"url": gateway.url, "key": rotating()}}
    with Session(tmp_path / "chat.jsonl", model="lab/m", providers=providers) as session:
        session.ask("hi")
        with pytest.warns(UserWarning, match="Masked before sending: provider key"):
            session.ask(f"Is {KEY}-1 mine?")
    assert b"made-up" not in gateway.seen[-1].raw + (tmp_path / "chat.jsonl").read_bytes()


@pytest.mark.parametrize("line", ["%config", "%chat connect"])
def test_a_notebook_shows_and_logs_no_credential(server, tmp_path, line):
    notebook = FrontEnd(tmp_path / "a.ipynb", server, live=True, model="gate/m")
    url = f"{server.url()}?tenant=blue-team&sig={KEY}"
    try:
        if line == "%config":
            notebook.run("c0", f"def token(): return {KEY[::-1]!r}[::-1] + '-f'")
            entry = f"{{'url': {url!r}, 'key': token}}"
            notebook.run("c1", f"%config ChatMagics.providers = {{'gate': {entry}}}")
        else:
            notebook.run("c1", f"%chat connect gate {url}")
        printed = notebook.printed
        server.script(Script(f"It is {KEY}-f"), Script(status=401, error=f"No: {url} ({KEY})"))
        notebook.chat("c2", "hi")
        with pytest.raises(ChatError, match="401") as caught:
            server.script(Script(status=401, error=f"No: {url} ({KEY})"))
            notebook.chat("c3", "again")
    finally:
        notebook.close()
    (log,) = tmp_path.rglob("*.jsonl")
    told = f"{printed} {caught.value} {notebook.outputs} {log.read_text()}"
    assert "It is" in told and "made-up" not in told and "blue-team" not in told
    sent = server.requests[0].headers.get("authorization")
    assert sent == (f"Bearer {KEY}-f" if line == "%config" else None)


@pytest.mark.parametrize(
    ("protocol", "url", "chat", "listing"),
    [
        (
            "openai-chat",
            "/d/chat/completions?api-version=2024-10-21",
            "/d/chat/completions?api-version=2024-10-21",
            "/d/models?api-version=2024-10-21",
        ),
        (
            "gemini",
            "/?key=a%2Bb&alt=json",
            "/v1beta/models/m:streamGenerateContent?alt=sse&key=a%2Bb",
            "/v1beta/models?pageSize=1000&key=a%2Bb&alt=json",
        ),
    ],
)
def test_a_query_joins_the_protocols_own(gateway, protocol, url, chat, listing):
    providers = lab(gateway, url=gateway.url + url, protocol=protocol)
    target = providers.endpoint("lab/m", tick)
    for send in (lambda: ask(target), lambda: providers.list_models("lab", tick)):
        with pytest.raises(ChatError, match="404") as caught:
            send()
        assert "?" not in f"{caught.value} {target!r}"
    assert [seen.path for seen in gateway.seen] == [chat, listing]


def test_secrets_in_a_query_and_an_extra_body_are_keys(gateway):
    extra = {"user": "somebody", "stop": ("a",), "litellm": [{"api_key": "in-the-body"}], "n": None}
    query = f"api-version=2024-10-21&code=abc%2Fdef1&x={KEY}&tenant=blue-team"
    providers = lab(gateway, url=f"{gateway.url}?{query}", extra_body=extra)
    assert set(providers.keys()) == {"in-the-body", "abc/def1", "abc%2Fdef1", KEY}
    target = providers.endpoint("lab/m", tick)
    assert target.extra_body == extra | {"stop": ["a"]}
    gateway.answer = lambda seen: (401, {"error": "Not in-the-body, nor abc/def1"})
    with pytest.raises(ChatError, match=r"Not \[key\], nor \[key\]\nCheck the credential in"):
        ask(target)


@pytest.mark.parametrize("mark", "'\"")
def test_the_quotes_that_env_keeps_are_dropped(gateway, monkeypatch, mark):
    monkeypatch.setenv("GROQ_API_KEY", f"{mark}{KEY}-1{mark}")
    monkeypatch.setenv("GROQ_BASE_URL", f"{mark}{gateway.url}{mark}")
    gateway.answer = accepts(1)
    assert ask(new_providers().endpoint("groq/m", tick)).text


@pytest.mark.parametrize(
    ("name", "written", "base"),
    [
        ("ollama", "/v1", ""),
        ("ollama", "/v1/chat/completions", ""),
        ("ollama", "/proxy/api/generate/", "/proxy"),
        ("openai", "/v1/chat/completions", "/v1"),
        ("openai", "/v1/responses", "/v1"),
        ("anthropic", "/v1", ""),
        ("anthropic", "/a/v1/messages", "/a"),
        ("gemini", "/v1beta/models/m:generateContent", ""),
        ("groq", "/openai/v1/chat/completions", "/openai/v1"),
        ("azure", "/openai/deployments/d/chat/completions?api-version=2025-01-01", "/openai/v1"),
        ("azure", "/openai/responses?api-version=2025-04-01-preview", "/openai/v1"),
        ("vertex", "/v1", ""),
    ],
)
def test_a_path_pasted_into_a_variable(monkeypatch, name, written, base):
    monkeypatch.setenv(BUILT_IN[name].url_env, f"http://box.invalid{written}")
    assert BUILT_IN[name].address() == (f"http://box.invalid{base}", "")


@pytest.mark.parametrize(
    ("status", "message", "words"),
    [
        (401, f"Incorrect API key provided: {KEY}", "\nCheck the key in ANTHROPIC_API_KEY"),
        (401, "The key is invalid or has expired", "\nCheck the key in"),
        (403, "Jwt is expired", "\nThe credential has expired. Check the key in"),
        (403, "Your API key was reported as leaked", "\nCheck the key in"),
        (400, "Incorrect API key provided", "\nCheck the key in"),
        (403, "This model is closed to you", "may not use that model"),
        (
            400,
            "anthropic-workspace-id is required when authenticating with this API key",
            '"anthropic" of the `providers` setting: "headers": {"anthropic-workspace-id"',
        ),
    ],
)
def test_a_refused_key_names_the_fix(gateway, monkeypatch, status, message, words):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", gateway.url)
    gateway.answer = lambda seen: (status, {"error": {"message": message}})
    with pytest.raises(ChatError, match=words) as caught:
        ask(new_providers().endpoint("anthropic/m", tick))
    assert caught.value.kind == "fatal" and KEY not in str(caught.value)


def test_only_a_request_looks_for_a_clouds_credentials():
    code = """
import sys
from tests.client.helpers import new_providers, tick
def refuse(event, about):
    if event == "subprocess.Popen" or event in ("socket.connect", "socket.getaddrinfo"):
        print(event)
        raise OSError
sys.addaudithook(refuse)
assert new_providers().available() == ["ollama", "local"]
unlisted = {"dialect": "azure"}  # so that only the clouds could be asked
providers = new_providers({"bedrock": {}, "vertex": {}, "ollama": unlisted})
providers.list_in_background(print)
for name in ("bedrock", "vertex"):
    route = list(providers.list_models(name, tick))[0]
    assert route in providers.known_routes() and providers.facts(route, {}, tick).context
    assert providers.endpoint(route, tick).remote and not providers.keys()
print([name for name in sys.modules if name.startswith(("botocore", "google.auth", "httpx"))])
"""
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=WAIT
    )
    assert (done.stdout, done.stderr) == ("[]\n", "")
