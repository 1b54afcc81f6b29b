"""Figures and images that are held in variables."""

import io
from typing import Any

from notebook_chat.conversation.images import MAX_SIDE, check_pixels, small_and_upright
from notebook_chat.errors import ChatError
from notebook_chat.values.content import Content
from notebook_chat.values.reprs import is_instance

_FIGURE_HOLDERS = (
    ("matplotlib.figure", "FigureBase"),
    ("matplotlib.axes", "Axes"),
    ("seaborn.axisgrid", "_BaseGrid"),
)


def describe_picture(value: Any, name: str) -> Content | None:
    if any(is_instance(value, *holder) for holder in _FIGURE_HOLDERS):
        return Content("matplotlib figure", _draw(value.figure.figure, name))
    if is_instance(value, "PIL.Image", "Image"):
        check_pixels(value.width, value.height, name)
        return Content(f"PIL image, {value.width} x {value.height}, {value.mode}", _save(value))
    if is_instance(value, "IPython.core.display", "Image") and isinstance(value.data, bytes):
        return Content(image=value.data)
    return None


def _draw(figure: Any, name: str) -> bytes:
    dpi = min(max(figure.dpi, 100), MAX_SIDE / max(figure.get_size_inches()))
    try:
        figure.savefig(png := io.BytesIO(), format="png", dpi=dpi, bbox_inches="tight")
    except Exception as error:
        raise ChatError(
            f"The figure {name} cannot be drawn: matplotlib raised {type(error).__name__}.\n"
            "Show it in a cell, and ask about @error."
        ) from error
    return png.getvalue()


def _save(picture: Any) -> bytes:
    small_and_upright(picture).save(png := io.BytesIO(), "PNG", compress_level=0)
    return png.getvalue()
