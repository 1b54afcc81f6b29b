"""What a cell asks, checked before anything is logged."""

import re

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from notebook_chat.conversation.events import Options
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.portable import plain, stable_digest
from notebook_chat.conversation.turns import Version
from notebook_chat.errors import ChatError
from notebook_chat.text.plain import clean, text_digest
from notebook_chat.text.secrets import Secrets, mask

MAX_PROMPT_BYTES = 4_000_000


class Question(Struct, frozen=True):
    """A masked prompt with its options: all that a cell asks."""

    prompt: Message
    options: Options
    fresh: bool = False
    notes: tuple[str, ...] = ()
    regenerate: bool = False  # the cell goes on showing its reply meanwhile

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
        return start.key == key or (
            version.format == 1 and start.key in self._format1_keys(system, version)
        )

    def _format1_keys(self, system: str, version: Version) -> list[str]:
        """What format 1 made of this question, had it had the recorded --to and --code.

        That depended on whether the installed msgspec wrote out an empty `models`.
        """
        prompt, recorded = self.prompt, version.start.options
        heads = {each.name: each.text for each in version.attachments if each.clipped}
        attached = [
            (each.name, _as_format1_had(each.text, heads.get(each.name, "")), each.image)
            for each in prompt.attachments
        ]
        fields = plain(replace(self.options.for_request(), to=recorded.to, code=recorded.code))
        options = dict(sorted(fields.items(), key=lambda field: field[0] != "models"))
        written = {"models": (), **options}
        parts = (
            (prompt.text, attached, prompt.images, each, system) for each in (written, options)
        )
        return [text_digest(msgspec.json.encode(each).decode()) for each in parts]


def _as_format1_had(text: str, head: str) -> str:
    """Format 1 kept the head of a long text. This gives that, if the text has its size and head."""
    title, _, body = head.partition("\n")
    size = re.findall(r"\d[\d,]*", title)
    is_same = len(body) > 2000 and size == re.findall(r"\d[\d,]*", text.partition("\n")[0])
    return head if is_same and body[100:-100] in text[: 2 * len(head)] else text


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
