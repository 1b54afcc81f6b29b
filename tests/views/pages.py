"""Reading rendered HTML the way a browser and MathJax would."""

import re
from html.parser import HTMLParser

HOSTILE = (
    '<script>alert(1)</script><img src=x onerror="alert(1)"> </pre></code><iframe src=x> " \' '
    "![a](http://127.0.0.1:1/a.png) [b](javascript:alert(1)) [c](data:text/html,x) "
    r"$\href{javascript:alert(1)}{x}$ \(\style{color:red}{x}\) $$\require{html}$$ "
    r"\begin{align}\class{a}{b}\end{align} \ref{a} "
    "\x1b]52;c;eA==\x07 \x9b2J \r"
)
TAGS = re.compile(
    "a|b|blockquote|br|code|details|div|em|font|h[1-6]|hr|img|li|ol|p|pre|s|span|strong|summary"
    "|table|tbody|td|th|thead|tr|ul"
)
ATTRIBUTES = {"alt", "class", "color", "href", "rel", "src", "start", "style", "target"}
MATH = re.compile(r"\$.+?\$|\\\(|\\\[|\\begin|\\ref|\\eqref", re.DOTALL)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.open = [], []
        self.text = self.unfolded = ""
        self.formulas, self.stray_math, self.code = [], [], []
        self.feed(html)
        self.close()

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag == "pre":
            self.code.append("")
        if tag not in ("br", "hr", "img", "meta"):
            self.open.append(self.elements[-1])

    def handle_endtag(self, tag):
        if tag not in ("br", "hr", "img"):
            assert self.open.pop()[0] == tag

    def handle_data(self, data):
        tags = [tag for tag, _ in self.open]
        self.text += data
        if "details" not in tags or "summary" in tags:
            self.unfolded += data
        if "pre" in tags:
            self.code[-1] += data
        elif self.open and self.open[-1][1].get("class") == "nbc-math":
            self.formulas.append(data)
        elif "code" not in tags:
            self.stray_math += MATH.findall(data)

    def all(self, name):
        return [attributes for tag, attributes in self.elements if tag == name]


def inert(html):
    """The page, once it is shown to run, load and typeset nothing that it should not."""
    page = Page(html)
    assert not page.open
    assert not page.stray_math
    assert not re.search(r"\\(href|style|class|require)\b", "".join(page.formulas))
    for tag, attributes in page.elements:
        assert TAGS.fullmatch(tag)
        assert set(attributes) <= ATTRIBUTES
        assert re.match("https?://|mailto:", attributes.get("href", "http://"), re.IGNORECASE)
        assert re.match("data:image/(png|jpeg);", attributes.get("src", "data:image/png;"))
        assert "url(" not in attributes.get("style", "")
    return page


def has_control_characters(text):
    return bool(re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", text))
