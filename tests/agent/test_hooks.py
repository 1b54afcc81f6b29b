import pytest

from notebook_chat import ChatError, Reject
from tests.support.server import Script


def test_a_hook_sees_each_step_before_anything_is_sent(session, server, add_tool):
    seen = []

    @add_tool
    def look() -> str:
        """Looks."""
        return "seen"

    @session.before_step
    def note(step):
        said = [(message.role, message.text) for message in step.messages]
        seen.append((step.number, step.route, said, len(server.requests)))

    server.script(Script(calls=[("look", {})]))
    session.ask("one", tools=True)
    assert seen == [(1, "lab/a", [("user", "one")], 0), (2, "lab/a", [], 1)]


def test_hooks_run_in_order_and_only_what_they_leave_is_logged(session, server):
    session.before_step(lambda step: [step.messages[0].with_text("redacted")])
    session.before_step(lambda step: [*step.messages, "Be brief."])
    session.ask("confidential")
    assert server.requests[0].turns == [("user", "redacted\n\nBe brief.")]
    assert [message.source for message in session.messages[:2]] == ["prompt", "hook"]
    assert b"confidential" not in session.path.read_bytes()


def test_a_function_defined_again_replaces_its_hook(session, server):
    for word in ("old", "new"):
        namespace = {"__name__": "__main__"}
        exec(f"def add(step): return [*step.messages, {word!r}]", namespace)
        session.before_step(namespace["add"])
    session.ask("one")
    assert server.requests[0].turns == [("user", "one\n\nnew")]


def test_a_rejection_after_a_tool_keeps_the_finished_step(session, server, add_tool):
    @session.before_step
    def first_only(step):
        if step.number == 2:
            raise Reject("enough")

    server.script(Script(calls=[("missing", {})]))
    with pytest.raises(Reject, match=r"first_only rejected the step: enough\n.*stays"):
        session.ask("one")
    session.ask("two")
    assert [role for role, _ in server.requests[1].turns] == ["user", "assistant", "tool", "user"]


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        (lambda step: 1 / 0, "raised ZeroDivisionError"),
        (lambda step: "text", "must return None, or a list"),
        (lambda step: [3], "must return None, or a list"),
    ],
)
def test_a_broken_hook_fails_the_turn_and_sends_nothing(session, server, hook, message):
    session.before_step(hook)
    with pytest.raises(ChatError, match=message):
        session.ask("one")
    assert server.requests == []
    session.hooks.remove(hook)
    assert session.ask("two").text == "reply 1 from a"


def test_a_hook_cannot_start_a_turn_inside_a_turn(session):
    session.before_step(lambda step: session.ask("inner"))
    with pytest.raises(ChatError, match="A turn is under way"):
        session.ask("outer")
