"""A cell's outputs, made so that they survive a restart and compare equal under nbval."""

from collections.abc import Mapping
from typing import Any

from notebook_chat.agent.turn import ERASED
from notebook_chat.conversation.events import FORMAT, Erasure
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.turns import Version
from notebook_chat.notebook.records import SEVERAL_TURNS, OutputRecord, reply_record

Bundle = Mapping[str, Any]

_VIEW_ERASED = "This output was cleared, as a turn was erased. Run the cell to see it again."

# After a restart, JupyterLab shows "model not found" in place of a widget. It does so only in a
# trusted notebook, which is also where it keeps a style element, so the output above can hide it.
_HIDE_DEAD_WIDGET = (
    '<style class="nbc-mark">.jp-OutputArea-child:has(.nbc-mark)+*>'
    ".lm-Panel:not(:has(*)){display:none}</style>"
)


def ahead_of_widget(bundle: Bundle) -> Bundle:
    """The static output to put right above a widget that outlasts its cell."""
    return {**bundle, "text/html": bundle.get("text/html", "") + _HIDE_DEAD_WIDGET}


def reply_output(
    log: Log, version: Version, opens: str, key: str = ""
) -> tuple[Bundle, OutputRecord]:
    """What a chat cell shows of a version, which may be nothing, and the record of that."""
    from notebook_chat.views.reply import footer_of, reply_bundle

    turn = log.contents.turns[version.start.turn]
    bundle = reply_bundle(log.blobs, turn, version, first=bool(opens))
    return bundle and ahead_of_widget(bundle), reply_record(log, version, footer_of, opens, key)


def erased_output(
    erasure: Erasure, turn: int, *, visible: bool = True
) -> tuple[Bundle, OutputRecord]:
    """What stands in place of erased text. Its record takes the erasure along with the notebook."""
    from notebook_chat.views.reply import erased_bundle

    note = _VIEW_ERASED if turn == SEVERAL_TURNS else ERASED
    bundle = ahead_of_widget(erased_bundle(note)) if visible else {}
    return bundle, OutputRecord(FORMAT, turn=turn, erasure=erasure)


def widget_view(widget: Any) -> Bundle:
    """With no text beside it, which nbval would compare."""
    return {"application/vnd.jupyter.widget-view+json": widget.get_view_spec()}
