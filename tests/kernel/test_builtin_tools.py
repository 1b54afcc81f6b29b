import pytest

from tests.support.kernel import Kernel

SETUP = """
import json as _json
from notebook_chat import session as _session

def _tools(run_code="always"):
    conversation = _session()._conversation
    notebook = conversation.workspace.placement
    turn, _ = notebook.place(conversation.log, "turn", "go")
    toolbox = notebook.load_tracker().toolbox(turn, run_code)
    return {tool.spec.name: tool for tool in toolbox.tools()}

def _call(tool, **arguments):
    global _output
    secrets = _session()._conversation.workspace.secrets.search()
    _output = _tools()[tool].run(_json.dumps(arguments), secrets)
"""


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("tools"), {"MPLBACKEND": None}) as kernel:
        kernel.run(SETUP)
        yield kernel


def call(kernel, tool="run_python", **arguments):
    """The tool's text and error flag, having checked that the cell showed nothing."""
    result = kernel.run(f"_call({tool!r}, **{arguments!r})")
    assert (result.status, result.outputs, result.payloads, result.prompts) == ("ok", [], [], [])
    return tuple(kernel.value("_output.text, _output.is_error"))


@pytest.mark.parametrize(
    ("setting", "expected"), [("ask", True), ("always", False), ("never", None)]
)
def test_run_code_decides_on_run_python(kernel, setting, expected):
    asks = kernel.value(f"{{name: tool.ask for name, tool in _tools({setting!r}).items()}}")
    assert asks.pop("run_python", None) is expected
    assert asks == {"list_variables": False, "inspect_variable": False}


def test_variables_are_listed_without_values_and_inspected_by_name(kernel):
    kernel.run("import os; rows = [1, 2]; api_key = 'swordfish'; box = ['swordfish']")
    lines = call(kernel, "list_variables")[0].splitlines()
    assert {"rows: list of length 2", "os: module os", "api_key: str of length 9"} <= set(lines)
    assert not [line for line in lines if line.startswith(("_", "In:", "exit:"))]
    assert call(kernel, "inspect_variable", name="rows") == ("list of length 2\n[1, 2]", False)
    assert "['[masked: api_key]']" in call(kernel, "inspect_variable", name="box")[0]
    for name in ("nothing", "rows.nothing", "rows.pop()"):
        assert call(kernel, "inspect_variable", name=name)[1]
    assert kernel.value("rows") == [1, 2]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import sys; print(1); display([2]); print(3, file=sys.stderr); 4", "1\n[2]\n3\n4"),
        ("n = 2\n[n * i for i in range(2)]", "[0, 2]"),
        ("", "(no output)"),
        ("import asyncio\nawait asyncio.sleep(0)\nawait asyncio.sleep(0, 5)", "5"),
        ("!echo hello", "hello"),
        ("import sys; sys.stdin.read()", "''"),
        ("from IPython.display import clear_output; print(1); clear_output(); 2", "2"),
        ("def f(): return 1\nimport inspect; print(inspect.getsource(f))", "def f(): return 1"),
    ],
)
def test_output_goes_to_the_model_and_not_to_the_cell(kernel, code, expected):
    assert call(kernel, code=code) == (expected, False)


def test_help_goes_to_the_model_and_opens_no_pager(kernel):
    assert "Return the number of items" in call(kernel, code="len?")[0]


@pytest.mark.parametrize(
    ("code", "part"),
    [
        ("print('before'); 1 / 0", "ZeroDivisionError: division by zero\n\nOutput:\nbefore"),
        ("x = (", "SyntaxError"),
        ("input('name?')", "EOFError"),
        ("import getpass; getpass.getpass()", "EOFError"),
        ("get_ipython().kernel.getpass()", "StdinNotImplementedError"),
        ("exit()", "SystemExit"),
        ("%nonsense", "UsageError"),
        ("open('bad.py', 'w').write('1 / 0')\n%run bad.py", "ZeroDivisionError"),
    ],
)
def test_failures_are_results(kernel, code, part):
    text, is_error = call(kernel, code=code)
    assert is_error
    assert part in text
    assert "execution.py" not in text


def test_the_namespace_changes_and_the_history_does_not(kernel):
    kernel.run("fired = []; get_ipython().events.register('pre_run_cell', fired.append); 'mine'")
    state = "[get_ipython().execution_count, len(In), len(fired)], len(Out), _"
    counts, *results = kernel.value(state)
    call(kernel, code="made = 7\nmade")
    assert kernel.value(state) == [[count + 1 for count in counts], *results]
    assert kernel.value("made") == 7


@pytest.mark.parametrize("ending", ["", "plt.show()", "plt.gcf()", "1 / 0"])
def test_a_figure_is_returned_once(kernel, ending):
    call(kernel, code=f"import matplotlib.pyplot as plt\nplt.plot([1, 2])\n{ending}")
    assert kernel.value("[image[1:4].decode() for image in _output.images]") == ["PNG"]


def test_endless_output_is_bounded(kernel):
    text, _ = call(kernel, code="for i in range(200_000): print('line', i)")
    assert len(text) < 31_000
    assert text.startswith("line 0\n")
    assert text.endswith("line 199999")


def test_a_logger_made_by_the_code_works_in_later_cells(kernel):
    code = "import logging as L; log = L.Logger('a'); log.addHandler(L.StreamHandler())"
    assert call(kernel, code=f"{code}; log.error('inside')")[0] == "inside"
    assert kernel.run("log.error('outside')").stream == "outside\n"


@pytest.mark.parametrize("wait", ["time.sleep(600)", "await asyncio.sleep(600)"])
def test_an_interrupt_passes_through_and_output_comes_back(kernel, wait):
    marker = kernel.cwd / "started"
    marker.unlink(missing_ok=True)
    code = f"import asyncio, time; open('started', 'w').close(); {wait}"
    kernel.start(f"_call('run_python', code={code!r})")
    kernel.pump_until(marker.exists)
    kernel.interrupt()
    assert "KeyboardInterrupt" in kernel.wait().error
    assert kernel.run("print(input())", answers=["back"]).stream == "back\n"
