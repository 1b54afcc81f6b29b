"""What the next request would hold, worked out with nothing sent."""

from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from notebook_chat.agent.masking import masked
from notebook_chat.agent.workspace import Workspace
from notebook_chat.client.budget import budget_for
from notebook_chat.conversation.contents import LogContents
from notebook_chat.conversation.events import HistorySummary, MessageEvent, UserMessage
from notebook_chat.conversation.history import History, as_runs
from notebook_chat.conversation.images import images_in
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.routes import route_notice
from notebook_chat.prompt.build import assemble
from notebook_chat.prompt.fit import Draft, Fit, Fitter, notes_on
from notebook_chat.text.wording import count

_NEXT_PROMPT = Message("user", "(your next prompt)", source="prompt")


class RequestPreview(Struct, frozen=True):
    """The next request, fitted. `fit.whole` against `draft.room` is the context meter."""

    contents: LogContents
    draft: Draft
    fit: Fit
    images_return: int  # images that the last route could not read, and this one can

    def notes(self) -> list[str]:
        return list(filter(None, notes_on(self.contents, self.draft, self.fit).values()))

    def request(self) -> tuple[str, list[Message]]:
        """The system prompt and the messages, as the model would get them."""
        draft, fit = self.draft, self.fit
        selected = draft.selected(fit)
        if fit.to_write:
            stand_in = f"(a summary of {count(fit.cut, 'earlier turn')})"
            covers = as_runs(draft.history.versions[: fit.cut])
            selected = replace(selected, summary=HistorySummary(stand_in, covers))
        model = draft.route, replace(draft.facts, tools=not draft.calls_as_text)
        return assemble(self.contents, model, draft.history.system, selected)[:2]

    def switch_note(self) -> str:
        """What a switch to this route means. Empty if it answered last, or nobody has."""
        draft, fit = self.draft, self.fit
        if draft.history.route in ("", draft.route):
            return ""
        turns = count(len(draft.history.versions), "turn")
        if draft.room is None:
            window = "The new window is not known yet."
        elif fit.whole <= draft.room:
            window = f"It fits: the new model has room for {draft.room:,}."
        else:
            window = f"It does not fit: the new model has room for {draft.room:,}."
        back = f"{count(self.images_return, 'image')} can be seen again."
        return " ".join(
            [
                f"History is kept: {turns}, about {fit.whole:,} tokens.",
                window,
                *self.notes(),
                *([back] if self.images_return else []),
                "The first reply may be slower, because its cache is cold.",
            ]
        )


def preview_for(
    workspace: Workspace,
    contents: LogContents,
    fitter: Fitter,
    history: History,
    route: str,
    prompt: str | None = None,
) -> RequestPreview:
    facts = workspace.providers.facts(route, contents.learned.get(route, {}))
    asked = _NEXT_PROMPT
    if prompt:
        asked = masked(asked.with_text(prompt), workspace.secrets.search())
    coming = filter(None, (asked, route_notice(history.route, route)))
    current: list[MessageEvent] = [UserMessage(message=m, version=0, step=0) for m in coming]
    draft = Draft(route, facts, budget_for(route, facts).input, history, current)
    settings = workspace.settings
    recall = settings.recall if settings.history == "summary" else 0
    fit = fitter.fit(contents, draft, settings.history, settings.keep_recent, recall)
    if prompt is not None:
        fit = fitter.with_recall(contents, draft, fit, recall)

    images_return = 0
    if history.versions and facts.vision is not False:
        last = history.versions[-1]
        header = last.steps[last.replies[-1].step].header
        if header and header.facts.vision is False:
            sent = chain.from_iterable(history.passages[fit.cut :])
            images_return = sum(len(images_in(event.message)) for event in sent)
    return RequestPreview(contents, draft, fit, images_return)
