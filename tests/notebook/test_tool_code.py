"""Code that a model has run is applied once, and Run All gives the same variables."""

import os
import random
import re

import pytest

from notebook_chat import ChatError
from tests.support.server import Script

FUZZ = int(os.environ.get("NOTEBOOK_CHAT_FUZZ", "0"))


class Coder:
    """A model that makes the calls planned for each prompt, one a step. A number is a refusal."""

    def __init__(self, server, monkeypatch):
        self.plans, self.approves = {}, lambda: True
        monkeypatch.setattr(server, "_next_script", self._reply)
        monkeypatch.setattr("builtins.input", lambda _: "y" if self.approves() else "n")

    def _reply(self, request):
        last = max(at for at, (role, _) in enumerate(request.turns) if role == "user")
        plan = self.plans.get(request.turns[last][1].partition("\n")[0], [])
        step = sum(role == "tool" for role, _ in request.turns[last:])
        if step >= len(plan):
            return Script(f"Done, {request.number}.")
        if isinstance(plan[step], int):
            return Script(status=plan.pop(step))
        call = plan[step]
        return Script(calls=[("run_python", {"code": call}) if isinstance(call, str) else call])


@pytest.fixture
def coder(server, monkeypatch):
    return Coder(server, monkeypatch)


@pytest.fixture
def ask(notebook, coder, shown):
    def asked(cell, *plan, prompt=None, options=""):
        prompt = prompt or f"{cell} {len(coder.plans)}"
        coder.plans[prompt] = list(plan)
        try:
            return notebook.run(cell, f"%%chat --tools {options}\n{prompt}")
        finally:
            shown(notebook)

    return asked


@pytest.fixture
def fresh(notebook, mail, coder):
    """The variables after Run All on a copy, in which no call is approved."""

    def run(*names):
        copy, approves, coder.approves = mail(notebook), coder.approves, lambda: False
        copy.run_all()
        coder.approves, found = approves, values(copy, *names)
        copy.close()
        return found

    return run


def values(notebook, *names):
    return [notebook.variables.get(name) for name in names]


def code_cells(notebook):
    return [name for name, source in notebook.cells.items() if source.startswith("# This code ran")]


def code_of(notebook):
    return notebook.cells[code_cells(notebook)[0]].partition("\n")[2]


def step(notebook, first):
    """Runs the cells one by one from there, with those that appear meanwhile."""
    at = list(notebook.cells).index(first)
    while at < len(notebook.cells):
        notebook.run(list(notebook.cells)[at])
        if not notebook.live:
            notebook.save()
        at += 1


def test_stepping_onto_the_inserted_cell_applies_nothing(notebook, ask, fresh, server):
    notebook.run("setup", "price = 100")
    notebook.run("other", "import os")
    ask("chat", "price *= 1.2")
    notebook.run(code_cells(notebook)[0])
    assert "still in effect" in notebook.printed
    for first in ("chat", "other", "setup", "other"):
        step(notebook, first)
        assert values(notebook, "price") == [120]
    assert (fresh("price"), len(server.requests)) == ([120], 2)


@pytest.mark.parametrize("again", ["price *= 1.2", "price = price * 1.2"])
@pytest.mark.parametrize("restart", [False, True])
def test_run_all_after_an_edit_above_applies_the_code_once(
    notebook, ask, coder, fresh, shown, again, restart
):
    notebook.run("setup", "price = 100")
    notebook.chat("above", "one")
    ask("chat", "price *= 1.2", prompt="raise it")
    notebook.cells["above"], coder.plans["raise it"] = "%%chat\nedited", [again]
    shown(notebook)
    if restart:
        notebook.restart()
    for _ in range(2):
        notebook.run_all()
        shown(notebook)
        assert values(notebook, "price") == fresh("price") == [120]
    assert code_of(notebook) == again
    assert len(code_cells(notebook)) == 1 or not notebook.live


@pytest.mark.parametrize("mode", ["notebook", "headless"])
def test_a_copy_with_its_outputs_cleared_applies_the_code_once(notebook, ask, coder, mail, mode):
    notebook.run("setup", "price = 100")
    ask("chat", "price *= 1.2", prompt="raise it")
    notebook.outputs.clear()
    coder.plans["raise it"] = ["price = price * 1.2"]
    copy = mail(notebook, mode=mode, live=notebook.live and mode == "notebook", run_code="always")
    copy.run_all()
    assert values(copy, "price") == [120]


def test_asking_again_does_not_apply_the_same_code_again(notebook, ask, fresh, server):
    notebook.run("setup", "price = 100")
    for _ in range(3):
        ask("chat", "old = price\nprice *= 1.2\nn = 0\nn += 1\nprint(price)")
        assert values(notebook, "old", "price", "n") == [100, 120, 1]
    assert fresh("old", "price", "n") == [100, 120, 1]
    assert "Still in effect" in server.requests[-1].turns[-1][1]
    assert "still in effect" in (tools := str(server.requests[-1].body["tools"]))
    assert "price" not in tools
    assert code_of(notebook).count("n += 1") == code_of(notebook).count("1.2") == 1


def test_other_code_on_top_of_an_earlier_attempt_is_in_one_cell_with_it(notebook, ask, fresh):
    notebook.run("setup", "price = 100")
    ask("chat", "price *= 1.2")
    ask("chat", "price += 5")
    step(notebook, "chat")
    assert values(notebook, "price") == fresh("price") == [125]
    assert code_of(notebook) == "price *= 1.2\nprice += 5"


@pytest.mark.parametrize(
    ("failing", "kept"),
    [
        ("xs.append(3)\nxs.nothing()\nxs.append(4)", "xs.append(3)"),
        ("xs.append(3); raise ValueError('no')", "xs.append(3)"),
        ("xs += [later(1)]", ""),
        ("for x in (3, 0, 4):\n    xs.append(6 // x)", "except ZeroDivisionError"),
        ("for x in (3, 4):\n    xs.append(x)\n    later(x)", "undefined_later"),
        ("def grow():\n    xs.append(3)\n    {}[0]\ngrow()", "except KeyError"),
        ("xs.append(3) or exit()", "# xs.append(3) or exit()"),
    ],
)
def test_the_cell_holds_what_took_effect_of_code_that_failed(notebook, ask, fresh, failing, kept):
    notebook.run("setup", "xs = [1, 2]")
    ask("chat", failing, "later = abs\nxs.append(9)")
    assert kept in code_of(notebook) and (kept or "later(1)" not in code_of(notebook))
    if "exit" not in failing:
        expected = [list(notebook.variables["xs"])]
        notebook.run_all()
        assert values(notebook, "xs") == fresh("xs") == expected


def test_a_table_that_was_changed_before_an_error_is_the_same_after_run_all(notebook, ask, fresh):
    notebook.run("setup", "import pandas as pd\ndf = pd.DataFrame({'a': [1, None, 3] * 20})")
    ask("chat", "df = df.dropna()\ndf['b'] = np.log(df.a)", "df['b'] = df.a * 2")
    step(notebook, "chat")
    assert notebook.variables["df"].equals(fresh("df")[0]) and len(notebook.variables["df"]) == 40


def test_code_gets_its_cell_under_its_own_turn_when_that_fails(notebook, ask, fresh):
    notebook.run("setup", "price = 100")
    with pytest.raises(ChatError, match="scripted failure"):
        ask("chat", "price *= 1.2", 401)
    notebook.chat("later", "unrelated")
    if not notebook.live:
        assert "run this cell again" in notebook.told[-1]
        notebook.run("chat")
    assert list(notebook.cells) == ["setup", "chat", *code_cells(notebook), "later"]
    assert values(notebook, "price") == fresh("price") == [120]


def test_an_edited_cell_runs_but_for_what_would_be_applied_twice(notebook, ask):
    notebook.run("setup", "price = 100")
    ask("chat", "price *= 1.2\nlabel = 'a'")
    (cell,) = code_cells(notebook)
    for label in "ba":
        notebook.run(cell, re.sub("label = .*", f"label = {label!r}  # mine", notebook.cells[cell]))
        assert values(notebook, "price", "label") == [120, label]
    notebook.run(cell, code_of(notebook))
    assert values(notebook, "price") == [144]


def test_duplicated_cells_each_apply_their_code(notebook, ask, shown):
    notebook.run("setup", "price = 100")
    ask("chat", "price += 1")
    for name in ("chat", *code_cells(notebook)):
        notebook.insert(99, f"{name}-copy", notebook.cells[name], notebook.outputs[name])
    shown(notebook)
    notebook.run_all()
    assert values(notebook, "price") == [102]


def test_code_is_not_run_on_what_a_later_turn_has_changed(notebook, ask, fresh):
    notebook.run("setup", "x = 1")
    ask("first", "y = 1")
    ask("second", "x += 1")
    with pytest.raises(ChatError, match="uses x, which code further down has changed"):
        ask("first", "x *= 3")
    step(notebook, "setup")
    assert values(notebook, "x") == fresh("x") == [4]


def test_code_whose_variables_were_only_partly_set_anew_is_refused(notebook, ask):
    notebook.run("price", "price = 100")
    notebook.run("rate", "rate = 2")
    ask("chat", "price *= rate")
    notebook.run("rate", "rate = 3")
    with pytest.raises(ChatError, match="rate has changed, and it would now be applied twice"):
        notebook.run(code_cells(notebook)[0])
    step(notebook, "price")
    assert values(notebook, "price") == [300]


@pytest.mark.parametrize("kept", [True, False], ids=["with its log", "mailed"])
def test_a_second_headless_run_has_the_variables_of_the_first(open_notebook, coder, mail, kept):
    cells = {"open": "%chat open c.jsonl", "a": "price = 100", "chat": "%%chat --tools\ngo"}
    how = {"mode": "headless", "live": False, "run_code": "always"}
    coder.plans["go"], first = ["price *= 2"], open_notebook(cells=cells, **how)
    first.run_all()
    first.save()
    first.restart()
    second = first if kept else mail(first, **how)
    second.run_all()
    assert values(second, "price") == [200]


def test_stepping_makes_again_what_the_cells_below_have_changed(notebook, ask):
    notebook.run("setup", "xs = [1, 2]")
    ask("first", "copy = list(xs)\nresult = sum(xs)")
    notebook.run("mine", "copy.append(result)")
    ask("second", "result = max(xs)")
    step(notebook, "first")
    assert values(notebook, "copy", "result") == [[1, 2, 3], 2]


def test_a_change_in_place_above_or_an_edit_of_the_code_is_not_built_on(notebook, ask):
    notebook.run("setup", "row = {'p': 10}\nprice = 100")
    notebook.run("prepare", "row['q'] = 1")
    ask("chat", "row['t'] = row['p'] * row['q']\nprice *= 2")
    (cell,) = code_cells(notebook)
    with pytest.raises(ChatError, match="did to price before it was edited"):
        notebook.run(cell, notebook.cells[cell].replace("*= 2", "*= 3"))
    notebook.run("prepare", "row['q'] = 3")
    with pytest.raises(ChatError, match="applied twice to row"):
        notebook.run("chat")
    assert values(notebook, "price") == [200]


OBJECTS = """
import random, sqlite3
cfg, rng, rows = {"m": {"lr": 1}}, random.Random(0), list(range(9000))
con = sqlite3.connect(":memory:")
con.execute("create table t as select 100 as p")
class Account:
    total = 0
    def add(self, n): self.total += n
account = Account()
def bump(xs): xs[5000] += 1
"""


@pytest.mark.parametrize(
    ("code", "probe", "once"),
    [
        ("m = cfg['m']\nm['lr'] *= 2", "cfg['m']['lr']", 2),
        (
            "con.execute('update t set p = p * 2')",
            "con.execute('select p from t').fetchone()[0]",
            200,
        ),
        ("account.add(5)", "account.total", 5),
        ("bump(rows)", "rows[5000]", 5001),
        ("x = rng.random()", "x", None),
    ],
)
def test_changes_that_are_hard_to_see_are_as_in_a_fresh_run(
    notebook, ask, fresh, code, probe, once
):
    notebook.run("setup", OBJECTS)
    ask("chat", code)
    notebook.run("chat")
    ask("chat", code)
    notebook.run("probe", f"seen = {probe}")
    assert values(notebook, "seen") == fresh("seen")
    assert once is None or values(notebook, "seen") == [once]


def test_settings_recursion_and_bare_magics_do_not_hinder_a_second_run(notebook, ask, fresh):
    notebook.run("imports", "import textwrap")
    notebook.run("setup", "n = 3")
    recursive = "def fib(k): return k if k < 2 else fib(k - 1) + fib(k - 2)"
    ask("chat", f"textwrap.note = 1\n{recursive}\nn = fib(n) + len(textwrap.__name__)", "pwd")
    for _ in range(2):
        step(notebook, "setup")
    assert values(notebook, "n") == fresh("n") == [10]


def test_a_name_that_only_a_cell_below_defines_does_not_make_run_all_ask(notebook, ask, server):
    ask("chat", "math.pi")
    notebook.run("below", "import math")
    notebook.run_all()
    assert len(server.requests) == 2


def test_suggested_code_keeps_the_statements_that_it_starts_from(notebook, server):
    notebook.magics.run_code = "always"
    loop = "total = 0\nfor x in (3, 1): total += x"
    server.script(Script(calls=[("run_python", {"code": loop})]), Script(f"```\n{loop} * x\n```"))
    notebook.run("chat", "%%chat --tools --code\ngo")
    step(notebook, code_cells(notebook)[0])
    assert values(notebook, "total") == [10]


def test_the_reply_s_code_is_added_below_what_ran_without_repeating_it(notebook, server, shown):
    notebook.magics.run_code = "always"
    notebook.run("setup", "price = 100")
    reply = Script("```python\nprice *= 1.2\ntax = price / 10\n```")
    server.script(Script(calls=[("run_python", {"code": "price *= 1.2"})]), reply)
    notebook.run("chat", "%%chat --tools --code\ngo")
    assert values(notebook, "tax") == [None]
    step(notebook, code_cells(notebook)[0])
    assert values(notebook, "price", "tax") == [120, 12]


def test_ask_does_not_replay_without_the_variables_that_its_code_made(notebook, coder, server):
    coder.plans = {"make": ["price *= 1.2"], "look": ["print(price)"]}
    notebook.run("setup", "price = 100")
    notebook.run("look", "_ = ask('look', tools=True)")
    notebook.run("make", "_ = ask('make', tools=True)")
    notebook.run("make")
    assert (values(notebook, "price"), len(server.requests)) == ([120], 4)
    notebook.save()
    notebook.restart()
    notebook.run_all()
    assert (values(notebook, "price"), len(server.requests)) == ([120], 6)


READS = {
    "inspect": ("inspect_variable", {"name": "xs"}),
    "list": ("list_variables", {}),
    "code": "sum(xs)",
    "function": "total()",
    "method": "box.total()",
    "magic": "%time len(xs)",
    "failing": "xs[5]",
    "query": "__import__('pandas').DataFrame({'a': [1]}).query('a in @xs')",
    "globals": "globals()['xs']",
    "own tool": ("own", {}),
}
SETUP = """
import notebook_chat
def total(): return sum(xs)
class Box:
    def total(self): return sum(xs)
box, calls = Box(), []
@notebook_chat.tool
def own() -> int:
    "Adds up."
    calls.append(1)
    return sum(xs)
"""


@pytest.mark.parametrize("read", READS)
def test_a_turn_replays_only_while_what_its_tools_read_is_the_same(
    notebook, ask, server, mail, add_tool, read
):
    notebook.run("setup", SETUP)
    notebook.run("data", "xs = [1, 2]")
    ask("chat", READS[read])
    notebook.run("below", "unrelated = 1")
    notebook.run("chat")
    notebook.run_all()
    copy = mail(notebook)
    copy.run_all()
    assert len(server.requests) == 2
    for each in (notebook, copy):
        asked = len(server.requests)
        each.run("data", "xs = [1, 2, 3]")
        each.run("chat")
        assert len(server.requests) == asked + 2


def test_a_variable_that_was_missing_and_is_now_there_makes_it_ask_again(notebook, ask, server):
    notebook.run("data", "pass")
    ask("chat", READS["inspect"])
    notebook.run("data", "xs = None")
    notebook.run("chat")
    assert len(server.requests) == 4


def random_code(chance, marks):
    """Each statement that adds to `log` adds a number of its own."""
    a, b = chance.sample("abc", 2)
    return chance.choice(
        [
            f"{a} *= {chance.randint(2, 5)}",
            f"{a} = {a} + {b}",
            f"{a} = {chance.randint(1, 9)}",
            f"made = {a} * 2",
            f"log.append({next(marks)})",
            f"table['{a}'] = table.get('{a}', 0) + {b}",
            f"print({a})",
            "1 / 0",
            f"{a} += missing()",
            f"for n in (1, 0):\n    log.append({next(marks)} // n)",
        ]
    )


@pytest.mark.fuzz
@pytest.mark.parametrize("seed", range(max(8, FUZZ // 50)))
def test_any_mix_of_work_leaves_the_variables_of_a_fresh_run(notebook, coder, fresh, shown, seed):
    chance, marks = random.Random(seed), iter(range(1000, 10**6))
    coder.approves = lambda: chance.random() < 0.85
    setup = ["a, b = 2, 3", "c = 5\nlog = []", "table = {}", "import os"]
    notebook.cells = {f"setup{n}": source for n, source in enumerate(setup)}
    chats = []

    def write(cell):
        prompt = f"prompt {next(marks)}"
        blocks = (range(chance.randint(1, 3)) for _ in range(chance.randint(0, 3)))
        plan = ["\n".join(random_code(chance, marks) for _ in block) for block in blocks]
        coder.plans[prompt] = plan + [401] * (chance.random() < 0.15)
        notebook.cells[cell] = f"%%chat --tools\n{prompt}"
        return cell

    def reword(cell):
        """The model runs the same code for it."""
        earlier, prompt = notebook.cells[cell].partition("\n")[2], f"prompt {next(marks)}"
        coder.plans[prompt] = coder.plans[earlier]
        notebook.cells[cell] = f"%%chat --tools\n{prompt}"
        return cell

    def carry_on(first):
        """As a user would: runs a cell again after an error, or does what the error says."""
        while True:
            try:
                return step(notebook, first) if first else notebook.run_all()
            except ChatError as error:
                failed = next(n for n, held in notebook.outputs.items() if _has_error(held))
                notebook.outputs[failed].pop()
                first = "setup0" if "cells above" in str(error) else failed
            finally:
                shown(notebook)

    carry_on(None)
    for _ in range(8):
        move = chance.random() if chats else 0
        if move < 0.3:
            chats.append(f"chat{len(chats)}")
            first = write(chats[-1])
        elif move < 0.6:
            first = chance.choice([write, reword])(chance.choice(chats))
        else:
            first = chance.choice(list(notebook.cells))
        if chance.random() < 0.1:
            notebook.save()
            notebook.restart()
            first = None
        shown(notebook)
        carry_on(None if chance.random() < 0.25 else first)
        names = ("a", "b", "c", "log", "table")
        assert values(notebook, *names) == fresh(*names), (first, notebook.cells)
        assert len(set(notebook.variables["log"])) == len(notebook.variables["log"])


def _has_error(outputs):
    return any(output["output_type"] == "error" for output in outputs)
