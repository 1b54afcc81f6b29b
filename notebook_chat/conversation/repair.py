"""Ending a turn so that history stays valid, however it was cut short."""

from notebook_chat.conversation import events as ev
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.portable import content_id
from notebook_chat.conversation.turns import Step, Version


def end_turn(
    log: Log,
    version: Version,
    status: ev.Status,
    error: str = "",
    notes: tuple[str, ...] = (),
    touched: ev.Touched | None = None,
) -> None:
    """Ends a version, after logging its partial reply and a result for each unanswered call."""
    for step in version.steps.values():
        if step.reply is None and step.checkpoints and step.header:
            partial = Message(
                "assistant",
                "".join(checkpoint.text for checkpoint in step.checkpoints),
                reasoning="".join(checkpoint.reasoning for checkpoint in step.checkpoints),
                route=step.header.route,
                ending="broken",
            )
            log.append(ev.AssistantMessage(message=partial, version=version.id, step=step.number))
        _answer_open_calls(log, version, step)
    log.append(ev.TurnEnd(status, error, notes, content_id(version), touched, version=version.id))


def end_open_turns(log: Log, status: ev.Status = "crashed") -> None:
    """Ends every version that has no end, as after a kill."""
    for version in log.contents.versions.values():
        if version.end is None:
            end_turn(log, version, status)


def _answer_open_calls(log: Log, version: Version, step: Step) -> None:
    running = isinstance(version.events[-1], ev.ToolStart)
    for call in step.reply.message.calls[len(step.results) :] if step.reply else ():
        text = (
            "The tool was interrupted while it ran, and may have done part of its work."
            if running
            else "The turn ended before this tool ran."
        )
        result = Message("tool", text, call_id=call.id, tool=call.name, is_error=True)
        log.append(ev.ToolResult(message=result, version=version.id, step=step.number))
        running = False
