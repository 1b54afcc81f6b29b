"""Reasoning in a reply's text is taken out, and text about such tags is not."""

import pytest

from tests.client.helpers import ask, endpoint
from tests.support.server import Script

LEAKED = [
    ("<think>\nHm.\n</think>\n\nYes.", "Hm.", "Yes."),
    ("<thinking>Hm.</thinking>\nYes.", "Hm.", "Yes."),
    ("<thought>Hm.</thought> yes", "Hm.", "yes"),
    ("[THINK]a[0] is [/ 2[/THINK]Yes.", "a[0] is [/ 2", "Yes."),
    (" <think>a < b </b></think>Yes </think>", "a < b </b>", "Yes </think>"),
    ("<think></think>\n\nYes.", "", "Yes."),
    ("scratch</think>Answer", "scratch", "Answer"),
    ("It's `x`, so I'll say so.</think>```\nx\n```", "It's `x`, so I'll say so.", "```\nx\n```"),
    ("Hm. </think> Yes.", "Hm.", "Yes."),
    ("好。</think>是", "好。", "是"),
    ("Hm.\n</think>\n\nWrite `</think>`.", "Hm.", "Write `</think>`."),
    ("Hm.\n</thought>\nYes.", "Hm.", "Yes."),
    ("Hm.[/THINK]Yes.", "Hm.", "Yes."),
    ("</think>\n\nYes.", "", "Yes."),
]
ABOUT_TAGS = [
    "<think> opens reasoning <",
    "<think> and </think> wrap reasoning.",
    "<thinking>...</thinking> tags hold it.",
    "[THINK] opens it and [/THINK], as you guessed, closes it.",
    "<thought>The XML that you asked for.</thought>\n",
    "<thought>One.</thought>\n<thought>Two.</thought>",
    "\n<thin",
    "\n<thing>",
    "[THIS](a link)",
    "</think> closes it.",
    "End it with `</think>`.",
    "End it with </think> Then answer.",
    "It ends. </think> is the tag.",
    "Cut `scratch</think>Answer` in two.",
    'Cut "scratch</think>Answer" in two.',
    "Cut 'scratch</think>Answer' in two.",
    "Both a</think>B and c</think>D are cut.",
    "It writes <think>a</think>B.",
    "answer = re.sub(r'.*</think>', '', text)",
    "用</think>结束",
    "Like so:\n```\n</think>\n```",
    "Like so\n~~~\na</think>B\n~~~",
    "Like so\n\n    a</think>B",
    "The tag is:\n</think>\nThat is all.",
    "Here it is\n</think>\n",
    "Like so:\n<think>\nHm.\n</think>\nThat is all.",
]


def read(server, protocol, written):
    """The reasoning and the text, which must not depend on the size of the chunks."""
    found = set()
    for chunk in (1, 3, 1000):
        server.script(Script(written, chunk=chunk))
        reply = ask(endpoint(server.url(protocol), protocol))
        found.add((reply.reasoning, reply.text))
    (only,) = found
    return only


def test_leaked_reasoning_leaves_the_text(server, protocol):
    assert [(written, *read(server, protocol, written)) for written, _, _ in LEAKED] == LEAKED


def test_a_reply_about_tags_stays_whole(server, protocol):
    assert [read(server, protocol, text) for text in ABOUT_TAGS] == [("", t) for t in ABOUT_TAGS]


def test_text_stays_whole_where_the_server_sends_reasoning_apart(server, protocol):
    server.script(Script("a</think>B", "Hm."))
    reply = ask(endpoint(server.url(protocol), protocol))
    assert (reply.reasoning, reply.text) == ("Hm.", "a</think>B")


@pytest.mark.parametrize("written", ["<thinking>Private.</thinking>", "Private.</think>"])
def test_reasoning_before_a_call_does_not_reach_the_next_model(
    server, session, add_tool, protocol, written
):
    add_tool(abs_of)
    server.script(Script(written, calls=[("abs_of", {"n": -1})]), Script("Private</think>Answer"))
    assert session.ask("one", model=f"{protocol}/a", tools=True).text == "Answer"
    session.ask("two", model="other/b")
    assert b"Private" not in server.requests[-1].raw
    assert server.rejections == []


def abs_of(n: int):
    return abs(n)
