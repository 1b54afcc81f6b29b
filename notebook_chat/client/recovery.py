"""What one call tries after each refusal, and which lessons it keeps if it then succeeds."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from notebook_chat.client import budget
from notebook_chat.client.failures import ProviderError
from notebook_chat.client.protocols import encode
from notebook_chat.client.refusals import NotUnderstood, OverAllowance
from notebook_chat.client.request import Request
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.params import Params
from notebook_chat.errors import ChatError

_MOST_READ = 6  # tries after refusals that were understood
_MOST_GUESSES = 3
_LEAST_LIMIT = 1024


class _Guess(NamedTuple):
    """A way to make a request plainer."""

    facts: dict[str, Any]
    how: str  # as the end of "it went again ..."
    keep: dict[str, Any] | None = None  # what it teaches if it works, where that is less


_IN_WORDS = _Guess({"constrained_output": False}, "with the schema in words alone")


class Recovery:
    """Follows a refusal's words where they are known, and else tries plainer requests."""

    def __init__(
        self, route: str, params: Params, facts_with: Callable[[Mapping[str, Any]], ModelFacts]
    ) -> None:
        self._route, self._params, self._facts_with = route, params, facts_with
        self._read: list[dict[str, Any]] = []
        self._unstated: set[str] = set()  # facts that were taken from a status alone
        self._guesses: list[_Guess] = []
        self._for_now: dict[str, Any] = {}  # rate and credit limits, which are no facts of a model
        self._reads_left, self._guesses_left = _MOST_READ, _MOST_GUESSES
        self._followed = ""  # the words of the last refusal, if the last change was its lesson

    @property
    def facts(self) -> dict[str, Any]:
        """What the next request takes to be so."""
        lessons = (*self._read, *(guess.facts for guess in self._guesses), self._for_now)
        return {name: value for lesson in lessons for name, value in lesson.items()}

    @property
    def guesses_window(self) -> bool:
        return any("context" in guess.facts for guess in self._guesses)

    def kept(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """After a success, the facts that refusals stated, and those that were guessed.

        Of the guesses only the last is known to have helped.
        """
        stated = {name: value for lesson in self._read for name, value in lesson.items()}
        unsure = {name: stated.pop(name) for name in self._unstated & stated.keys()}
        last = self._guesses[-1] if self._guesses else _Guess({}, "")
        return stated, unsure | (last.keep or last.facts)

    def note(self) -> str:
        """How the next request differs from the first, where the user should know."""
        ways = dict.fromkeys(guess.how for guess in self._guesses)
        notes = [f"{self._route} refused the request, so it went again {', '.join(ways)}."]
        if cap := self._for_now.get("output_cap"):
            notes.append(f"The account's credit or rate limit keeps this reply to {cap:,} tokens.")
        if self._for_now.keys() - {"output_cap"}:
            notes.append("The request was shortened to fit the account's rate limit.")
        return " ".join(notes[not ways :])

    def after(self, error: ProviderError, request: Request, body: bytes) -> None:
        """Settles what the next try changes. Raises the error if nothing may help."""
        size, words = request.estimate or len(body) // 4, str(error).partition("\n")[0]
        if self._params.max_output and error.lesson.keys() & {"max_output", "output_cap"}:
            raise _with_advice(error, "Lower --max-output, or leave it out.")
        is_bare = error.status == 413 and not error.limit and error.kind == "overflow"
        left = self._guesses_left if is_bare else self._reads_left
        if error.kind != "fatal" and left > 0 and self._follow(error, request, size):
            self._reads_left -= 1
            self._followed = words if error.kind == "lesson" else ""
            self._guesses_left -= is_bare
            self._unstated.update(self._read[-1] if is_bare and self._read else ())
            return
        may_help = isinstance(error, NotUnderstood) or error.kind == "lesson" or is_bare
        if isinstance(error, OverAllowance) or not may_help:
            raise error
        if words == self._followed:
            self._read.pop()  # the same refusal came back, so it was misread
            self._guesses_left -= 1
        guess = next(self._plainer(request, body, size), None) if self._guesses_left > 0 else None
        if guess is None:
            ways = ", ".join(dict.fromkeys(guess.how for guess in self._guesses))
            raise _with_advice(error, "", f" It was also refused {ways}.") if ways else error
        self._guesses.append(guess)
        self._guesses_left -= 1
        self._followed = ""

    def _follow(self, error: ProviderError, request: Request, size: int) -> bool:
        """Takes up what a refusal states, and tells whether that is anything new."""
        before = self._facts_with(self.facts)
        if error.kind == "overflow":
            lesson = self._overflow_lesson(before, request, size, error.limit)
        else:
            lesson = dict(error.lesson)
            if "state_from" in lesson:
                lesson["state_from"] = request.serial
            if "refused_efforts" in lesson:
                levels = (*before.refused_efforts, *lesson["refused_efforts"])
                lesson["refused_efforts"] = tuple(dict.fromkeys(levels))
        if self._facts_with(self.facts | lesson) == before:
            return False
        if isinstance(error, OverAllowance):
            self._for_now |= lesson
        else:
            self._guesses = [each for each in self._guesses if each.facts.keys().isdisjoint(lesson)]
            self._read.append(lesson)
        return True

    def _overflow_lesson(
        self, facts: ModelFacts, request: Request, size: int, limit: int | None
    ) -> dict[str, Any]:
        lesson = budget.window_lesson(facts, size, limit, request.max_output)
        facts = self._facts_with(self.facts | lesson)
        with suppress(ChatError):  # no room at all: the next try says so
            room, output = budget.budget_for(self._route, facts, self._params.max_output)
            if request.estimate and room and room >= size and output >= request.max_output:
                lesson |= budget.ratio_lesson(facts, size, room, limit)
        return lesson

    def _plainer(self, request: Request, body: bytes, size: int) -> Iterator[_Guess]:
        """The guesses that would change this request, in the order to try them."""
        facts, typed = request.facts, self._params.max_output
        in_words = self._facts_with(self.facts | _IN_WORDS.facts).for_effort(request.effort)
        if request.schema and encode(replace(request, facts=in_words)) != body:
            yield _IN_WORDS
        plain = self._facts_with(self.facts | (lesson := {"plain": True, "output_cap": 0}))
        limit = budget.output_limit(request.protocol, plain, typed, request.max_output)
        signed = any(message.state for message in request.messages)
        bare = replace(request, facts=plain.for_effort(request.effort), max_output=limit)
        if plain.plain and not facts.plain and (signed or encode(bare) != body):
            # A stale signature is likelier than a refused field, and costs less to go without.
            stale = {"state_from": request.serial} if signed and not facts.state_from else None
            yield _Guess(lesson, "without optional fields", stale)
        if request.estimate and any(message.calls for message in request.messages):
            when = "always" if request.tools else "without_tools"
            yield _Guess({"calls_as_text": when}, "with earlier tool calls as text")
        is_unknown = not facts.context or facts.window_guessed
        if request.estimate and is_unknown and size >= budget.SMALLEST_WINDOW:
            window = {"context": budget.window_with_room(size // 2), "window_guessed": True}
            yield _Guess(window, "with less of the history")
        # Some servers need a limit, and some that need one take only a low one.
        cap = budget.MODEST_OUTPUT if request.max_output == 0 else _LEAST_LIMIT
        if not (typed or facts.output_cap or 0 < request.max_output <= cap):
            yield _Guess({"output_cap": cap}, f"with an output limit of {cap:,}")


def _with_advice(error: ProviderError, advice: str, more: str = "") -> ProviderError:
    what, _, usual = str(error).partition("\n")
    error.args = (f"{what}\n{advice or usual}{more}",)
    return error
