"""Whole conversations with a real model, on servers that others wrote."""

import random
import re
from itertools import pairwise

import httpx
import pytest

from notebook_chat import Session
from notebook_chat.prompt.build import rebuild
from tests.support import real_servers
from tests.support.notices import check_history, notice
from tests.support.real_servers import refusals
from tests.support.server import Script


@pytest.fixture(scope="module")
def ollama():
    with real_servers.ollama(modelfile="PARAMETER num_ctx 2048") as running:
        yield running


def test_one_conversation_moves_across_four_protocols(ollama, tmp_path, monkeypatch):
    with real_servers.llamacpp() as llamacpp, Session(tmp_path / "chat.jsonl") as session:
        monkeypatch.setenv("LLAMACPP_KEY", llamacpp.key)
        routes = []
        for name, real in (("llamacpp", llamacpp), ("ollama", ollama)):
            for protocol in real.protocols:
                key_env = "LLAMACPP_KEY" if real.key else None
                session.connect(f"{name}-{protocol}", real.url(protocol), protocol, key_env)
                routes.append(f"{name}-{protocol}/{real.model}")

        session.set_system("Answer in one short sentence.")
        session.ask("The project is called Bluebird.", model=routes[-1], max_output=24)
        for route in routes:
            reply = session.ask("What is the project called?", model=route, max_output=24)
            assert (reply.route, bool(reply.text.strip())) == (route, True)

        check_history(session.messages)
        assert len({header.protocol for header in session._conversation.log.contents.headers}) == 4
        assert notice(*routes[-2:]).encode() in rebuild(session._conversation.log, len(routes) + 1)
        assert refusals(session) == []
        first, *_, last = (e.usage for e in session.events if e.type == "assistant/message")
        assert last.input > first.input + 40 * len(routes)  # the server read it all


def hard_to_count(number):
    chance = random.Random(number)
    chinese = "请分析这份季度销售数据，并解释华东地区的收入为什么下降，以及下一步应该怎样改进。" * 2
    code = (
        f"def rate_{number}(df):\n    return df.groupby(['a', 'b'])['x'].agg(['sum', 'mean'])\n" * 3
    )
    table = "\n".join(
        " | ".join(f"{chance.uniform(-999, 999):.3f}" for _ in range(4)) for _ in range(4)
    )
    return f"Item {number}\n{(chinese, code, table)[number % 3]}"


def test_from_a_million_tokens_to_a_real_2k_window_and_back(open_session, server, ollama):
    session = open_session(model="lab/big", models={"lab/big": {"context": 1_000_000}})
    session.connect("real", ollama.url("ollama"), "ollama")
    prompts = list(map(hard_to_count, range(90)))
    for number, prompt in enumerate(prompts):
        server.script(Script(hard_to_count(number + 1), chunk=1000))
        session.ask(prompt)

    server.script(Script("\n".join(prompts[::3]), chunk=1000))  # a Chinese summary that runs on
    for number in range(3):
        session.ask(hard_to_count(number), model=f"real/{ollama.model}", max_output=16)
        header, reply = session._conversation.log.contents.headers[-1], session.events[-2]
        assert (header.facts.context, header.skip > 150) == (2048, True)
        assert 0.5 * header.estimate < reply.usage.input < min(1.15 * header.estimate, 2048 - 16)
    assert refusals(session) == []

    session.ask("Back again.")
    up = server.requests[-1]
    assert (up.system, [text for role, text in up.turns if role == "user"][:90]) == ("", prompts)


def test_a_tool_loop_on_the_embedded_model(tmp_path, add_tool):
    pytest.importorskip("xllamacpp", reason="the extra `local` is not installed")
    asked = []

    @add_tool
    def get_weather(city: str) -> str:
        """Get the current weather in a city."""
        asked.append(city)
        return "17 degrees and raining"

    with Session(tmp_path / "chat.jsonl", model="local/smollm2-360m") as session:
        reply = session.ask("What is the weather in Paris?", tools=True, temperature=0)
    assert (asked, "17" in reply.text) == (["Paris"], True)


def test_the_embedded_server_reads_a_prompt_in_small_batches_so_that_a_stop_frees_it_soon():
    with real_servers.llamacpp() as served:
        messages = [{"role": "user", "content": "Batch by batch. " * 100}]
        body = {"messages": messages, "max_tokens": 1, "stream": True, "return_progress": True}
        key = {"Authorization": f"Bearer {served.key}"}
        url = f"{served.url('openai-chat')}/chat/completions"
        stream = httpx.post(url, json=body, headers=key, trust_env=False, timeout=120).text
    read = list(map(int, re.findall(r'"processed":(\d+)', stream)))
    assert read[-1] > 400 and max(b - a for a, b in pairwise(read)) <= 128
