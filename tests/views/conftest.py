import json

import pytest

from notebook_chat import ChatError
from tests.support.pictures import png
from tests.support.server import Script


@pytest.fixture
def story(open_session, server, add_tool):
    """Turn 1 has an image and reasoning, 2 a switch and a tool, 3 fails, and 4 is cut."""

    @add_tool
    def mean(column: str) -> str:
        """The mean of a column."""
        return "41.5 exactly"

    prices = {"lab/b": {"input_price": 1e3, "output_price": 0}}
    session = open_session(model="lab/a", models=prices, max_cost=None)
    server.script(
        Script("A **red** square.", reasoning="It looks red."),
        Script("Checking.", calls=[("mean", {"column": "age"})]),
        Script("It is 41.5."),
        Script(status=401),
        Script("And so", ending="length"),
    )
    session.set_system("Be brief.")
    session.ask("What is this?", images=[png()])
    session.select("lab/b")
    session.ask("Mean age, Größe?", tools=True)
    with pytest.raises(ChatError):
        session.ask("Never answered")
    session.ask("Go on")
    return session


@pytest.fixture
def edited(story, open_session):
    """Opens the story's log after `change` has had each event, as JSON."""

    def opener(change):
        story.close()
        events = [json.loads(line) for line in story.path.read_bytes().splitlines()]
        for event in events:
            change(event)
        story.path.write_text("".join(json.dumps(event) + "\n" for event in events))
        return open_session()

    return opener
