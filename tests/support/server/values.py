"""What tests hand to the server and get back, and what its protocols share."""

import hashlib
import json
import threading
from dataclasses import dataclass, field


@dataclass
class Model:
    """`vendor` adds one server's own rules.

    openai-chat: "openai", "deepseek", "groq", "mistral", "alternating" (a strict chat template).
    Mistral signs its thinking. "openrouter", and "openai" on openai-responses, add only OpenAI's
    rules for schemas.
    anthropic: "budget" (thinks on a token budget). gemini: "2.5" (unsigned, no images in results).
    """

    context: int | None = None
    vision: bool = True
    tools: bool = True
    system_role: bool = True
    listed: bool = True
    vendor: str = ""
    max_images: int | None = None


@dataclass
class Script:
    text: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)  # (name, arguments); a string is sent as it is
    ending: str = "end"
    status: int = 200
    error: str = "scripted failure"
    headers: dict = field(default_factory=dict)
    chunk: int = 5
    delay: float = 0.0
    hold_after: int | None = None  # characters of text; 0 is before the response headers
    cut: bool = False
    raw: list | None = None  # the body's chunks as bytes, in place of all the above
    drop: bool = False  # close the socket without ending the body
    release: threading.Event = field(default_factory=threading.Event)
    held: threading.Event = field(default_factory=threading.Event)
    disconnected: threading.Event = field(default_factory=threading.Event)

    def pieces(self, text):
        return [text[i : i + self.chunk] for i in range(0, len(text), self.chunk)]

    def text_pieces(self):
        """The text in chunks, with HOLD where the server goes silent."""
        if not self.hold_after:
            return self.pieces(self.text)
        before, after = self.text[: self.hold_after], self.text[self.hold_after :]
        return [*self.pieces(before), HOLD, *self.pieces(after)]

    def stream_text(self, event):
        return (piece if piece is HOLD else event(piece) for piece in self.text_pieces())


HOLD = object()


@dataclass
class Received:
    protocol: str
    model: str
    headers: dict  # names in lower case
    raw: bytes
    body: dict
    number: int = 0
    port: int = 0  # the client's, which tells connections apart
    system: str = ""
    turns: list = field(default_factory=list)
    images: int = 0
    tools: list = field(default_factory=list)
    status: int = 200

    @property
    def tokens(self):
        text = self.system + "".join(text for _, text in self.turns)
        return rough_tokens(text) + 3 * len(self.turns) + 85 * self.images


class Refusal(Exception):
    """`rule` is false for what a correct client cannot know beforehand, such as a window."""

    event = None  # what is streamed, where the refusal comes under HTTP 200

    def __init__(self, message, status=400, code=None, rule=True):
        super().__init__(message)
        self.status, self.code, self.rule = status, code, rule


def require(condition, message, status=400, **details):
    if not condition:
        raise Refusal(message, status, **details)


def only(fields, allowed, message="Unknown parameter: '{}'.", status=400):
    for name in fields:
        require(name in allowed.split(), message.format(name), status)


def check_arrays(schema, message):
    """Every array in a tool's schema needs one schema for its items."""
    if isinstance(schema, dict):
        if schema.get("type") == "array":
            require(isinstance(schema.get("items"), dict), message)
        schema = list(schema.values())
    if isinstance(schema, list):
        for inner in schema:
            check_arrays(inner, message)


def rough_tokens(text):
    plain = len(text.encode("ascii", "ignore"))
    return (plain + 5) // 6 + len(text) - plain


def output_tokens(script):
    return rough_tokens(script.text + script.reasoning) + 5 * len(script.calls)


def arguments_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def sign(*values):
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:40]


def sse(data, name=None, end="\n"):
    head = f"event: {name}{end}" if name else ""
    return f"{head}data: {json.dumps(data, ensure_ascii=False)}{end}{end}".encode()


def check_pairing(steps, unanswered, orphan):
    """`steps` are ("calls", ids), ("result", id) or ("other", None), in order."""
    waiting = []
    for kind, value in steps:
        if kind == "result":
            require(value in waiting, orphan)
            waiting.remove(value)
        else:
            require(not waiting, unanswered)
            waiting = list(value or ())
    require(not waiting, unanswered)
