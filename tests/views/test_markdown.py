import random
import re
import subprocess
import sys
from itertools import combinations
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from notebook_chat.views import highlight
from notebook_chat.views.inert import inert_markdown
from notebook_chat.views.markdown import StreamingHtml, blocks_html
from notebook_chat.views.style import author
from notebook_chat.views.tex import mathml
from tests.views.pages import HOSTILE, Page, inert

DOCUMENT = """\
# Title

Some **bold** text
on two lines, with `code`.

1. one

   more of one
2. two
   - inner

$$
a
- b
$$

| x | y |
|---|--:|
| 1 | $z$ |

```python
def f():

    return 1
```
> quoted

The end.
"""
FRAGMENTS = [
    *("\n", "\n\n", " ", "    ", "\t", "> ", "- ", "1. ", "# ", "|", "\n|-|-|\n", "---", "word"),
    *("`", "``", "```", "~~~", "*", "**", "_", "$", "$$", "\\", "\\(", "\\)", "\\[", "\\]", "!"),
    *("[", "]", "(", ")", "<", ">", "&lt;", "&#10;", "&#96;", ":", "www.", "http://a.test/", "\r"),
    *("<img src=x onerror=y>", "![a](http://a.test/b)", "[a](javascript:b)", "[a](http://a.test)"),
    *("[a]: javascript:b", "<javascript:b>", "\\href{a}{b}", "\\begin{align}", "\\end{align}"),
]


def jumbles(count):
    chance = random.Random(1)
    return ("".join(chance.choices(FRAGMENTS, k=chance.randint(1, 25))) for _ in range(count))


def streamed(text, size):
    stream, blocks, tails = StreamingHtml(), [], [""]
    for start in range(0, len(text), size):
        stream.feed(text[start : start + size])
        finished, tail = stream.take_frame()
        blocks += finished
        tails.append(tail)
    return "".join(blocks) + tails[-1], tails


@pytest.mark.parametrize(
    ("text", "formulas"),
    [
        ("$x^2$", [r"\(x^2\)"]),
        (r"so \(x^2\).", [r"\(x^2\)"]),
        ("$$a*b*c$$", [r"\[a*b*c\]"]),
        ("Then\n\\[\na\n- b < c\n\\]\nfollows", [r"\[a - b < c\]"]),
        ("$ a_1 $ and the $n$th", [r"\(a_1\)", r"\(n\)"]),
        (r"\begin{align}a\\b\end{align}", [r"\[\begin{align}a\\ b\end{align}\]"]),
        (r"$\color{red} 5%$", [r"\(\color{red} 5\%\)"]),
        ("from $5 to $10 and $x^2$", [r"\(x^2\)"]),
        ("$5 or $10", []),
        ("$5-$10, $ 5 or $ 10", []),
        ("$HOME/$USER and $PATH:$HOME", []),
        (r"`$x$` and \$y\$", []),
        ("| $5 | 6$ |\n|-|-|", []),
    ],
)
def test_math_is_told_from_prices(text, formulas):
    assert inert(blocks_html(text)).formulas == formulas


@pytest.mark.parametrize(
    "tex",
    [
        *(rf"\{name}{{a}}{{b}}" for name in ("href", "url", "class", "style", "cssId", "data")),
        *(rf"\{name}\a{{b}}" for name in ("def", "let", "newcommand", "DeclareMathOperator")),
        r"\require{html}",
        r"\unicode[a;background:url(b)]{65}",
        r"\mmlToken{mi}[href=a]{b}",
        r"\bbox[background:red]{a}",
        r"\color{red;position:fixed}{a}",
        r"\cancel[mathcolor=a]{b}",
        r"\text{\href{a}{b}}",
        r"\begin{unknown}a\end{unknown}",
        r"\begin {align}a",
    ],
)
def test_a_formula_that_does_more_than_math_is_shown_as_source(tex):
    page = inert(blocks_html(f"$${tex}$$\n\nand \\({tex}\\)"))
    assert page.formulas == []
    assert page.text.count(tex) == 2


def test_html_is_text_and_an_image_is_a_link():
    page = inert(blocks_html(HOSTILE))
    assert "<script>alert(1)</script>" in page.text
    assert "[b](javascript:alert(1))" in page.text
    assert [link["href"] for link in page.all("a")] == ["http://127.0.0.1:1/a.png"]
    assert page.all("img") == []


def test_a_bare_address_is_a_link_without_the_sentence_around_it():
    page = inert(blocks_html("(See https://a.test/b_(c)?d=1&e=2.) [http://f.test](http://g.test)"))
    assert [a["href"] for a in page.all("a")] == ["https://a.test/b_(c)?d=1&e=2", "http://g.test"]


@pytest.mark.parametrize("language", [*highlight._LANGUAGES, "IPython", "unknown", ""])
def test_code_keeps_its_text_in_any_language(language):
    code = 'if x < 1:  # "$a$" & </pre>\n\n\treturn \\(2\\)'
    assert inert(blocks_html(f"```{language}\n{code}\n```")).code == [code]


def test_code_is_coloured_by_theme_class_with_a_fallback():
    fonts = inert(blocks_html("```python\nif 'a': 1 # b\n```")).all("font")
    assert [font["class"] for font in fonts] == ["k", "s", "m", "c"]
    assert all(font["color"] for font in fonts)


def test_prose_loads_no_highlighter():
    code = (
        "import sys; from notebook_chat.views import markdown, reply;"
        "markdown.blocks_html('**a** $b$');"
        "print({'pygments', 'IPython', 'PIL', 'latex2mathml', 'nh3'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    "unit", ["[", "![a](", "[" * 900 + "\n\n", "> ", "- ", "\\(", "a" * 99, "```\n" + "x" * 99]
)
def test_eight_megabytes_of_anything_is_rendered_to_its_end(unit):
    html = blocks_html(unit * (8_000_000 // len(unit)) + "\nlast words")
    assert "last words" in html[-100:]
    assert len(html) < 25_000_000


def test_a_short_table_cannot_ask_for_millions_of_cells():
    table = "|a" * 300 + "\n" + "|-" * 300 + "\n" + "a\n" * 200 + "\n"
    assert blocks_html(table * 100).count("<td") < 70_000


def test_deep_nesting_loses_no_words():
    assert "bottom" in inert(blocks_html("> - " * 500 + "bottom")).text


@pytest.mark.parametrize("size", [1, 3, 17, 1000])
def test_a_stream_adds_up_to_the_whole_reply(size):
    def unwrapped(html):
        return re.sub("</?div[^>]*>", "", html)

    html, _ = streamed(DOCUMENT, size)
    assert unwrapped(html) == unwrapped(blocks_html(DOCUMENT))


@pytest.mark.parametrize(
    ("opening", "unit", "tag"),
    [
        ("```python\n", "w{} = 1  # note\n\n", "pre"),
        ("1. Code:\n   - this\n     ```\n", "     w{}\n", "pre"),
        ("", "Sentence w{} goes on. ", "p"),
        ("", "w{}字", "p"),
        ("", "- item w{}\n  - inner\n", "li"),
        ("| a | b |\n|-|-|\n", "| w{} | b |\n", "td"),
    ],
)
def test_one_huge_block_streams_with_a_bounded_tail(opening, unit, tag):
    html, tails = streamed(opening + "".join(map(unit.format, range(2000))), 211)
    page = inert(html)
    assert re.findall(r"w\d+", page.text) == [f"w{n}" for n in range(2000)]
    assert max(len(Page(tail).text) for tail in tails) < 1600
    assert Page(tails[-2]).all(tag)
    assert "```" not in page.text


def test_a_fence_that_opens_right_after_a_long_block_still_closes():
    html, _ = streamed("word " * 299 + "\n```python\ncode\n```\n\n**after**", 1)
    page = inert(html)
    assert page.code == ["code"]
    assert page.all("strong")


def test_a_stream_too_dense_to_format_keeps_its_text():
    html, tails = streamed("[a] " * 50_000, 1000)
    assert inert(html).text.count("a") == 50_000
    assert max(map(len, tails)) < 2000


def test_any_jumble_is_inert_whole_and_streamed():
    for text in jumbles(600):
        inert(blocks_html(text))
        inert(streamed(text, 9)[0])


@pytest.mark.parametrize("tables", [True, False])
def test_any_jumble_is_inert_in_a_viewer_that_trusts_markdown(tables):
    viewer = MarkdownIt("commonmark").enable(["table"] if tables else [])
    viewer.validateLink = lambda url: True
    for text in jumbles(1500):
        for tag, attributes in Page(viewer.render(inert_markdown(text))).elements:
            assert tag != "img", text
            assert set(attributes) <= {"href", "class", "start", "style"}, text
            assert attributes.get("href", "http").startswith("http"), text


def test_markdown_written_out_again_means_the_same():
    again = inert_markdown(DOCUMENT)
    assert "```python\ndef f():\n\n    return 1\n```" in again
    assert Page(blocks_html(again)).text == Page(blocks_html(DOCUMENT)).text


@pytest.mark.parametrize(
    ("tex", "expected"),
    [
        (r"x_i^2", "<msubsup><mi>x</mi><mi>i</mi><mn>2</mn></msubsup>"),
        (r"\frac\alpha 2", "<mfrac><mi>α</mi><mn>2</mn></mfrac>"),
        (r"\mathbb R", ">ℝ</mi>"),
        (r"\text{<b>}", "<mtext>&lt;b&gt;</mtext>"),
        (r"\begin{matrix}1\\2\end{matrix}", "<mn>1</mn></mtd></mtr><mtr>"),
        (r"\phantom{<}", "<mphantom><mrow><mo>&lt;</mo>"),
        (r"\begin{aligned}a&=b\\c&=d\end{aligned}", '</mtr><mtr><mtd columnalign="right"><mi>c'),
        (r"a\\b", "</mtr><mtr><mtd><mi>b"),
        (r"\arg\sin x\nonumber", ">sin</mo><mi>x</mi></mrow>"),
        (r"\text{5%}", "<mtext>5%</mtext>"),
        (r"\text{\alpha<}", r"<code>\text{\alpha&lt;}</code>"),
        (r"\left(<", r"<code>\left(&lt;</code>"),
        (r"\def\a{\a\a}\a", r"<code>\def"),
        pytest.param("x+" * 3000, "<code>x+x", id="huge"),
        pytest.param(r"\sqrt{" * 40 + "x" + "}" * 40, r"<code>\sqrt", id="nested"),
        (r"\frac{1", r"<code>\frac{1</code>"),
        pytest.param("{" * 2000, "<code>{{", id="deep"),
    ],
)
def test_mathml(tex, expected):
    assert expected in mathml(tex, display=False)


@pytest.mark.parametrize("command", ["text", "mbox", "textbf", "operatorname", "tag"])
def test_html_in_a_formula_stays_text(command):
    page = Page(mathml(rf"\{command}{{</math><img/src=x/onerror=y>}}", display=True))
    assert page.all("math") == [{"display": "block"}]
    assert page.all("img") == []
    assert "<" in page.text


def test_only_mathml_is_kept_of_what_the_converter_gives(monkeypatch):
    tree = ElementTree.fromstring('<math><mi href="a" style="b" onclick="c">x</mi><img/></math>')
    monkeypatch.setattr("latex2mathml.converter.convert_to_element", lambda *_, **__: tree)
    assert mathml("x", display=False) == "<math><mi>x</mi></math>"


def test_the_first_eight_routes_have_colours_of_their_own_that_read_on_both_themes():
    routes = {f"lab/m{n}": n for n in range(8)}
    colours = [bytes.fromhex(author(route, routes).colour[1:]) for route in routes]
    for colour in colours:
        linear = [((part / 255 + 0.055) / 1.055) ** 2.4 for part in colour]
        luminance = 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]
        assert min(1.05 / (luminance + 0.05), (luminance + 0.05) / 0.056) > 4
    for pair in combinations(colours, 2):
        assert sum(abs(a - b) for a, b in zip(*pair, strict=True)) > 60
