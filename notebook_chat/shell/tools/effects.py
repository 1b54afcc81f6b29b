"""What a statement reads and changes, told from the descriptions of the notebook's variables."""

import builtins
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple

from msgspec import Struct

from notebook_chat.context.variables import look_up
from notebook_chat.shell.tools.statements import Statement, global_names
from notebook_chat.text.plain import text_digest
from notebook_chat.text.secrets import Secrets
from notebook_chat.values.describe import describe_variable, summary

_ABSENT = object()


class State(NamedTuple):
    """Digests of what the tools say of a variable. Both are empty if there is none."""

    description: str = ""
    line: str = ""  # in the list of variables


class Effect(Struct, eq=False):
    """One run of a statement."""

    statement: Statement
    reads: set[str]  # also through the notebook's functions
    changed: set[str]
    before: dict[str, State]
    after: dict[str, State]
    unseen: set[str]  # objects that it may have changed in ways that no description shows

    @property
    def names(self) -> set[str]:
        return self.reads | self.changed


class Variables:
    """Looks at the notebook's variables."""

    def __init__(self, shell: Any, secrets: Callable[[], Secrets]) -> None:
        self.shell, self._secrets = shell, secrets

    def listed(self) -> dict[str, str]:
        """The user's variables, each with its line in the list."""
        hidden = self.shell.user_ns_hidden
        return {
            name: f"{name}: {summary(value)}"
            for name, value in list(self.shell.user_ns.items())
            if not str(name).startswith("_") and hidden.get(name, _ABSENT) is not value
        }

    def states(self, names: Iterable[str]) -> dict[str, State]:
        """The states by name, which may have attributes. With @ first, a figure is drawn too."""
        wanted = list(names)
        secrets = self._secrets() if wanted else None
        return {name: self._state(name, secrets) for name in wanted if secrets is not None}

    def _state(self, name: str, secrets: Secrets) -> State:
        path = name.removeprefix("@")
        try:
            value = look_up(path, self.shell.user_ns)
        except LookupError:
            return State()
        description = line = f"{path}: {summary(value)}"
        is_figure = type(value).__module__.startswith(("matplotlib", "seaborn"))
        if not isinstance(value, ModuleType) and (name != path or not is_figure):
            with suppress(Exception):  # the model would get the error, and no more than the line
                content = describe_variable(path, value, secrets)
                description = content.text + (content.image or b"").hex()
                if name == path and type(value).__module__ == "__main__":  # code sees attributes
                    description += describe_variable(path, vars(value), secrets).text
        return State(text_digest(description), line_digest(line))

    def reached(self, names: Iterable[str]) -> set[str]:
        """Those names that are or may become variables, and what their functions read."""
        namespace, hidden = self.shell.user_ns, self.shell.user_ns_hidden
        found: set[str] = set()
        waiting = list(names)
        while waiting:
            name = waiting.pop()
            value = namespace.get(name, _ABSENT)
            is_given = hasattr(builtins, name) if value is _ABSENT else hidden.get(name) is value
            if name not in found and not (is_given and value is not None):
                found.add(name)
                waiting += self.read_by(value)
        return found

    def read_by(self, value: object) -> list[str]:
        """The variables that a function of the notebook names, or the methods of its classes."""
        kind = value if isinstance(value, type) else type(value)
        members = [member for base in kind.__mro__ for member in vars(base).values()]
        functions = (
            vars(each).get("__wrapped__", each)
            for each in (value, *(members if kind.__module__ == "__main__" else ()))
            if type(each) is FunctionType
        )
        return [
            name
            for function in functions
            if getattr(function, "__globals__", None) is self.shell.user_global_ns
            for name in global_names(function.__code__)
        ]

    def watch(
        self, statement: Statement, last: Effect | None, earlier: Sequence[Effect]
    ) -> Callable[[bool, object], Effect]:
        """Starts to measure a statement. Call the result after it, with its success and value.

        `earlier` is the turn's code so far. `last` has just run, so its descriptions still hold.
        """
        namespace, known = self.shell.user_ns, last.after if last else {}
        reads, held = self.reached(statement.reads), dict(namespace)
        names = reads | statement.binds | _sources_of(reads, earlier)
        before = {name: known[name] for name in names & known.keys()}
        before |= self.states(names - known.keys())
        data = {name for name in reads if _is_mutable(held.get(name))}
        opaque = {name for name in data if not _is_plain(held[name])} if statement.calls else set()

        def effect(succeeded: bool, value: object) -> Effect:
            changed = _rebound(held, namespace)
            if succeeded:
                changed |= statement.binds | (statement.alters & data)
            if succeeded and statement.is_bare_call and (value is None or not _is_plain(value)):
                # It was run for its effect, which a description need not show.
                is_own = any(type(held.get(name)) is FunctionType for name in statement.reads)
                changed |= data if is_own else opaque
            after = self.states(names | changed)
            changed |= {name for name in names if before[name] != after[name]}
            aliased = (changed & names) - statement.binds
            return Effect(statement, reads | aliased, changed, before, after, opaque)

        return effect


def _sources_of(names: set[str], earlier: Sequence[Effect]) -> set[str]:
    """What those variables were made from. They may be aliases or views of it."""
    sources: set[str] = set()
    for effect in reversed(earlier):
        if any(name in names or name in sources for name in effect.statement.binds):
            sources |= effect.reads
    return sources


def _is_mutable(value: object) -> bool:
    fixed = ModuleType | FunctionType | BuiltinFunctionType | type | str | bytes | int | float
    return value is not None and not isinstance(value, fixed)


def _is_plain(value: object) -> bool:
    """Whether it is data, which a description shows, and not a connection, a model or the like."""
    library = type(value).__module__.partition(".")[0]
    is_data = library in ("builtins", "collections", "datetime", "pandas", "polars", "numpy")
    return is_data and not hasattr(value, "__next__") and "random" not in type(value).__module__


def line_digest(line: str) -> str:
    return text_digest(line)[:8]


def _rebound(before: Mapping[str, object], after: Mapping[str, object]) -> set[str]:
    """The names whose object has changed, but for those that IPython binds to a cell's value."""
    return {
        name
        for name in before.keys() | after.keys()
        if before.get(name, _ABSENT) is not after.get(name, _ABSENT) and str(name)[:1] != "_"
    }


def independent_groups(effects: Sequence[Effect]) -> list[list[Effect]]:
    """The effects in groups, so that none uses a variable which another group changes."""
    changed = {name for effect in effects for name in effect.changed}
    groups: list[tuple[set[str], set[int]]] = []
    for index, effect in enumerate(effects):
        names, members = effect.names & changed, {index}
        for group in [group for group in groups if group[0] & names]:
            groups.remove(group)
            names, members = names | group[0], members | group[1]
        groups.append((names, members))
    return [[effects[index] for index in sorted(members)] for _, members in groups]


def inputs_of(effects: Iterable[Effect]) -> dict[str, State]:
    """The variables that are read before they are changed, as they were then."""
    inputs: dict[str, State] = {}
    changed: set[str] = set()
    for effect in effects:
        inputs = {name: effect.before[name] for name in effect.reads - changed} | inputs
        changed |= effect.changed
    return inputs


def changed_by(effects: Iterable[Effect]) -> set[str]:
    return {name for effect in effects for name in effect.changed}


def updated_by(effects: Sequence[Effect]) -> set[str]:
    """The variables whose new value builds on the old, so that a second run would change them."""
    inputs = inputs_of(effects)
    return {name for name in changed_by(effects) if inputs.get(name, State()) != State()}
