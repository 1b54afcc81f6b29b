"""Long logs, written through the package's own events with no server to wait for."""

from pathlib import Path

from benchmarks.server import reply_text
from notebook_chat.conversation import events as ev
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.messages import Message, Usage
from notebook_chat.conversation.routes import Selection


def write_log(path: Path, turns: int, route: str = "lab/m") -> Path:
    log = Log(path)
    unsent: list[int] = []
    for number in range(1, turns + 1):
        place = {"version": number, "step": 1}
        log.append(ev.CellRun(number))
        log.append(ev.TurnStart(number, Selection(route), f"{number:016x}", 0, version=number))
        prompt = Message("user", f"question {number}", source="prompt")
        unsent.append(log.append(ev.UserMessage(message=prompt, **place)).seq)
        sent = len(log.contents.listed)
        log.append(
            ev.RequestHeader(
                *(number, route, "openai-chat", "", "m", ModelFacts(), 32_000, sent, unsent),
                cache_key="0" * 32,
                hash="0" * 32,
                **place,
            )
        )
        reply = Message("assistant", reply_text(number, 220, "mixed"), route=route)
        unsent = [log.append(ev.AssistantMessage(Usage(10, 220), message=reply, **place)).seq]
        log.append(ev.TurnEnd("done", version=number))
    log.flush()
    log.close()
    return path
