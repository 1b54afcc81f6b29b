"""The client by itself: a route, messages and parameters, with no conversation and no log."""

from itertools import takewhile

import pytest

from notebook_chat.agent.settings import PlainSettings
from notebook_chat.client import calls
from notebook_chat.client.failures import ProviderError
from notebook_chat.client.protocols import PROTOCOLS
from notebook_chat.client.registry import Providers
from notebook_chat.client.request import Reply
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.params import Params
from tests.support.server import Model, Script

HELLO = [Message("user", "hello")]


@pytest.fixture
def client(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    providers = {name: {"url": server.url(name), "protocol": name} for name in PROTOCOLS}
    yield calls.Client(Providers(PlainSettings(providers=providers)))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_reply_comes_through_every_protocol_with_its_parameters(client, server, protocol):
    reply = client.reply(
        f"{protocol}/a", HELLO, Params(temperature=0.25, max_output=77), "Be brief."
    )
    (request,) = server.requests
    assert (reply.text, request.system) == ("reply 1 from a", "Be brief.")
    assert b":0.25" in request.raw and b":77" in request.raw


def test_a_lesson_is_applied_and_handed_to_the_caller_and_not_kept(client, server):
    server.models["a"] = Model(system_role=False)

    def lessons(**known):
        events = client.stream("openai-chat/a", HELLO, system="Be brief.", learned=known)
        return [event.facts for event in events if isinstance(event, calls.Learned)]

    assert lessons() == lessons() == [{"system_role": False}]
    assert lessons(system_role=False) == []
    assert [request.status for request in server.requests] == [400, 200, 400, 200, 200]
    assert "Be brief." in server.requests[-1].turns[0][1]


def test_a_busy_server_is_tried_again_unless_the_call_is_impatient(client, server):
    busy = {"status": 503, "headers": {"retry-after": "0.05"}}
    server.script(Script(**busy))
    assert client.reply("openai-chat/a", HELLO).text == "reply 2 from a"
    server.script(Script(**busy))
    with pytest.raises(ProviderError, match="503"):
        list(client.stream("openai-chat/a", HELLO, patient=False))


def test_many_calls_run_at_once_on_one_thread(client, server):
    scripts = [Script("Half and more", hold_after=4) for _ in range(8)]
    server.script(*scripts)
    streams, replies = [client.stream("openai-chat/a", HELLO) for _ in scripts], []
    while len(replies) < len(scripts):
        replies += (e for e in (next(each, None) for each in streams) if isinstance(e, Reply))
        for script in scripts if all(each.held.is_set() for each in scripts) else ():
            script.release.set()
    assert {reply.text for reply in replies} == {"Half and more"}


def test_closing_a_stream_closes_its_connection(client, server):
    server.script(script := Script("Half and more", hold_after=4))
    events = client.stream("openai-chat/a", HELLO)
    list(takewhile(lambda event: not (isinstance(event, calls.Text) and event.text), events))
    events.close()
    assert script.disconnected.wait(10)
