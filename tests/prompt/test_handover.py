"""Any model takes over from any other, on a server that refuses what the vendors refuse."""

import base64
import re
from contextlib import suppress
from itertools import product

import pytest

from notebook_chat import ChatError
from notebook_chat.client.protocols import PROTOCOLS
from notebook_chat.prompt.build import rebuild
from tests.support.notices import notice, notices_in
from tests.support.pictures import png
from tests.support.server import Model, Script
from tests.support.watching import has_shown, watch

THOUGHT = "a private thought"
GEMINI_PLACEHOLDER = base64.b64encode(b"skip_thought_signature_validator")


@pytest.fixture
def during_tool(add_tool):
    """Things to do the next time that the tool `look` runs."""
    acts = []

    @add_tool
    def look(where: str = "") -> str:
        """Looks."""
        while acts:
            acts.pop()()
        return where

    return acts


def plain(session, server, target, during_tool):
    session.ask("one")
    session.select(target)
    session.ask("two")


def reasoning(session, server, target, during_tool):
    server.script(Script("answer", THOUGHT))
    session.ask("one", effort="high", tools=True)
    session.select(target)
    session.ask("two", effort="high", tools=True)


def tool_loop(session, server, target, during_tool):
    during_tool.append(lambda: session.select(target))
    server.script(
        Script("looking", THOUGHT, calls=[("look", {"where": "here"}), ("look", {})]),
        Script(reasoning="another", calls=[("look", {"where": "there"})]),
    )
    session.ask("one", tools=True, effort="high")


def interruption(session, server, target, during_tool):
    server.script(Script("half of it", THOUGHT, hold_after=4))
    watch(session, has_shown("half"), lambda: session.select(target))
    session.ask("one")


def images(session, server, target, during_tool):
    session.ask("one", images=[png(), png("blue")])
    session.select(target)
    session.ask("two", images=[png("green")])
    assert server.requests[-1].images == 3


@pytest.mark.parametrize("scene", [plain, reasoning, tool_loop, interruption, images])
def test_every_pair_of_protocols(open_session, server, during_tool, scene):
    for first, second in product(PROTOCOLS, repeat=2):
        source, target, start = f"{first}/one", f"{second}/two", len(server.requests)
        server.models |= {"one": Model(), "two": Model()}
        session = open_session(f"{first}-{second}.jsonl", model=source)
        session.set_system("Be brief.")
        scene(session, server, target, during_tool)
        taken_over = server.requests[-1]
        session.ask("and back", model=source, tools=True)

        requests = server.requests[start:]
        assert [r.status for r in requests] == [200] * len(requests), (source, target)
        assert (taken_over.protocol, taken_over.system) == (second, "Be brief.")
        assert notices_in(taken_over) == [notice(source, target)]
        assert THOUGHT.encode() not in taken_over.raw
        assert notices_in(requests[-1]) == [notice(source, target), notice(target, source)]
        for number, request in enumerate(requests, 1):
            assert rebuild(session._conversation.log, number) == request.raw
    assert server.rejections == []


@pytest.mark.parametrize("vendor", ["openai", "deepseek", "groq", "mistral", "alternating"])
def test_a_strict_server_behind_a_plain_connection_is_learned(session, server, during_tool, vendor):
    server.models["strict"] = Model(vendor=vendor)
    session.select("anthropic/claude")
    tool_loop(session, server, "lab/strict", during_tool)
    refused = sum(request.status != 200 for request in server.requests)
    session.ask("two", tools=True)
    assert sum(request.status != 200 for request in server.requests) == refused <= 2


@pytest.mark.parametrize("protocol", ["anthropic", "gemini", "openai-responses"])
def test_reasoning_state_goes_back_to_its_route_while_its_prefix_stands(
    session, server, during_tool, protocol
):
    def signatures():
        return re.findall(rb'"(?:signature|thoughtSignature|encrypted_content)":"([^"]+)"', sent())

    def sent():
        return server.requests[-1].raw.replace(GEMINI_PLACEHOLDER, b"")

    session.select(f"{protocol}/m", "high")
    server.script(Script(reasoning=THOUGHT, calls=[("look", {})]))
    session.ask("one", tools=True)
    own = signatures()
    assert own
    session.ask("two", model=f"{protocol}/sibling", tools=True)
    assert signatures() == []
    session.ask("three", tools=True)
    assert signatures()[: len(own)] == own
    session.set_system("A new prefix.")
    session.ask("four", tools=True)
    assert (signatures(), server.rejections) == ([], [])


def test_a_refused_signature_is_dropped_for_good(session, server):
    session.select("anthropic/m", "high")
    server.script(Script("answer", THOUGHT))
    session.ask("one")
    server.script(Script(status=400, error="Invalid `signature` in `thinking` block"))
    session.ask("two")
    session.ask("three")
    assert [b'"signature"' in r.raw for r in server.requests] == [False, True, False, False]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_prefix_is_stable_from_turn_to_turn(session, server, during_tool, protocol):
    session.select(f"{protocol}/m")
    server.script(Script(reasoning=THOUGHT, calls=[("look", {})]))
    for prompt in ("one", "two", "three"):
        session.ask(prompt, tools=True)
    before, after = (request.body for request in server.requests[-2:])
    for name, value in before.items():
        assert (after[name][: len(value)] if isinstance(value, list) else after[name]) == value


@pytest.mark.parametrize("known", [True, False], ids=["overridden", "learned"])
def test_a_text_only_model_gets_a_placeholder_and_a_vision_model_the_image(session, server, known):
    server.models["blind"] = Model(vision=False, listed=False)
    if known:
        session._conversation.workspace.settings.models = {"lab/blind": {"vision": False}}
    session.ask("look", images=[png()])
    session.ask("two", model="lab/blind")
    placeholder = "look\n\n[image image 1 is left out: blind cannot read images]"
    assert (server.requests[-1].turns[0][1], server.requests[-1].images) == (placeholder, 0)
    assert session.events[-1].notes == ("lab/blind cannot read images. Images left out: image 1.",)
    assert "1 image can be seen again" in session._conversation.preview("lab/a").switch_note()

    session.ask("three", model="lab/blind")
    session.ask("four")
    assert (server.requests[-1].images, len(server.requests)) == (1, 4 if known else 5)


def test_only_the_newest_images_go_to_a_model_that_takes_few(session, server):
    server.models["a"] = Model(max_images=2)
    for colour in ("red", "green", "blue"):
        session.ask(colour, images=[png(colour)])
    last = server.requests[-1]
    assert (last.images, "cannot take so many" in last.turns[0][1]) == (2, True)


def test_a_model_with_no_system_role_gets_it_in_the_first_message(session, server):
    server.models["a"] = Model(system_role=False)
    session.set_system("Be brief.")
    session.ask("one")
    labelled = "[system prompt]\nBe brief.\n[end of system prompt]\n\none"
    assert (server.requests[-1].system, server.requests[-1].turns) == ("", [("user", labelled)])


def test_a_model_without_tools_gets_calls_and_results_as_text(session, server, during_tool):
    session._conversation.workspace.settings.models = {"lab/plain": {"tools": False}}
    during_tool.append(lambda: session.select("lab/plain"))
    server.script(Script(calls=[("look", '{"where": "here"}')]))
    session.ask("one", tools=True)
    assert server.requests[-1].turns[1:] == [
        ("assistant", '[called tool look with {"where": "here"}]'),
        ("user", f"[result of tool look]\nhere\n\n{notice('lab/a', 'lab/plain')}"),
    ]


def test_a_garbled_call_does_not_poison_later_requests(session, server, during_tool):
    server.script(Script(calls=[("functions.look now", "{not json"), ("9", "[1]")]))
    session.ask("one", tools=True)
    for protocol in PROTOCOLS:
        session.ask("more", model=f"{protocol}/m")
    assert server.rejections == []


@pytest.mark.parametrize("protocol", ["openai-chat", "ollama"])
@pytest.mark.parametrize("how", [{"ending": "length"}, {"cut": True}])
@pytest.mark.parametrize("tagged", ["<think>Private two</think>Hi", "Private two\n</think>\n\nHi"])
def test_reasoning_in_tags_stays_with_its_route_when_a_reply_is_cut_short(
    server, session, protocol, how, tagged
):
    server.script(Script("<think>Private one", **how), Script(tagged, **how))
    for prompt in ("one", "two"):
        with suppress(ChatError):
            session.ask(prompt, model=f"{protocol}/a")
    session.ask("three", model="other/b")
    assert [(m.reasoning, m.text) for m in session.messages[1:2]] == [("Private two", "Hi")]
    assert "Private" not in str(server.requests[-1].body)
