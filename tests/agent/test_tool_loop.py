import pytest
from PIL import Image

from notebook_chat.tools.tool import ToolOutput
from tests.support.pictures import png
from tests.support.server import Model, Script
from tests.support.watching import watch


@pytest.fixture
def ran(add_tool):
    calls = []

    @add_tool
    def add(a: int, b: int) -> int:
        """Adds."""
        calls.append((a, b))
        if a < 0:
            raise KeyboardInterrupt
        return a // (b != 0) + b

    return calls


def results(request):
    return [text for role, text in request.turns if role == "tool"]


def test_results_errors_and_bad_arguments_all_go_back(session, server, ran):
    calls = [("add", {"a": 1, "b": 2}), ("add", {"a": 1, "b": 0}), ("add", "{oops"), ("sub", {})]
    server.script(Script(calls=calls), Script("It is 3."))
    assert session.ask("sum", tools=True).text == "It is 3."
    good, raised, garbled, unknown = results(server.requests[1])
    assert (good, server.requests[0].tools) == ("3", ["add"])
    assert "ZeroDivisionError" in raised
    assert "Bad arguments" in garbled
    assert "no tool called sub" in unknown
    assert server.rejections == []


def test_a_tool_that_was_not_offered_never_runs(session, server, ran):
    server.script(Script(calls=[("add", {"a": 1, "b": 2})]))
    session.ask("sum")
    assert (ran, server.requests[0].tools) == ([], [])
    assert "No tools are on offer" in server.requests[1].turns[-1][1]


def test_a_model_without_tools_is_offered_none_and_runs_none(session, server, ran):
    server.models["a"] = Model(tools=False, listed=False)
    server.script(Script(calls=[("add", {"a": 1, "b": 2})]))
    session.ask("sum", tools=True)
    assert (ran, server.requests[-1].tools) == ([], [])
    assert "cannot call tools" in session.events[-1].notes[0]


def test_the_call_is_on_disk_before_the_tool_runs(session, server, add_tool):
    @add_tool
    def peek() -> str:
        """Reads the log's last line."""
        return session.path.read_text().splitlines()[-1]

    server.script(Script(calls=[("peek", {})]))
    session.ask("one", tools=True)
    assert results(server.requests[1])[0].startswith('{"type":"tool/start"')


def test_an_interrupt_in_a_tool_leaves_a_result_for_every_call(session, server, ran):
    server.script(Script(calls=[("add", {"a": a, "b": 1}) for a in (1, -1, 2)]))
    with pytest.raises(KeyboardInterrupt):
        session.ask("sum", tools=True)
    session.ask("go on", model="anthropic/claude", tools=True)
    done, interrupted, skipped = results(server.requests[1])
    assert (done, ran) == ("2", [(1, 1), (-1, 1)])
    assert "while it ran" in interrupted
    assert "before this tool ran" in skipped


def test_a_turn_stops_at_25_steps(session, server, ran):
    server.script(*(Script(calls=[("add", {"a": 1, "b": 1})]) for _ in range(30)))
    session.ask("loop", tools=True)
    assert (len(server.requests), len(ran)) == (25, 25)
    assert "25 steps" in session.events[-1].notes[0]


@pytest.mark.parametrize("answer", [True, False])
def test_approval(session, server, add_tool, answer):
    sent = []

    @add_tool(ask=True)
    def send(to: str) -> str:
        """Sends."""
        sent.append(to)
        return "sent"

    watcher = watch(session, answers=[answer])
    server.script(Script(calls=[("send", {"to": "all"})]))
    session.ask("send it", tools=True)
    assert watcher.questions == [("Call send like this?", '{\n  "to": "all"\n}')]
    assert sent == ["all"] * answer
    assert ("did not approve" in results(server.requests[1])[0]) is not answer


def test_with_nobody_there_approval_is_denied(session, server, add_tool):
    @add_tool(ask=True)
    def send() -> str:
        """Sends."""
        pytest.fail("ran without approval")

    server.script(Script(calls=[("send", {})]))
    session.ask("send it", tools=True)
    assert "did not approve" in results(server.requests[1])[0]


def test_a_huge_result_is_clipped_and_images_are_passed_on(session, server, add_tool):
    @add_tool
    def dump() -> ToolOutput:
        """Dumps."""
        return ToolOutput("row\n" * 100_000, (png(), b"not an image"))

    server.script(Script(calls=[("dump", {})]))
    session.ask("one", tools=True)
    assert 90_000 < len(results(server.requests[1])[0]) < 100_200
    assert (session.messages[2].clipped, server.requests[1].images) == (True, 1)


def test_a_picture_that_a_tool_returns_is_sent_as_an_image_from_a_script(session, server, add_tool):
    @add_tool
    def draw():
        """Draws."""
        return Image.new("RGB", (8, 8), "red")

    server.script(Script(calls=[("draw", {})]))
    session.ask("one", tools=True)
    assert server.requests[-1].images == 1
