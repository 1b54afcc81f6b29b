"""A real model's tool calls, parsed by Ollama."""

import pytest

from notebook_chat import Session
from tests.support import real_servers
from tests.support.notices import check_history

# Ollama learns from the template how a call is written. Without the example the model makes none.
TEMPLATE = """<|im_start|>system
You are a helpful AI assistant named SmolLM, trained by Hugging Face
{{- if .Tools }}

You have access to the following tools:
<tools>{{ range .Tools }}
{{ json . }}{{ end }}
</tools>

To use a tool, reply in this format:
<tool_call>
{"name": <tool name>, "arguments": <JSON object>}
</tool_call><|im_end|>
<|im_start|>user
What time is it in Lima?<|im_end|>
<|im_start|>assistant
<tool_call>
{"name": "get_time", "arguments": {"city": "Lima"}}
</tool_call>{{ end }}<|im_end|>
{{ range .Messages }}<|im_start|>{{ if eq .Role "tool" }}user
Tool result:
{{ .Content }}

Use this result to answer my question in plain text, without calling a tool.
{{- else }}{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}<tool_call>{{ range .ToolCalls }}
{"name": "{{ .Function.Name }}", "arguments": {{ json .Function.Arguments }}}{{ end }}
</tool_call>{{ end }}{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
MODEL = "smollm2-360m"
OPTIONS = {"temperature": 0, "max_output": 60}


@pytest.fixture(scope="module")
def ollama():
    with real_servers.ollama(MODEL, f'TEMPLATE """{TEMPLATE}"""\nPARAMETER num_ctx 2048') as real:
        yield real


@pytest.fixture
def session(tmp_path):
    with Session(tmp_path / "chat.jsonl", model=f"real/{MODEL}") as opened:
        yield opened


@pytest.fixture
def asked(add_tool):
    """The cities that the weather tool has been called for."""
    cities = []

    @add_tool
    def get_weather(city: str) -> str:
        """Get the current weather in a city."""
        cities.append(city)
        return "17 degrees and raining"

    return cities


@pytest.mark.parametrize("protocol", real_servers.OLLAMA_PROTOCOLS)
def test_a_tool_is_called_and_its_result_is_used(ollama, session, asked, protocol):
    session.connect("real", ollama.url(protocol), protocol)
    reply = session.ask("What is the weather in Paris?", tools=True, **OPTIONS)
    assert asked == ["Paris"]
    assert "17" in reply.text
    assert real_servers.refusals(session) == []


def test_llamacpp_takes_over_a_history_with_ollamas_call(ollama, session, asked):
    session.connect("real", ollama.url("ollama"), "ollama")
    session.ask("What is the weather in Paris?", tools=True, **OPTIONS)
    session.select(f"local/{MODEL}")
    reply = session.ask("How many degrees is it there?", **OPTIONS)

    sent = real_servers.last_request(session)["messages"]
    [call], result = sent[1]["tool_calls"], sent[2]
    assert (call["function"]["name"], call["id"]) == ("get_weather", result["tool_call_id"])
    assert "17" in reply.text
    assert real_servers.refusals(session) == []
    check_history(session.messages)
