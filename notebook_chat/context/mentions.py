"""The attachments that a prompt's mentions stand for."""

import io
import re
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from types import MethodType

from msgspec import Struct, field, structs

from notebook_chat.context.documents import document_kind, read_document
from notebook_chat.context.files import find_path, read_path
from notebook_chat.context.parser import file_names, find_mentions, readings, target
from notebook_chat.context.variables import look_up
from notebook_chat.conversation.messages import MAX_KEPT_BYTES, Attachment, Image
from notebook_chat.text.plain import clean, clip
from notebook_chat.text.secrets import Secrets, blanked, mask
from notebook_chat.text.wording import did_you_mean, some
from notebook_chat.values.content import Content
from notebook_chat.values.describe import describe_variable

_LONGEST_ORIGIN = 48
_MAIL_DOMAIN = r"@[\w.-]+\.(?:com|org|net|edu|gov|io|cn|jp|kr|uk|de|fr|ru)(?![A-Za-z0-9])"


class Scope(Struct, frozen=True):
    """What mentions can refer to. A keyword gives None while it has nothing to attach."""

    namespace: Mapping[str, object]
    add_image: Callable[[bytes, str], Image]
    secrets: Secrets = field(default_factory=Secrets)
    keywords: Mapping[str, Callable[[], Content | None]] = {}
    former: dict[str, Callable[[], str]] = {}  # takes each `Content.former`, by mention


def attach(
    prompt: str, scope: Scope, earlier: Sequence[Attachment] = ()
) -> tuple[tuple[Attachment, ...], list[str]]:
    """The attachments, and notes for the user. `earlier` is what this cell attached last time.

    Raises ChatError for a file or an image that exists but cannot be sent.
    """
    before = {attachment.name: attachment for attachment in earlier}
    attached: dict[str, Attachment] = {}
    kept, missing, notes = [], [], []
    # An @ in a password is no mention, and a note about it would show that part of the password.
    public = blanked(prompt, scope.secrets)
    mentions = (match for match in find_mentions(prompt) if public[match.start()] == "@")
    subjects = [_subject(match, scope, before) for match in mentions]
    for mention in dict.fromkeys(mention for mention, _ in subjects):
        names = readings(mention)
        for name in names:
            if name in attached:
                break
            if content := _resolve(name, scope):
                attached[name] = _attachment(name, content, scope)
                for number, image in content.scans:
                    page = f"{name}, page {number}"
                    attached[page] = _attachment(page, Content(image=image), scope)
                if content.note:
                    notes.append(clean(mask(f"{name}: {content.note}", scope.secrets)[0]))
                raised, earlier_one = content.raised, before.get(name)
                if raised and earlier_one and _same_error(earlier_one, attached[name], raised):
                    attached[name] = before[name]
                break
            if name in before:
                attached[name] = before[name]
                attached |= _kept_scans(before[name], earlier)
                kept.append(name)
                break
        else:
            if names and not re.match(_MAIL_DOMAIN, mention):
                missing.append(next((name for name in names if name.isascii()), names[0]))
    if whole := [name for name in kept if not before[name].missing]:
        notes.append(f"Not found now, so attached as on the last run: {_listed(whole, scope)}.")
    if lacking := [name for name in kept if before[name].missing]:
        notes.append(f"Not found, and not saved with the notebook: {_listed(lacking, scope)}.")
    if missing:
        known = (f"@{name}" for name in (*scope.namespace, *scope.keywords))
        guess = did_you_mean(missing[0], set(known) - set(missing), 0.8)
        notes.append(f"Nothing to attach, so left as text: {_listed(missing, scope)}.{guess}")
    if whole := [mention for mention, is_start in subjects if is_start and mention in attached]:
        notes.append(
            f"A mention runs no code, so what follows {_listed(whole, scope)} was not applied. "
            "To attach a result, put it in a variable."
        )
    return tuple(attached.values()), notes


def _subject(match: re.Match[str], scope: Scope, before: Container[str]) -> tuple[str, bool]:
    """The mention, and whether it only starts an expression. @df.head() is about df."""
    for name in file_names(match):
        if name in before or find_path(target(name)):
            return name, False
    following = match.string[match.end() : match.end() + 1]
    if following == "(" and "." in match[0]:
        with suppress(LookupError):
            if type(look_up(match[0][1:], scope.namespace)) is MethodType:
                return match[0].rpartition(".")[0], True
    if following == "[":
        return re.sub(r"\.i?(?:loc|at)$", "", match[0]), True
    return match[0], bool(re.compile(r"\(\d+\)\.\w").match(match.string, match.end()))


def _resolve(name: str, scope: Scope) -> Content | None:
    """What a mention stands for: a variable, else a keyword, else a file; in quotes, a file."""
    try:
        value = look_up(name[1:], scope.namespace)
    except LookupError:
        if keyword := scope.keywords.get(name[1:].removeprefix("above.")):
            return keyword()
        return read_path(path, scope.secrets) if (path := find_path(target(name))) else None
    data = value.getvalue() if isinstance(value, io.BytesIO) and not value.closed else value
    if isinstance(data, bytes | bytearray) and (kind := document_kind(data)):
        return read_document(data, kind, name, scope.secrets)
    content = describe_variable(name[1:], value, scope.secrets)
    if name[1:] not in scope.keywords:
        return content
    told = f"your variable was attached. For the cells above, write @above.{name[1:]}."
    return structs.replace(content, note=f"{told} {content.note}".strip())


def _attachment(name: str, content: Content, scope: Scope) -> Attachment:
    if content.former:
        scope.former[clean(name)] = content.former
    text, clipped = clip(mask(content.text, scope.secrets)[0], MAX_KEPT_BYTES)
    image = None if content.image is None else scope.add_image(content.image, clean(name))
    origin = " ".join(clean(mask(content.origin, scope.secrets)[0]).split())
    origin = origin if len(origin) <= _LONGEST_ORIGIN else f"{origin[: _LONGEST_ORIGIN - 1]}…"
    clipped = clipped or content.clipped
    return Attachment(
        clean(name), text, image, clipped, origin, heading=content.heading, paged=content.paged
    )


def _kept_scans(document: Attachment, earlier: Sequence[Attachment]) -> dict[str, Attachment]:
    """The scanned pages that went with it. `earlier` also holds those of its older versions."""
    given = re.findall(r"\[page (\d+)\]\n\(A scan, given", document.text)
    pattern = rf"{re.escape(document.name)}, page ({'|'.join(given) if document.text else '.*'})"
    return {each.name: each for each in earlier if re.fullmatch(pattern, each.name)}


def _same_error(earlier: Attachment, now: Attachment, raised: str) -> bool:
    """Whether both hold the same error, though its wording or its cell's number may differ."""
    if earlier.missing:
        return earlier.origin.partition(":")[2][:32] == now.origin.partition(":")[2][:32]
    source = now.text.partition("The cell that raised it:")[2]
    return raised in earlier.text and earlier.text.endswith(source)


def _listed(names: list[str], scope: Scope) -> str:
    return clean(mask(some(dict.fromkeys(names)), scope.secrets)[0])
