"""The step loop: one version of a turn, from its prompt to its end."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

from msgspec.structs import replace

from notebook_chat.agent.consent import check_consent
from notebook_chat.agent.hooks import result_in, withheld
from notebook_chat.agent.host import Toolbox
from notebook_chat.agent.logged_client import LoggedClient, Stopped
from notebook_chat.agent.masking import mask_error, masked, masked_tools
from notebook_chat.agent.replying import Switched, get_reply
from notebook_chat.agent.secret_finder import remasked
from notebook_chat.agent.tool_calls import run_call
from notebook_chat.agent.tool_offer import offered_tools
from notebook_chat.client.calls import Work
from notebook_chat.conversation.events import Status, ToolResult, UserMessage
from notebook_chat.conversation.history import History
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.repair import end_turn
from notebook_chat.conversation.routes import Selection, route_notice
from notebook_chat.conversation.turns import MOST_STEPS, STEP_LIMIT_NOTE, Turn, Version, is_answer
from notebook_chat.errors import ChatError, Reject
from notebook_chat.prompt.fit import Fitter
from notebook_chat.tools.tool import Tool

if TYPE_CHECKING:
    from notebook_chat.values.schemas import Schema


class StepLoop:
    """Runs the steps of one version: hooks, consent, a request, and the tools that it calls."""

    def __init__(
        self, client: LoggedClient, fitter: Fitter, version: Version, schema: "Schema | None"
    ) -> None:
        self._client, self._workspace, self._log = client, client.workspace, client.log
        self.live, client.check_switch = client.live, self._check_switch
        self._fitter, self._version, self._options = fitter, version, version.start.options
        self._selection = version.start.selection
        self._captured = self._streaming_under = self._workspace.selector.selection
        self._notes: dict[str, str] = {}
        self._toolbox, self._schema = Toolbox(), schema
        self.error: ChatError | None = None

    def run(self, prompt: Message, history: History, notes: Sequence[str]) -> Work[None]:
        status: Status = "stopped"
        try:
            status = yield from self._steps(prompt, history)
        except Stopped:
            pass
        except ChatError as error:
            status = "rejected" if isinstance(error, Reject) else "failed"
            mask_error(error, self._workspace.secrets.search(), self._standing_note())
            self.error = error
        finally:
            if not (self._version.replies or self.error):
                why = self._notes.get("end", "Stopped before any reply.")
                self._notes = {"end": f"{why} {self._standing_note()}".rstrip()}
            notes = (*notes, *filter(None, self._notes.values()))
            touched = self._toolbox.touched()
            end_turn(self._log, self._version, status, str(self.error or ""), tuple(notes), touched)
            self.live.status, self.live.progress = "", None

    def _steps(self, prompt: Message, history: History) -> Work[Status]:
        if self._options.tools:
            self._toolbox = self._workspace.host.toolbox(self._log, self._version)
        hooks = self._workspace.hooks
        hooked: dict[str, History] = {}
        next_step: tuple[Selection, list[Message]] | None = None  # as the last result was hooked
        for number in range(1, MOST_STEPS + 1):
            self.live.step = number
            offered = (
                [] if self._version.replies else [remasked(prompt, self._workspace.secrets.found)]
            )
            if next_step is None:
                self._stop_if_asked()
                next_step = self._capture(), hooks.run(number, self.live.route, offered)
            (selection, messages), next_step = next_step, None
            self._stop_if_asked()
            if offered and not messages:
                self._notes["end"] = "A hook removed the prompt, so nothing was sent."
                return "rejected"
            if selection.route not in hooked:
                hooked[selection.route] = hooks.history(history, selection.route)
                if history.system and not hooked[selection.route].system:
                    self._notes["system"] = "A hook removed the system prompt."
            # A reply is put right with no tools on offer, so that any server can constrain it.
            offers = self._options.tools and "repair" not in self._notes
            tools = offered_tools(self._client, self._toolbox) if offers else []
            try:
                reply = yield from self._request(
                    selection, hooked[selection.route], messages, tools
                )
            except Switched:
                continue
            if not is_answer(reply):
                last = self._version.answer
                if reply.ending != "end" or not (last and last.calls):
                    raise ChatError(_why_empty(reply))
                self._notes["end"] = f"{reply.route} had nothing to add after the tool results."
            if not reply.calls:
                if (repair := self._repair(reply)) is None:
                    return "done"
                self._stop_if_asked()
                next_step = self._capture(), hooks.run(number + 1, self.live.route, [repair])
                continue
            header = self._version.steps[number].header
            callable_ = {tool.spec.name: tool for tool in tools if header and header.tools}
            for call in reply.calls:
                self._stop_if_asked()
                next_step = self._log_result(run_call(self._client, call, callable_, self._toolbox))
        self._notes["end"] = STEP_LIMIT_NOTE
        return "done"

    def _repair(self, reply: Message) -> Message | None:
        """What to tell a model whose finished reply does not fit the schema. It is told once."""
        if self._schema is None or reply.ending != "end":
            return None
        from notebook_chat.values.schemas import InvalidReply, repair_prompt

        try:
            self._schema.parse(reply.text)
        except InvalidReply as error:
            if "repair" in self._notes:
                raise ChatError(
                    f"The second reply of {reply.route} does not fit the schema either. {error}.\n"
                    "Simplify the type, reword the prompt, or pick another model."
                ) from None
            self._notes["repair"] = "The first reply did not fit the schema, and was sent back."
            told = Message("user", repair_prompt(error), source="repair")
            return masked(told, self._workspace.secrets.found)
        return None

    def _stop_if_asked(self) -> None:
        """Takes in what the user has done meanwhile. A pick waits for the next step."""
        self._client.observer.poll()
        self._streaming_under = self._workspace.selector.selection
        self._client.check()

    def _capture(self) -> Selection:
        selector, before = self._workspace.selector, self._captured
        now = self._captured = selector.selection
        if now and now is not before and not self._version.start.group:
            same_route = before is not None and before.route == now.route and now != before
            self._selection = replace(self._selection, effort=now.effort) if same_route else now
            selector.use()
        self.live.route = self._selection.route
        return self._selection

    def _check_switch(self) -> None:
        now, before = self._workspace.selector.selection, self._streaming_under
        if now is before or now is None or self._version.start.group:
            return
        # A change of effort alone is no switch. The selected route picked anew is one, in a
        # cell that runs on another.
        effort_only = before and before.route == now.route and before.effort != now.effort
        if now.route != self.live.route and not effort_only:
            self._captured = None  # so that the next step takes the pick whole
            raise Switched

    def _log_result(self, event: ToolResult) -> tuple[Selection, list[Message]]:
        """Logs a result as the hooks leave it. Returns the next step's selection and messages.

        Hooks see it at once, since whatever is logged goes with later turns however this one ends.
        """
        result = event.message
        event.message = withheld(result) if self._workspace.hooks.functions else result
        try:
            self._client.observer.poll()
            selection = self._capture()
            returned = self._workspace.hooks.run(self.live.step + 1, selection.route, [result])
            event.message = result_in(returned, result)
        finally:
            self._log.append(event)
        self._log.flush()
        return selection, [message for message in returned if message.role == "user"]

    def _request(
        self, selection: Selection, history: History, messages: list[Message], tools: list[Tool]
    ) -> Work[Message]:
        log, version, route = self._log, self._version, selection.route
        so_far = version.passage(history.route)
        if self._workspace.providers.is_remote(route):
            check_consent(
                self._client,
                route,
                chain(*history.passages, so_far),
                messages,
                history.system_set_by,
            )
            self._client.check()

        history = self._client.ready_history(history)
        said = partial(UserMessage, version=version.id, step=self.live.step)
        own = [said(message=message) for message in messages]
        previous = version.route if version.replies else history.route
        if notice := route_notice(previous, route):
            own.append(said(previous, message=notice))
        current = [*so_far, *map(log.append, own)]
        params = replace(self._options, effort=self._options.effort or selection.effort)
        specs = masked_tools(tools, self._workspace.secrets.search()) if tools else ()
        return (
            yield from get_reply(
                self._client, self._fitter, route, params, history, current, specs, self._notes
            )
        )

    def _standing_note(self) -> str:
        """The note on where the prompt stands. One model of a comparison cannot tell."""
        version = self._version
        if version.start.group:
            return ""
        return standing_note(self._log.contents.turns[version.start.turn], version)


def standing_note(turn: Turn, version: Version) -> str:
    """What the conversation holds of a version that did not end well."""
    if turn.role == "aside":
        return ""
    if version is turn.chosen:
        return "What was written so far stays in the conversation."
    if turn.chosen and (version.start.tentative or turn.chosen.prompt == version.prompt):
        return "The cell's earlier reply stays in the conversation."
    return "This prompt is not in the conversation."


def _why_empty(reply: Message) -> str:
    if reply.ending == "length":
        return (
            f"{reply.route} reached its output limit before it wrote an answer.\n"
            "Raise --max-output, or lower --effort."
        )
    what = "declined to answer" if reply.ending == "refusal" else "sent an empty reply"
    return f"{reply.route} {what}.\nRun the cell again, reword the prompt, or pick another model."
