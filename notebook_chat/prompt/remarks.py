"""What the user is told about how a request differs from the conversation."""

from collections.abc import Iterable
from itertools import chain

from notebook_chat.prompt.fit import Demand, Fit
from notebook_chat.prompt.rebind import image_limit, images_left_out
from notebook_chat.prompt.tokens import clip_to_tokens


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def some(names: Iterable[str], most: int = 5) -> str:
    """The first few, and how many more there are."""
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def remarks_on(demand: Demand, fit: Fit, *, tools_withheld: bool = False) -> dict[str, str]:
    """By subject, so that a later step's remark replaces an earlier one's. Some are empty."""
    route, facts = demand.route, demand.facts
    sent = [*chain.from_iterable(demand.history.passages[fit.cut :]), *demand.current]
    images = dict.fromkeys(image.name for image in images_left_out(sent, facts))
    texts = [
        *((each.name, each.text) for event in demand.current for each in event.message.attachments),
        *(
            (f"the result of {event.message.tool}", event.message.text)
            for event in demand.current
            if event.message.role == "tool"
        ),
    ]
    clipped = {name: None for name, text in texts if clip_to_tokens(text, fit.clip, facts) != text}
    return {
        "window": _window_remark(demand, fit),
        "images": f"{route} {image_limit(facts)}. Left out: {some(images)}." if images else "",
        "clipped": f"Clipped to fit {route}: {some(clipped)}." if clipped else "",
        "tools": f"{route} cannot call tools, so none were offered." if tools_withheld else "",
    }


def _window_remark(demand: Demand, fit: Fit) -> str:
    if not fit.cut:
        return ""
    turns = count(fit.cut, "earlier turn")
    why = "after %chat compact" if fit.summary is demand.history.compacted else ""
    if fit.summary is None:
        return f"{turns} {'to be summarised' if fit.to_write else 'dropped'} to fit {demand.route}."
    how = f"summarised by {fit.summary.route}" if fit.summary.route else "summarised as excerpts"
    return f"{turns} {how}, {why or f'to fit {demand.route}'}."
