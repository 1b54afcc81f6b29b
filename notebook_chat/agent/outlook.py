"""What the next request would hold, worked out with nothing sent and nothing logged."""

from itertools import chain

from msgspec import Struct

from notebook_chat.agent.workspace import Workspace
from notebook_chat.conversation.blobs import images_in
from notebook_chat.conversation.events import MessageEvent, UserMessage
from notebook_chat.conversation.history import History
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.notice import route_notice
from notebook_chat.conversation.record import Record
from notebook_chat.prompt.budget import budget_for
from notebook_chat.prompt.build import system_prompt
from notebook_chat.prompt.fit import Demand, Fit, Fitter
from notebook_chat.prompt.rebind import place_system, rebind
from notebook_chat.prompt.remarks import remarks_on
from notebook_chat.text.wording import count

_NEXT_PROMPT = Message("user", "(your next prompt)", source="prompt")


class Outlook(Struct, frozen=True):
    """`fit.whole` against `demand.room` is the context meter."""

    record: Record
    demand: Demand
    fit: Fit
    images_return: int  # images that the last route could not read, and this one can

    def remarks(self) -> list[str]:
        return list(filter(None, remarks_on(self.demand, self.fit).values()))

    def request(self) -> tuple[str, list[Message]]:
        """The system prompt and the messages, as the model would get them."""
        demand, fit = self.demand, self.fit
        own = demand.history.system
        system = system_prompt(self.record, own, fit.summary, fit.cut > 0 and not fit.to_write)
        if fit.to_write:
            system = f"{system}\n\n(a summary of {count(fit.cut, 'earlier turn')})".lstrip()
        events = [*chain.from_iterable(demand.history.passages[fit.cut :]), *demand.current]
        messages = rebind(events, demand.route, demand.facts, fit.clip, lambda position: False)
        return place_system(system, messages, demand.facts)

    def switch_note(self) -> str:
        """What a switch to this route means. Empty if it answered last, or nobody has."""
        demand, fit = self.demand, self.fit
        if demand.history.route in ("", demand.route):
            return ""
        turns = count(len(demand.history.versions), "turn")
        if demand.room is None:
            window = "The new window is not known yet."
        elif fit.whole <= demand.room:
            window = f"It fits: the new model has room for {demand.room:,}."
        else:
            window = f"It does not fit: the new model has room for {demand.room:,}."
        back = f"{count(self.images_return, 'image')} can be seen again."
        return " ".join(
            [
                f"History is kept: {turns}, about {fit.whole:,} tokens.",
                window,
                *self.remarks(),
                *([back] if self.images_return else []),
                "The first reply may be slower, because its cache is cold.",
            ]
        )


def outlook_for(
    workspace: Workspace, record: Record, fitter: Fitter, history: History, route: str
) -> Outlook:
    facts = workspace.providers.facts(route, record.learned.get(route, {}))
    coming = filter(None, (_NEXT_PROMPT, route_notice(history.route, route)))
    current: list[MessageEvent] = [UserMessage(message=m, version=0, step=0) for m in coming]
    demand = Demand(route, facts, budget_for(route, facts).input, history, current)
    settings = workspace.settings
    fit = fitter.fit(record, demand, settings.history, settings.keep_recent)

    images_return = 0
    if history.versions and facts.vision is not False:
        last = history.versions[-1]
        header = last.steps[last.replies[-1].step].header
        if header and header.facts.vision is False:
            sent = chain.from_iterable(history.passages[fit.cut :])
            images_return = sum(len(images_in(event.message)) for event in sent)
    return Outlook(record, demand, fit, images_return)
