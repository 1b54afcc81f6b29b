"""Images, read by the embedded vision model."""

import io

import pytest
from PIL import Image, ImageDraw

from notebook_chat import Session
from notebook_chat.tools.tool import ToolOutput
from tests.support.notices import check_history
from tests.support.pictures import png
from tests.support.real_servers import last_request, refusals
from tests.support.server import Script

pytest.importorskip("xllamacpp", reason="the extra `local` is not installed")

BLIND, SEEING = "local/smollm2-135m", "local/smolvlm-256m"
COLOURS = ("red", "blue", "green")


def circle(colour):
    picture = Image.new("RGB", (400, 400), "white")
    ImageDraw.Draw(picture).ellipse((80, 80, 320, 320), fill=colour)
    picture.save(encoded := io.BytesIO(), "PNG")
    return encoded.getvalue()


def colours_named(session):
    session.select(SEEING)
    reply = session.ask("What colour is the circle?", max_output=12)
    assert refusals(session) == []
    check_history(session.messages)
    return [colour for colour in COLOURS if colour in reply.text.lower()]


@pytest.mark.parametrize("colour", ["red", "blue"])
def test_an_image_that_one_model_could_not_read_is_read_after_a_switch(tmp_path, colour):
    with Session(tmp_path / "chat.jsonl", model=BLIND) as session:
        session.ask("Here is a picture.", images=[circle(colour)], max_output=12)
        [sent] = last_request(session)["messages"]
        assert sent["content"].endswith("is left out: smollm2-135m cannot read images]")
        assert colours_named(session) == [colour]


def test_an_image_in_another_models_tool_result_is_read(session, server, add_tool):
    @add_tool
    def draw():
        """Draw a picture."""
        return ToolOutput("A picture.", (circle("green"),))

    server.script(Script(calls=[("draw", "{}")]), Script("Here it is."))
    session.ask("Draw a picture.", tools=True)
    assert colours_named(session) == ["green"]


def test_an_image_of_any_size_takes_the_same_few_tokens(tmp_path):
    with Session(tmp_path / "chat.jsonl", model=SEEING) as session:
        counts = []
        for images in ([], [png(size=(32, 32))], [png(size=(1568, 1176))]):
            session.ask("What is this?", images=images, max_output=1)
            counts.append(session.events[-2].usage.input)
            assert abs(session._conversation.log.contents.headers[-1].estimate - counts[-1]) < 15
            session.forget()
    none, small, large = counts
    assert 135 <= small - none == large - none < 150  # the image, and the line that names it
