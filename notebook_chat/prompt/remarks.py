"""What the user is told about how a request differs from the conversation."""

from itertools import chain

from notebook_chat.prompt.fit import Demand, Fit
from notebook_chat.prompt.rebind import clipped_in, image_limit, images_left_out
from notebook_chat.text.wording import count, some


def remarks_on(demand: Demand, fit: Fit, *, tools_withheld: bool = False) -> dict[str, str]:
    """By subject, so that a later step's remark replaces an earlier one's. Some are empty."""
    route, facts = demand.route, demand.facts
    sent = [*chain.from_iterable(demand.history.passages[fit.cut :]), *demand.current]
    images = some(dict.fromkeys(image.name for image in images_left_out(sent, facts)))
    clipped = clipped_in(demand.current, fit.clip, facts)
    return {
        "window": _window_remark(demand, fit),
        "images": images and f"{route} {image_limit(facts)}. Images left out: {images}.",
        "clipped": f"Clipped to fit {route}: {some(clipped)}." if clipped else "",
        "tools": f"{route} cannot call tools, so none were offered." if tools_withheld else "",
    }


def _window_remark(demand: Demand, fit: Fit) -> str:
    if not fit.cut:
        return ""
    turns = count(fit.cut, "earlier turn")
    if fit.summary is None:
        return f"{turns} {fit.fate} to fit {demand.route}."
    compacted = fit.summary is demand.history.compacted
    why = "after %chat compact" if compacted else f"to fit {demand.route}"
    return f"{turns} summarised {fit.summary.credit}, {why}."
