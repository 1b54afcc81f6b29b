"""A provider's `extra_body`, in the request and in the log."""

import json

from notebook_chat.prompt.build import rebuild
from tests.support.server import Script


def session_with(open_session, server, extra_body):
    providers = {"lab": {"url": server.url(), "extra_body": extra_body}}
    return open_session(model="lab/a", providers=providers)


def test_it_is_merged_deeply_and_stays_in_a_plainer_request(open_session, server):
    extra = {"top_k": 5, "stream_options": {"more": True}, "temperature": None}
    session = session_with(open_session, server, extra)
    server.script(Script(status=400))
    session.ask("one", temperature=0.5)
    first, second = (request.body for request in server.requests)
    assert first["stream_options"] == {"include_usage": True, "more": True}
    assert ("temperature" in first, second["top_k"]) == (False, 5)
    assert rebuild(session._conversation.log, 1) == server.requests[0].raw


def test_a_credential_in_it_is_sent_and_not_logged(open_session, server):
    session = session_with(open_session, server, {"upstream": {"api_key": "Zq7vKx92Lm4p"}})
    session.ask("one")
    assert server.requests[0].body["upstream"] == {"api_key": "Zq7vKx92Lm4p"}
    assert b"Zq7v" not in session.path.read_bytes()
    shown = json.loads(rebuild(session._conversation.log, 1))
    assert shown["upstream"]["api_key"].startswith("[masked")
