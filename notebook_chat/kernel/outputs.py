"""A cell's outputs, made so that they survive a restart and compare equal under nbval."""

from collections.abc import Mapping
from typing import Any

Bundle = Mapping[str, Any]

# After a restart, JupyterLab shows "model not found" in place of a widget. It does so only in a
# trusted notebook, which is also where it keeps a style element, so the output above can hide it.
_HIDE_DEAD_WIDGET = (
    '<style class="nbc-mark">.jp-OutputArea-child:has(.nbc-mark)+*>'
    ".lm-Panel:not(:has(*)){display:none}</style>"
)


def ahead_of_widget(bundle: Bundle) -> Bundle:
    """The static output to put right above a widget that outlasts its cell."""
    return {**bundle, "text/html": bundle.get("text/html", "") + _HIDE_DEAD_WIDGET}


def widget_view(widget: Any) -> Bundle:
    """With no text beside it, which nbval would compare."""
    return {"application/vnd.jupyter.widget-view+json": widget.get_view_spec()}
