"""Running the tools that a reply called."""

import time
from collections.abc import Mapping
from functools import partial

import msgspec

from notebook_chat.agent.host import Toolbox
from notebook_chat.agent.logged_client import LoggedClient, Stopped
from notebook_chat.agent.masking import masked
from notebook_chat.agent.observer import Permission
from notebook_chat.conversation.events import ToolResult, ToolStart
from notebook_chat.conversation.interrupts import interrupts_deferred
from notebook_chat.conversation.messages import MAX_ATTACHED_BYTES, Image, Message, ToolCall
from notebook_chat.errors import ChatError
from notebook_chat.text.plain import clip
from notebook_chat.tools.tool import Cancelled, Tool, ToolOutput

RUN_PYTHON = "run_python"  # the built-in tool whose argument is code


def run_call(
    client: LoggedClient, call: ToolCall, offered: Mapping[str, Tool], toolbox: Toolbox
) -> ToolResult:
    """Runs a call if it may run. The result is for the caller to log."""
    log, live = client.log, client.live
    tool = offered.get(call.name)
    seconds = 0.0
    if tool:
        toolbox.check(tool, call)
    if tool is None:
        known = f"The tools are: {', '.join(offered)}." if offered else "No tools are on offer."
        output = ToolOutput(f"There is no tool called {call.name}. {known}", is_error=True)
    elif tool.needs_approval() and not _approved(client, tool, call):
        output = ToolOutput("The user did not approve this call, so it did not run.", is_error=True)
    else:
        log.append(ToolStart(call.id, call.name, version=client.version_id, step=live.step))
        log.flush(sync=True)
        live.status = f"Running {call.name}"
        client.observer.before_blocking()
        began = time.monotonic()
        with client.workspace.turn_lock.calling_out(), toolbox.watching(tool):
            secrets = client.workspace.secrets.search()
            output = tool.run(call.arguments, secrets, partial(_poll_call, client))
        seconds, live.status = round(time.monotonic() - began, 3), ""
    result = _result(client, call, output)
    return ToolResult(seconds, message=result, version=client.version_id, step=live.step)


def poll(client: LoggedClient) -> None:
    """Keeps the widgets alive during a wait, and raises on Stop. A pick waits for the next step."""
    with interrupts_deferred():
        client.observer.poll()
    client.check_stop()


def _poll_call(client: LoggedClient) -> None:
    try:
        poll(client)
    except Stopped:  # the call gets its result, and then the turn stops
        raise Cancelled("The user stopped this call. It may have had effects.") from None


def _approved(client: LoggedClient, tool: Tool, call: ToolCall) -> bool:
    client.log.flush()  # the wait may be long, and the reply must not be lost in it
    question = "Run this code?" if call.name == RUN_PYTHON else f"Call {call.name} like this?"
    always = "Always for this tool" if tool.always else ""
    answer = client.observer.ask(Permission(question, readable_arguments(call), always=always))
    client.check_stop()  # a pick made meanwhile waits for the next step
    if answer == "always" and tool.always:
        tool.always.set()
    return answer != "no"


def readable_arguments(call: ToolCall) -> str:
    """Code as code, and other arguments as JSON."""
    try:
        arguments = msgspec.json.decode(call.arguments)
    except (ValueError, RecursionError):
        return call.arguments
    if isinstance(arguments, dict) and list(arguments) == ["code"]:
        return str(arguments["code"])
    return msgspec.json.format(call.arguments)


def _result(client: LoggedClient, call: ToolCall, output: ToolOutput) -> Message:
    text = output.text
    images: list[Image] = []
    for number, data in enumerate(output.images, 1):
        try:
            images.append(client.log.blobs.add(data, f"figure {number} of {call.name}"))
        except ChatError as error:
            text += f"\n[{error}]"
    whole = Message(
        "tool", text, tuple(images), call_id=call.id, tool=call.name, is_error=output.is_error
    )
    whole = masked(whole, client.workspace.secrets.search())
    text, clipped = clip(whole.text, MAX_ATTACHED_BYTES)
    return msgspec.structs.replace(whole, text=text, clipped=clipped)
