"""What the protocols' encoders share."""

from base64 import b64encode
from collections.abc import Iterator, Sequence

import msgspec

from notebook_chat.client.request import Json, Request
from notebook_chat.conversation.messages import Image, Message, ToolCall, ToolSpec
from notebook_chat.conversation.routes import EFFORTS

# Tokens to think with, for models that take a budget in place of a level.
BUDGETS = dict(zip(EFFORTS, (0, 1024, 2048, 8192, 16384, 24576, 24576), strict=True))

# Stands between a tool result and a user message, where roles must alternate.
BRIDGE = "I have the tool results."

_objects = msgspec.json.Decoder(Json)


def effort_for(request: Request, usual: Sequence[str] = EFFORTS) -> str | None:
    """The level nearest to the one asked for, among those that the model takes."""
    if request.effort not in EFFORTS or request.facts.reasoning is False:
        return None
    facts, wanted = request.facts, EFFORTS.index(request.effort)
    if facts.thinking == "switch":
        return None if wanted else "none"
    taken = set(facts.efforts or usual) - set(facts.refused_efforts)
    levels = [level for level in reversed(EFFORTS) if level in taken]
    # Some effort is never rounded down to none while there is another level.
    return min(
        levels,
        key=lambda level: (level == "none" and wanted > 0, abs(EFFORTS.index(level) - wanted)),
        default=None,
    )


def before_recalled(request: Request, message: Message) -> str:
    """A message's own text, if recalled passages follow it and a cache is to end before them."""
    has_them = request.recalled and request.facts.extras and message.role == "user"
    own = message.text.removesuffix(f"\n\n{request.recalled}") if has_them else message.text
    return own if own != message.text else ""


def base64_of(request: Request, image: Image) -> str:
    return b64encode(request.read_image(image)).decode()


def data_url(request: Request, image: Image) -> str:
    return f"data:{image.media_type};base64,{base64_of(request, image)}"


def as_object(arguments: str) -> Json | None:
    try:
        return _objects.decode(arguments)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def arguments_object(call: ToolCall) -> Json:
    """A call's arguments as an object, which wraps any others: servers parse old calls too."""
    found = as_object(call.arguments)
    return {"invalid_arguments": call.arguments} if found is None else found


def arguments_text(call: ToolCall) -> str:
    if as_object(call.arguments) is None:
        return msgspec.json.encode(arguments_object(call)).decode()
    return call.arguments


def result_text(message: Message) -> str:
    """A result's text with its failure spelled out, for protocols that have no error flag."""
    unmarked = message.is_error and not message.text.lower().startswith("error")
    return f"Error: {message.text}" if unmarked else message.text


def function(tool: ToolSpec, schema_field: str = "parameters") -> Json:
    schema = {"type": "object", "properties": {}, **tool.parameters}
    return {"name": tool.name, "description": tool.description, schema_field: schema}


def chat_tools(request: Request) -> list[Json] | None:
    return [{"type": "function", "function": function(tool)} for tool in request.tools] or None


def with_tool_images_moved(messages: Sequence[Message]) -> Iterator[Message]:
    """Moves results' images to the next user message, for results that hold only text.

    The results still have their `images`, which the caller leaves out.
    """
    images: tuple[Image, ...] = ()
    for message in messages:
        if message.role == "tool":
            images += message.images
        elif images:
            carrier = _carrier(images)
            images = ()
            if message.role == "user":
                text = f"{carrier.text}\n\n{message.text}"
                message = Message("user", text, carrier.images + message.images)
            else:
                yield carrier
        yield message
    if images:
        yield _carrier(images)


def _carrier(images: tuple[Image, ...]) -> Message:
    names = ", ".join(image.name for image in images)
    return Message("user", f"[images from the tool results above: {names}]", images)


def bridged(messages: Iterator[Message]) -> Iterator[Message]:
    after_result = False
    for message in messages:
        if after_result and message.role == "user":
            yield Message("assistant", BRIDGE)
        after_result = message.role == "tool"
        yield message
