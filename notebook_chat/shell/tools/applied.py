"""The code that models have run in this kernel, and how much of it is still in effect.

Code is in effect until the cells above set its variables anew, as Run All does.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from types import ModuleType

from msgspec import Struct

from notebook_chat.errors import ChatError
from notebook_chat.notebook.cell import Run
from notebook_chat.notebook.notebook import Notebook
from notebook_chat.shell.tools.effects import (
    Effect,
    State,
    Variables,
    changed_by,
    independent_groups,
    inputs_of,
    updated_by,
)
from notebook_chat.shell.tools.statements import Statement, names_reset, parse_statements
from notebook_chat.text.wording import some


class TurnCode(Struct, eq=False):
    """The code of one turn, as it last ran: by a tool, or in the cell that holds it."""

    tag: str
    turn: int = 0  # none if only its code cell has run
    cell: str = ""
    effects: list[Effect] = []
    digest: str = ""  # of the code cell that holds just these statements
    rewritten: str = ""  # the id of the cell that was last given new code
    reset: set[str] = set()  # the variables that cells above have set since
    altered: set[str] = set()  # those that they have changed in place
    used: set[str] = set()  # those that they have read
    ran: set[str] = set()  # the cells above that have run since


class AppliedCode:
    """The code of each turn, and what has run since."""

    def __init__(self, notebook: Notebook, variables: Variables) -> None:
        self.notebook, self.variables = notebook, variables
        self.codes: list[TurnCode] = []  # the one that ran or replayed last is last

    def register_turn(self, turn: int, cell: str, tag: str = "") -> TurnCode:
        """Finds or adds a turn's code. `tag` is that of its replies or its code cell, if any."""
        own = (code for code in self.codes if code.turn == turn)
        unclaimed = (code for code in self.codes if not code.turn and code.tag == tag)
        code = next(own, None) or next(unclaimed, None) or TurnCode(tag or os.urandom(3).hex())
        code.turn, code.cell, code.tag = turn, cell, tag or code.tag
        self.codes = [*(each for each in self.codes if each is not code), code]
        return code

    def register_tag(self, tag: str, cell: str) -> TurnCode:
        """Finds or adds a tag's code. Of duplicated chat cells, the one that ran last has it."""
        code = next((code for code in reversed(self.codes) if code.tag == tag), None)
        if code is None:
            self.codes.append(code := TurnCode(tag))
        if code.cell not in self.notebook.page().positions:
            code.cell = cell
        return code

    def in_effect(self, code: TurnCode, *, intact: bool = False) -> list[Effect]:
        """The statements that still hold. Raises `ChatError` if the variables are in between.

        `intact`: not if the cells below have since overwritten what it made.
        """
        groups = independent_groups(code.effects)
        all_above = bool(groups) and self.has_all_above_run(code)
        left = [group for group in groups if not self._is_undone(code, group, all_above, intact)]
        kept = {effect for group in left for effect in group}
        return [effect for effect in code.effects if effect in kept]

    def restart(self, code: TurnCode, effects: list[Effect]) -> None:
        """Notes that the code begins to run again, with these effects still there."""
        code.effects, code.ran = effects, set()
        code.reset, code.altered, code.used = set(), set(), set()

    def has_all_above_run(self, code: TurnCode) -> bool:
        page = self.notebook.page()
        above = page.cells[: page.positions.get(code.cell, 0)]
        ids = {c.id for c in above if c.type == "code" and c.prompt is None and c.source.strip()}
        return bool(ids) and ids <= code.ran

    def _is_undone(
        self, code: TurnCode, group: Sequence[Effect], all_above: bool, intact: bool
    ) -> bool:
        inputs, changed, updated = inputs_of(group), changed_by(group), updated_by(group)
        left = {name: state for effect in group for name, state in effect.after.items()}
        actual, later = self.variables.states(left), self.below(code)
        now = {name: self.state_before(later, name, state) for name, state in actual.items()}
        gone = {name for name in changed if now[name] == State() != left[name]}
        differing = {name for name in inputs.keys() - changed if now[name] != inputs[name]}
        stale = gone | (code.reset & changed) | (differing if code.ran else set())
        stale.update(name for name in changed - updated if intact and actual[name] != left[name])
        if not updated:
            is_output = not changed and all(effect.statement.only_shows for effect in group)
            return bool(all_above or is_output or stale or code.reset & inputs.keys())

        def is_reset(name: str) -> bool:
            if inputs[name] == left[name]:  # the change does not show in its description
                return all_above
            return now[name] == inputs[name] or (all_above and now[name] != left[name])

        stale.update(filter(is_reset, updated))
        # A change that is only suspected keeps code from running again, unless its inputs differ.
        assigned = {n for each in group for n in each.statement.binds | each.statement.alters}
        kept = {name for name in updated - stale if name in assigned or inputs[name] != left[name]}
        # A cell above has changed it in place, which neither undoes this code nor leaves it whole.
        mixed = {n for n in kept if n in code.altered or (n in code.used and now[n] != left[n])}
        if kept and (stale := stale | mixed):
            advice = "Restart the kernel and run" if all_above else "Run"
            raise ChatError(
                f"Since this turn's code ran, {some(sorted(stale))} has changed, and it would now "
                f"be applied twice to {some(sorted(kept))}. Nothing was run.\n"
                f"{advice} all the cells above, and then this one."
            )
        return bool(stale)

    def below(self, code: TurnCode) -> list[TurnCode]:
        """The code of the cells below, from the top down."""
        positions = self.notebook.page().positions
        own = positions.get(code.cell, len(positions))
        found = (each for each in self.codes if positions.get(each.cell, -1) > own)
        return sorted(found, key=lambda each: positions[each.cell])

    def states_before(self, codes: Sequence[TurnCode], names: Iterable[str]) -> dict[str, State]:
        """The variables as they would be had that code not run."""
        states = self.variables.states(names)
        return {name: self.state_before(codes, name, state) for name, state in states.items()}

    def state_before(self, codes: Sequence[TurnCode], name: str, state: State) -> State:
        """A variable's state before that code. `state` may have a line and no description."""
        name = name.removeprefix("@")
        for code in (code for code in reversed(codes) if name not in code.reset):
            for effect in (effect for effect in reversed(code.effects) if name in effect.changed):
                if state in (after := effect.after[name], State(line=after.line)):
                    state = effect.before.get(name, State())
        return state

    def check_order(self, code: TurnCode, statements: Sequence[Statement]) -> None:
        """Refuses code that would build on what a later turn's code has done."""
        if not (later := self.below(code)):
            return
        reads = self.variables.reached(name for each in statements for name in each.reads)
        now = self.variables.states(reads - names_reset(statements))
        clash = [n for n in now if self.state_before(later, n, now[n]) not in (now[n], State())]
        if clash:
            raise ChatError(
                f"This code uses {some(sorted(clash))}, which code further down has changed. "
                "It was not run, as Run All would give another result.\n"
                "Run all the cells above, and then this one."
            )

    def note_statements(self, cell: str, statements: Sequence[Statement]) -> None:
        """Notes that these have run in that cell."""
        positions = self.notebook.page().positions
        reset = set(filter(self._is_data, names_reset(statements)))
        for code in self.codes:
            if code.cell != cell and not self._is_below(positions, cell, code):
                code.reset |= reset
                code.altered.update(*(each.alters | each.binds for each in statements))
                code.used.update(*(each.reads for each in statements))
                code.ran.add(cell)

    def note_run(self, run: Run, source: str) -> None:
        """Notes a cell's end. `source` is as much of it as ran and has not been noted."""
        codes = [code for code in self.codes if code.effects]
        positions = self.notebook.page().positions if codes else {}
        for code in (code for code in codes if not self._is_below(positions, run.id, code)):
            code.ran |= {run.id} - {code.cell}
        if any(name in source for code in codes for each in code.effects for name in each.names):
            with suppress(SyntaxError):
                self.note_statements(run.id, parse_statements(self.variables.shell, source))

    def _is_below(self, positions: dict[str, int], cell: str, code: TurnCode) -> bool:
        return positions.get(cell, -1) > positions.get(code.cell, len(positions))

    def _is_data(self, name: str) -> bool:
        """Whether a name is not a module's, since importing one again changes nothing."""
        return not isinstance(self.variables.shell.user_ns.get(name), ModuleType)
