"""The Chat view: the conversation as the model has it."""

from collections.abc import Sequence, Set
from functools import partial

from msgspec.structs import replace

from notebook_chat.agent.conversation import Conversation
from notebook_chat.conversation.contents import LogContents
from notebook_chat.conversation.events import (
    AssistantMessage,
    HistorySummary,
    MessageEvent,
    UserMessage,
)
from notebook_chat.conversation.history import History, Reading, listed_by
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.transcript import FOR_CHAT, message_text
from notebook_chat.conversation.turns import Turn, Version
from notebook_chat.prompt.fit import RECALLED, Fit
from notebook_chat.text.plain import shortened
from notebook_chat.text.wording import count
from notebook_chat.views import parts
from notebook_chat.views.formatting import Spend, dotted
from notebook_chat.views.markdown import blocks_html
from notebook_chat.views.safe import escape, label, literal, printable
from notebook_chat.views.style import (
    AMBER,
    SMALL,
    author,
    byline,
    chip,
    fold,
    muted,
    notes_html,
    snapshot_bundle,
    verbatim,
    view,
)

_NO_TURNS = "No turns yet. Start a cell with %%chat."
_SOURCES = {"hook": "From a hook", "repair": "From the check of the schema"}
_SNAPSHOT_TURNS = 10


def chat_html(
    log: Log, history: History, start: int, stop: int, replayed: Set[int], fit: Fit | None
) -> str:
    """Renders the turns `history.versions[start:stop]`, below the system prompt and summary."""
    options = parts.RenderOptions(partial(parts.thumbnail_html, log.blobs))
    return view(turns_html(log, history, slice(start, stop), replayed, fit, options))


def turns_html(
    log: Log,
    history: History,
    page: slice,
    replayed: Set[int],
    fit: Fit | None,
    options: parts.RenderOptions,
) -> str:
    """Renders a page of turns for the Chat tab, its snapshot or an export."""
    pieces = []
    if history.system:
        pieces.append(fold("System prompt", verbatim(history.system, options.max_prompt)))
    cut, treatment, explanation = _left_out(history, fit)
    pieces.append(explanation)
    recalled = _recalled_by_last(log.contents, history)
    for index in range(*page.indices(len(history.versions))):
        version = history.versions[index]
        outdated = version.start.context != history.contexts[index]
        reading = history.readings.get(version, Reading())
        is_cut = index < cut and version.id not in (fit.pinned if fit else history.pinned)
        notes = (
            _which_version(log.contents.turns[version.start.turn], version),
            "kept from a comparison" if version.start.group else "",
            "replayed" if version.id in replayed else "",
            "edited since it was answered" if reading.edit else "",
            "its cell shows no reply" if reading.hidden else "",
            "pinned" if version.id in history.pinned else "",
            treatment if is_cut else "",
            "recalled for the last reply" if version.id in recalled else "",
            "outdated: answered before a change above" if outdated else "",
        )
        body = _passage_html(version, history.passages[index], options)
        spent = "from its cell" if version.start.copied else str(Spend.of(version.events))
        stats = dotted(f"turn {version.start.turn}", spent)
        by = author(version.route, version.routes)
        faded = ";opacity:.6" if is_cut and version.id not in recalled else ""
        pieces.append(
            f'<div class=nbc-turn style="margin:8px 0 16px{faded}">{body}'
            f"{notes_html(parts.status_notes(version), AMBER)}{notes_html(_recall_notes(version))}"
            f'<div style="{SMALL};margin:4px 0 0">{byline(by, stats)} '
            f"{' '.join(map(chip, filter(None, notes)))}</div></div>"
        )
    if not history.versions:
        pieces.append(muted(_NO_TURNS))
    return "".join(pieces)


def summary_bundle(summary: HistorySummary) -> dict[str, str]:
    return {"text/html": view(fold("Summary", blocks_html(summary.text)))}


def _left_out(history: History, fit: Fit | None) -> tuple[int, str, str]:
    """Returns how many turns are not sent whole, a word for that, and HTML in their place."""
    summary = fit.summary if fit else history.compacted
    cut = fit.cut if fit else history.covered_by(summary) if summary else 0
    turns, treatment = count(cut, "earlier turn"), fit.fate if fit else "summarised"
    if not cut:
        return 0, "", ""
    if summary:
        title = f"Summary of {turns}, {label(summary.credit)}"
        return cut, treatment, fold(title, blocks_html(summary.text))
    return cut, treatment, muted(f"{turns} {treatment} to fit the model's window.")


def _recalled_by_last(contents: LogContents, history: History) -> set[int]:
    """The versions that the newest turn's request recalled from."""
    last = history.versions[-1] if history.versions else None
    header = last.steps[last.replies[-1].step].header if last else None
    if header is None or not header.recalled:
        return set()
    listed = listed_by(contents, header)
    return {listed[each[0]].version for each in header.recalled}


def _recall_notes(version: Version) -> list[str]:
    return [note for note in version.end.notes if note.startswith(RECALLED)] if version.end else []


def _which_version(turn: Turn, version: Version) -> str:
    runs = turn.answered_runs()
    own = next((number for number, run in enumerate(runs, 1) if version in run), 1)
    return f"version {own} of {len(runs)}" if runs[1:] else ""


def _passage_html(
    version: Version, events: Sequence[MessageEvent], options: parts.RenderOptions
) -> str:
    pieces = []
    notice = None
    if version.end is None:
        options = replace(options, max_calls=parts.CALLS_WHILE_RUNNING)
    for event in events:
        message = event.message
        if isinstance(event, AssistantMessage):
            pieces.append(parts.step_html(version, event, notice, options))
            notice = None
        elif message.source == "notice":
            notice = message
        elif isinstance(event, UserMessage):
            pieces.append(_prompt_html(message, options))
    return "".join(pieces) + notes_html(parts.masked_notes(event.message for event in events))


def _prompt_html(message: Message, options: parts.RenderOptions) -> str:
    text = literal(shortened(message.text.strip("\n"), options.max_prompt))
    pieces = [
        muted(_SOURCES[message.source]) if message.source in _SOURCES else "",
        '<pre style="font:inherit;background:none;margin:0;white-space:pre-wrap;'
        f'word-break:normal;overflow-wrap:anywhere">{text}</pre>',
        *map(options.picture, message.images),
    ]
    for attachment in message.attachments:
        if attachment.missing:
            pieces.append(chip(dotted(parts.attachment_caption(attachment), "not available")))
        elif attachment.text and options.attachment_names_only:
            pieces.append(chip(parts.attachment_caption(attachment)))
        elif attachment.text:
            held = verbatim(attachment.text, options.max_result)
            pieces.append(fold(escape(parts.attachment_caption(attachment)), held))
        if attachment.image:
            pieces.append(options.picture(attachment.image))
    return (
        '<div class=nbc-prompt style="width:fit-content;max-width:85%;margin:0 0 10px auto;'
        f'padding:6px 12px;border-radius:10px;background:#8882">{"".join(pieces)}</div>'
    )


def chat_snapshot(conversation: Conversation, *, whole: bool) -> dict[str, str]:
    """Returns Chat as static output: the newest turns, or with `whole` all of them."""
    history = conversation.sync_history()
    start = 0 if whole else max(len(history.versions) - _SNAPSHOT_TURNS, 0)
    options = parts.RenderOptions(
        lambda image: chip(parts.image_caption(image)), attachment_names_only=True
    )
    html = turns_html(conversation.log, history, slice(start, None), set(), None, options)
    messages = (event.message for passage in history.passages[start:] for event in passage)
    text = "\n\n".join(map(_chat_line, messages)) or _NO_TURNS
    return snapshot_bundle(view(html), printable(text), start, "turns")


def _chat_line(message: Message) -> str:
    if message.source == "notice":
        return message.text
    speaker, text = message.route or message.tool or message.role, message_text(message, FOR_CHAT)
    return f"{speaker}: {text}" if text else f"{speaker}:"
