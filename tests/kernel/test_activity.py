import pytest

from tests.support.kernel import Kernel
from tests.support.server import ScriptedServer

SETUP = """
%load_ext notebook_chat
import notebook_chat
shell = get_ipython()
shell.run_line_magic("chat", "connect lab URL")
shell.run_line_magic("chat", "model lab/a")

@notebook_chat.session().before_step
def look(step):
    global attached
    attached = step.messages[0].attachments
    return []
"""
ENV = {"MPLBACKEND": None}
PLOT = "import matplotlib.pyplot as plt; plt.figure(figsize=({}, 1)); plt.plot([1, 2]);"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with ScriptedServer() as server, Kernel(tmp_path_factory.mktemp("activity"), ENV) as kernel:
        assert kernel.run(SETUP.replace("URL", server.url()), "setup").status == "ok"
        yield kernel


@pytest.fixture
def kernel(running):
    """With every cell of the earlier tests deleted."""
    runs = "get_ipython().magics_manager.registry['ChatMagics'].notebook.runs.ended"
    running.run("pass", "first", deleted=running.value(f"list({runs})"))
    return running


def mention(kernel, name, field="text", **options):
    assert kernel.run(f"%%chat\n{name}", **options).error == ""
    return kernel.value(f"attached[0].{field} if attached else None")


def test_a_new_kernel_has_nothing(kernel):
    assert mention(kernel, "@error @plot @out") is None


def test_error_is_the_last_exception_with_its_cell(kernel):
    kernel.run("def half(n):\n    raise ValueError(object())")
    kernel.run("x = 1\nhalf(x)")
    kernel.run("x = 2")
    assert kernel.run("%%chat fail\nhello").status == "error"
    assert kernel.run("%chat fail").status == "error"
    kernel.run("raise notebook_chat.ChatError('no')")
    # Newer Pythons underline the call.
    assert mention(kernel, "@error").replace("    ~~~~^^^\n", "") == (
        "Traceback (most recent call last):\n"
        '  File "<cell>", line 2, in <module>\n    half(x)\n'
        '  File "<cell>", line 2, in half\n    raise ValueError(object())\n'
        "ValueError: <object object>\n\n"
        "The cell that raised it:\nx = 1\nhalf(x)"
    )


@pytest.mark.parametrize(
    ("code", "part"),
    [
        ("x = (", 'File "<cell>", line 1'),
        ("if 1:\n    a\n  b", "IndentationError"),
        ("open('bad.py', 'w').write('[][1]')\n%run bad.py", "IndexError"),
        ("%%time\n1 / 0", "ZeroDivisionError"),
        ("import asyncio; await asyncio.sleep(0); {}['a']", "KeyError: 'a'"),
        ("class E(Exception):\n    def __len__(self): return 0\nraise E('empty')", "E: empty"),
        ("raise ValueError('x' * 10**6)", "characters left out"),
    ],
)
def test_error_of_any_kind(kernel, code, part):
    kernel.run(code)
    text = mention(kernel, "@error")
    assert part in text
    assert text.endswith(code)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import sys; print('a'); display([1]); print('b', file=sys.stderr); 3", "a\n[1]\nb\n3"),
        ("print('\\x1b[31m10%\\r99%\\x1b[0m')", "99%"),
        ("h = display(1, display_id=True); print('a'); h.update(2)", "2\na"),
        ("print(1); d.clear_output(); print(2); d.clear_output(wait=True)", "2"),
        ("d.HTML('<style>p {}</style><p>a &amp; b</p>')", "a & b"),
        ("display('reply', metadata={'notebook_chat': {}}); print(1)", "1"),
        ("print(1); shell.run_cell('print(2)'); print(3)", "1\n2\n3"),
        ("import asyncio; await asyncio.sleep(0); print(1)", "1"),
        ("%%capture\nprint(1)", "older"),
        ("5;", "older"),
    ],
)
def test_out_is_the_nearest_output_of_an_ordinary_cell(kernel, code, expected):
    kernel.run("import IPython.display as d; print('older')")
    assert kernel.run(code).status == "ok"
    kernel.run("%%time\n%%chat\nhello")
    assert mention(kernel, "@out") == expected


def test_plot_is_the_last_figure_shown(kernel):
    kernel.run(PLOT.format(2))
    assert mention(kernel, "@out", "image.width") < 300
    kernel.run(PLOT.format(6))
    kernel.run("print('later')")
    assert mention(kernel, "@plot", "image.width") > 400
    kernel.run("import PIL.Image; PIL.Image.new('RGB', (7, 7))")
    assert mention(kernel, "@plot", "image.width") == 7
    kernel.run("display({'image/svg+xml': '<svg/>'}, raw=True)")
    assert "not shown as PNG" in kernel.run("%%chat\n@plot").error


def test_source_of_what_cells_define(kernel):
    versions = [f"@dataclass\nclass Point:\n    x: int = {n}" for n in (1, 2, 1)]
    versions += [f"class Point:\n    def f(self):\n        return {n}" for n in (1, 2, 1)]
    for source in [*versions, "def Point():\n    return 1"]:
        kernel.run(f"from dataclasses import dataclass\n{source}\nother = 1")
        assert mention(kernel, "@Point") == source


def test_cells_show_the_same_after_stop_and_nothing_stays_patched(kernel):
    code = "import sys; print(type(sys.stdout), sys.stdout.write('a')); display(1); 2"
    watched = kernel.run(code)
    kernel.run("%unload_ext notebook_chat")
    plain = kernel.run(code)
    assert watched.stream == plain.stream
    assert watched.data("text/plain") == plain.data("text/plain") == ["1", "2"]
    patched = "[*vars(shell.display_pub).values(), *vars(shell.displayhook).values()]"
    assert "Activity" not in kernel.value(f"repr({patched} + [shell.events.callbacks])")
    assert "_copy_writes" not in kernel.value("repr(sys.stdout.write)")
