"""What a cell asks, checked before anything is logged."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from notebook_chat.conversation.events import Options
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.portable import plain, stable_digest
from notebook_chat.conversation.turns import Turn, Version
from notebook_chat.errors import ChatError
from notebook_chat.text.plain import clean, text_digest
from notebook_chat.text.secrets import Secrets, mask, unlabelled

if TYPE_CHECKING:
    from notebook_chat.values.schemas import Schema

MAX_PROMPT_BYTES = 4_000_000
# The lines of ours above a file's text: its size, its encoding, and that bytes were replaced.
_ENCODING = r"((?:\(.* bytes\.\)\n)?)(?:\(Not UTF-8; read as (\S+)\.\)\n)?(?:\(Bytes that .*\n)?"


class Question(Struct, frozen=True):
    """A masked prompt with its options: all that a cell asks."""

    prompt: Message
    options: Options
    fresh: bool = False
    notes: tuple[str, ...] = ()
    regenerate: bool = False  # the cell goes on showing its reply meanwhile
    schema: "Schema | None" = None  # the type whose JSON Schema the options have
    former: dict[str, str] = {}  # what format 1 attached, for mentions that now attach more

    def knowing(
        self, former: Mapping[str, Callable[[], str]], turn: Turn, secrets: Callable[[], Secrets]
    ) -> "Question":
        """With the former texts, which are made only if format 1 recorded a version of the turn."""

        def compared(text: str) -> str:
            """Masked as it is now, which may be more than then."""
            return unlabelled(mask(clean(text), secrets())[0])

        held = [a for version in turn.versions if version.format == 1 for a in version.attachments]
        texts = {}
        for each in self.prompt.attachments if held else ():
            text = former[each.name]() if each.name in former else each.text
            for old in (a.text for a in held if a.name == each.name):
                then = _decoded_like(old, text)
                if then == old or compared(then) == compared(old):
                    texts[each.name] = old
                elif each.name not in texts:
                    texts[each.name] = mask(clean(then), secrets())[0]
        return replace(self, former=texts)

    def key(self, system: str) -> str:
        """A digest that is equal for two runs of a turn if one may stand for the other.

        The route and the turns above are compared apart.
        """
        prompt = self.prompt
        attached = [each.identity for each in prompt.attachments]
        options = self.options.for_request()
        return stable_digest(prompt.text, attached, prompt.images, options, system)[:16]

    def was_asked_by(self, version: Version, system: str, key: str) -> bool:
        """Whether a version answers this question, which has `key` under that system prompt."""
        start = version.start
        if self.schema and start.key == key and not version.shortfall:
            with suppress(ChatError):  # its validators may have changed, which no schema shows
                value_of(version, self.schema)
                return True
            return False
        return start.key == key or (
            version.format == 1 and start.key in self._format1_keys(system, version)
        )

    def _format1_keys(self, system: str, version: Version) -> list[str]:
        """What format 1 made of this question, had it had the recorded --to and --code.

        That depended on whether the installed msgspec wrote out an empty `models`.
        """
        prompt, recorded = self.prompt, version.start.options
        heads = {each.name: each.text for each in version.attachments if each.clipped}
        texts = {each.name: each.text for each in prompt.attachments} | self.former
        attached = [
            (each.name, _as_format1_had(texts[each.name], heads.get(each.name, "")), each.image)
            for each in prompt.attachments
        ]
        fields = plain(replace(self.options.for_request(), to=recorded.to, code=recorded.code))
        options = dict(sorted(fields.items(), key=lambda field: field[0] != "models"))
        written = {"models": (), **options}
        parts = (
            (prompt.text, attached, prompt.images, each, system) for each in (written, options)
        )
        return [text_digest(msgspec.json.encode(each).decode()) for each in parts]


def value_of(version: Version, schema: "Schema") -> object:
    """A version's answer as a value of that type. Raises ChatError if it is none."""
    if version.shortfall or version.answer is None:
        raise ChatError(f"The reply {version.shortfall or 'is empty'}, so it has no value.")
    try:
        return schema.parse(version.answer.text)
    except ChatError as error:
        raise ChatError(f"The reply does not fit the schema. {error}.") from None


def _decoded_like(old: str, text: str) -> str:
    """A file's text in the encoding that the old text names, as format 1 guessed among fewer."""
    then, now = (re.match(_ENCODING, each) for each in (old, text))
    assert then and now
    body = text[now.end() :]
    if then[2] and now[2]:
        with suppress(LookupError):
            body = body.encode(now[2], "replace").decode(then[2], "replace")
    return now[1] + then[0].removeprefix(then[1]) + body


def _as_format1_had(text: str, head: str) -> str:
    """Format 1 kept the head of a long text. This gives that, if the text has its size and head."""
    title, _, body = head.partition("\n")
    size = re.findall(r"\d[\d,]*", title)
    is_same = len(body) > 2000 and size == re.findall(r"\d[\d,]*", text.partition("\n")[0])
    return head if is_same and body[:-100] in text[: 2 * len(head)] else text


def check_size(text: str, what: str) -> None:
    if len(text[: MAX_PROMPT_BYTES + 1].encode("utf-8", "replace")) > MAX_PROMPT_BYTES:
        raise ChatError(
            f"The {what} is over the limit of 4 MB.\n"
            "Shorten it, or put the text in a file and mention that as @file."
        )


def system_text(text: str, secrets: Secrets) -> tuple[str, tuple[str, ...]]:
    """A system prompt as it is logged and sent, and the labels of the secrets masked in it."""
    check_size(text, "system prompt")
    return mask(clean(text.strip()), secrets)


def check_question(prompt: str, options: Options) -> None:
    if not isinstance(prompt, str):
        raise ChatError(f"A prompt is a string, not {type(prompt).__name__}.")
    if not prompt.strip():
        raise ChatError("The prompt is empty. Write it on the lines below %%chat.")
    check_size(prompt, "prompt")
    try:
        msgspec.convert(msgspec.structs.asdict(options), Options)
    except msgspec.ValidationError as error:
        raise ChatError(f"An option has the wrong type: {error}.") from None
    options.check()
    if options.pin and options.aside:
        raise ChatError("--pin keeps a turn in the conversation, and --aside out of it. Give one.")
    if len(options.models) > 1 and (options.tools or options.to or options.code):
        raise ChatError(
            "A comparison cannot take --tools, --to or --code.\nGive one -m, or drop that option."
        )
