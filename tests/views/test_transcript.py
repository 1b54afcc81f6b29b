import pytest

from notebook_chat.conversation import transcript
from notebook_chat.conversation.messages import Attachment, Image, Message, ToolCall


def image(name, missing=False):
    return Image(name, "0" * 64, "image/png", 1, 1, 1, missing)


MESSAGE = Message(
    "assistant",
    "Hi {0}",
    images=(image("lost", missing=True),),
    attachments=(Attachment("@a", "text"), Attachment("@b", image=image("plot"))),
    reasoning="Hm",
    calls=(ToolCall("1", "f", "{}"),),
)


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        (transcript.FOR_SUMMARY, "Hi {0}\n[called f with {}]\n[image plot]\n[attached @a]\ntext"),
        (transcript.FOR_MODEL_WITHOUT_TOOLS, "Hi {0}\n\n[called tool f with {}]"),
        (transcript.FOR_CHAT, "Hi {0} [tool: f]"),
        (transcript.FOR_PREVIEW, "Hi {0}\n[call] f {}"),
        (
            transcript.FOR_TRAJECTORY,
            "Hi {0}\n\n[call] f {}\n\n[image] lost\n\n[attached] @a\ntext\n\n[attached] @b\n"
            "\n\n[reasoning]\nHm",
        ),
    ],
)
def test_each_format_writes_its_own_parts_of_a_message(form, expected):
    assert transcript.message_text(MESSAGE, form) == expected
