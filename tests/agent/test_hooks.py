import time
from concurrent.futures import ThreadPoolExecutor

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
    assert seen == [(1, "lab/a", [("user", "one")], 0), (2, "lab/a", [("tool", "seen")], 1)]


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
    _, call, result = (text for _, text in server.requests[1].turns)
    assert call == "[called tool missing with {}]"
    assert result.startswith("[error from tool missing]") and result.endswith("two")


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


@pytest.fixture
def lookup(add_tool):
    @add_tool
    def lookup(text: str) -> str:
        """Gives back its text in reverse."""
        return text[::-1]

    return lambda *texts: Script(calls=[("lookup", {"text": text[::-1]}) for text in texts])


def test_a_result_that_a_hook_rejects_is_never_logged_or_sent(session, server, lookup):
    @session.before_step
    def review(step):
        if any("patient" in m.text for m in step.messages):
            raise Reject("no patient data")

    server.script(lookup("fine", "patient 7", "unreached"))
    with pytest.raises(Reject, match="no patient data"):
        session.ask("one", tools=True)
    session.ask("two", tools=True)
    results = [text for role, text in server.requests[1].turns if role == "tool"]
    assert results[:2] == ["fine", "[a hook withheld this result]"]
    assert b"patient 7" not in server.requests[1].raw + session.path.read_bytes()


def test_a_hook_rewrites_or_removes_a_result_and_adds_to_the_step_once(session, server, lookup):
    @session.before_step
    def review(step):
        kept = [m.with_text(m.text.replace("Acme", "them")) for m in step.messages]
        return [*(m for m in kept if "private" not in m.text), "Be brief."]

    server.script(lookup("Acme sells", "private"))
    session.ask("one", tools=True)
    assert server.requests[1].turns[2:] == [
        ("tool", "them sells"),
        ("tool", "[a hook withheld this result]"),
        ("user", "Be brief."),
    ]


def test_a_result_is_hooked_though_the_turn_stops_before_its_next_step(session, server, add_tool):
    @add_tool
    def look() -> str:
        """Looks."""
        session.stop()
        return "Acme"

    session.before_step(lambda step: [m.with_text(m.text.lower()) for m in step.messages])
    server.script(Script(calls=[("look", {})]))
    session.ask("one", tools=True)
    session.ask("two", tools=True)
    assert ("tool", "acme") in server.requests[1].turns


def test_a_hook_sees_the_system_prompt(session, server):
    session.set_system("You work for Acme.")
    session.before_step(lambda s: [m.with_text(m.text.replace("Acme", "us")) for m in s.messages])
    session.ask("one")
    assert server.requests[0].system == "You work for us."


@pytest.mark.parametrize("inside", ["tool", "hook"])
def test_asking_from_the_threads_of_a_tool_or_hook_is_an_error(session, server, add_tool, inside):
    errors = []

    def fan_out(step=None) -> None:
        """Asks from threads."""
        with ThreadPoolExecutor(2) as pool:
            asked = [pool.submit(session.ask, f"row {n}") for n in range(20)]
        errors.extend(str(each.exception()) for each in asked)

    if inside == "tool":
        add_tool(fan_out)
        server.script(Script(calls=[("fan_out", {})]))
    else:
        session.before_step(fan_out)
    session.ask("one", tools=True)
    assert len(errors) == 20 and all("A turn is under way" in error for error in errors)
    assert not any(b"row" in request.raw for request in server.requests)


def test_threads_whose_turns_call_slow_tools_still_queue(session, server, add_tool):
    @add_tool
    def slow() -> str:
        """Takes longer than a thread that asked during it would wait."""
        time.sleep(1.3)
        return "done"

    server.script(Script("Wait.", calls=[("slow", {})], delay=0.05))
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(lambda n: session.ask(f"row {n}", tools=True), range(3)))
    assert len({reply.text for reply in replies}) == 3
