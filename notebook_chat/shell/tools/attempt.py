"""Running a model's statements once, and keeping those that took effect."""

from collections.abc import Callable, Sequence

from notebook_chat.conversation.interrupts import raise_if_interrupted
from notebook_chat.shell.tools.applied import AppliedCode, TurnCode
from notebook_chat.shell.tools.effects import (
    Effect,
    State,
    changed_by,
    independent_groups,
    inputs_of,
)
from notebook_chat.shell.tools.statements import Statement, failing_again, names_reset

# In a cell of its own such a statement would not fail: it would wait for input, or end the kernel.
_NOT_REPEATABLE = (KeyboardInterrupt, SystemExit, EOFError, NotImplementedError)


class AlreadyFailed(Exception):
    """The statement has run before, up to an error."""


class Attempt:
    """The code of one version of a turn, on top of what earlier versions have left in effect."""

    def __init__(self, applied: AppliedCode, code: TurnCode) -> None:
        self._applied, self._code = applied, code
        in_effect = applied.in_effect(code)
        self.earlier = [each for each in in_effect if each.changed or not each.statement.only_shows]
        self._unmatched = list(self.earlier)
        self._kept: set[Effect] = set()  # the earlier ones that stand for a new statement
        self.new: list[Effect] = []
        self.begun = False
        self.read_in_vain: dict[str, State] = {}  # by statements that failed
        self.cut_off: list[str] = []  # statements that changed something, and cannot be repeated

    def run(self, statements: Sequence[Statement], execute: Callable[[Statement], object]) -> None:
        """Runs them up to the first error, but for those that are in effect already."""
        if not self.begun:
            self.begun = True
            self._applied.restart(self._code, list(self.earlier))
        effect = None
        for statement in statements:
            if self._is_in_effect(statement):
                print(f"[Still in effect from an earlier attempt: {statement.text.strip()}]")
                continue
            measure = self._applied.variables.watch(statement, effect, self._code.effects)
            try:
                value = execute(statement)
                raise_if_interrupted()  # a shell command swallows it
            except BaseException as error:
                self._add_failed(measure(False, None), error)
                raise
            self._add(effect := measure(True, value))

    def _is_in_effect(self, statement: Statement) -> bool:
        """Whether an earlier version ran it, and running it again would build on that."""
        for effect in self._unmatched:
            failed = effect.statement.is_failed_run_of(statement)
            if not effect.changed or not (failed or effect.statement.key == statement.key):
                continue
            builds_on = effect.reads & changed_by(self.earlier[self.earlier.index(effect) :])
            reset = names_reset(each.statement for each in self.new)
            differing = {n for e in self.new for n in e.changed if e.before.get(n) != e.after[n]}
            if not builds_on or builds_on & reset or (effect.reads - builds_on) & differing:
                return False
            self._unmatched.remove(effect)
            self._kept.add(effect)
            if failed:
                raise AlreadyFailed(
                    "This failed part-way in an earlier attempt, and what it did is still in "
                    f"effect, so it was not run again:\n{statement.text.strip()}"
                )
            return True
        return False

    def _add_failed(self, effect: Effect, error: BaseException) -> None:
        # The model reads the error too, and that depends on what the statement read.
        made = changed_by(self._code.effects)
        self.read_in_vain |= {name: effect.before[name] for name in effect.reads - made}
        if effect.changed and isinstance(error, _NOT_REPEATABLE):
            self.cut_off.append(effect.statement.text)
        elif effect.changed:
            failed, effect.statement = effect.statement, failing_again(effect.statement, error)
            effect.reads -= failed.reads - effect.statement.reads
            self._add(effect)

    def _add(self, effect: Effect) -> None:
        same = (each for each in self._unmatched if each.statement.key == effect.statement.key)
        repeated = next(same, None)
        is_harmless = not (effect.changed or effect.unseen or effect.reads & changed_by(self.new))
        if repeated and is_harmless:
            self._unmatched.remove(repeated)
            return
        self.new.append(effect)
        self._applied.note_statements(self._code.cell, [effect.statement])
        # Earlier code has no effect left once all that it changed has been set anew.
        reset = changed_by(self.new) - inputs_of(self.new).keys()
        replaced = {
            each
            for group in independent_groups(self.earlier)
            if changed_by(group) and changed_by(group) <= reset and self._kept.isdisjoint(group)
            if not any(each.unseen - changed_by(group) for each in group)
            for each in group
        }
        self._code.effects = [*(each for each in self.earlier if each not in replaced), *self.new]
