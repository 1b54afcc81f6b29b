"""Hooks for the prompts of earlier turns that they have not seen: edited ones, and copied ones."""

from msgspec.structs import replace

from notebook_chat.agent.hooks import run_hooks
from notebook_chat.agent.masking import masked
from notebook_chat.agent.workspace import Workspace
from notebook_chat.conversation.history import History
from notebook_chat.conversation.messages import Message
from notebook_chat.errors import Reject

_REMOVED = Message("user", "[this prompt is left out]", source="hook")


def hooked_history(workspace: Workspace, history: History, route: str) -> History:
    if not workspace.hooks:
        return history
    passages, previous = list(history.passages), ""
    for index, version in enumerate(history.versions):
        reading = history.readings.get(version)
        if version.start.copied or (reading and reading.prompt):
            prompt = passages[index][0].message
            try:
                opening = _hooked(workspace, prompt, route)
            except Reject as error:
                raise Reject(f"{error}\nThat is the prompt of turn {version.start.turn}.") from None
            if opening != [event.message for event in version.opening]:
                passages[index] = version.passage_with(opening, previous)
            else:
                passages[index] = version.passage(previous)
        previous = version.route
    return replace(history, passages=passages)


def _hooked(workspace: Workspace, prompt: Message, route: str) -> list[Message]:
    """Hooks see a prompt once, and not again with every later request."""
    key = (prompt, route, *map(id, workspace.hooks))
    if key not in workspace.hooked:
        secrets = workspace.secrets()
        messages = [
            masked(each, secrets) for each in run_hooks(workspace.hooks, 1, route, [prompt])
        ]
        # The hooks are held with it, so that no new function can take the id of one of them.
        workspace.hooked[key] = messages or [_REMOVED], tuple(workspace.hooks)
    return workspace.hooked[key][0]
