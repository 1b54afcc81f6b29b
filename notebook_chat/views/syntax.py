"""The Markdown that replies are read as: CommonMark with tables and math, and without HTML."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

_MOST_TOKENS = 200_000
_MOST_MATH_LINES = 100
_MOST_BRACKETS = 1000

_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_URL_REST = re.compile(r"://(?:[\w/#%&+=@~.,:;!?-]|\([\w%.,-]*\)){1,2000}(?<![.,:;!?_~])", re.ASCII)
_MATH_OPENER = re.compile(r"\$\$|\\\[|\\begin(\{[A-Za-z*]+\})")
_MATH = re.compile(
    r"\$\$(?P<display>(?:[^$\\`]|\\.){1,2000})\$\$"
    r"|\\\[(?P<bracketed>(?:[^\\`]|\\[^][]){1,2000})\\\]"
    r"|\\\((?P<parenthesised>(?:[^\\`]|\\[^()]){1,2000})\\\)"
    # Prices and shell variables are told from math by what stands next to the signs.
    r"|\$(?P<tight>(?!\s)(?:[^$\\`\n]|\\.){1,500})(?<![\s/:(])\$(?!\d)"
    r"|\$ (?P<spaced>[A-Za-z]|(?=[^$]{0,500}[\\^_=])[^$`\n]{1,500}) \$(?! ?\d)"
)


def _math(state: StateInline, silent: bool) -> bool:
    found = state.src[state.pos] in "$\\" and _MATH.match(state.src, state.pos, state.posMax)
    if not found:
        return False
    if not silent:
        token = state.push("math", "", 0)
        token.content = found[found.lastgroup or 0]
        token.markup = "$$" if found.lastgroup in ("display", "bracketed") else "$"
    state.pos = found.end()
    return True


def _math_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parses display math, whose lines are no lists or headings. Unfinished, it stays source."""
    begin = state.bMarks[start] + state.tShift[start]
    opener = _MATH_OPENER.match(state.src, begin, state.eMarks[start])
    if not opener or state.is_code_block(start):
        return False
    closer = f"\\end{opener[1]}" if opener[1] else {"$$": "$$", "\\[": "\\]"}[opener[0]]
    lines: list[str] = []
    for number in range(start, min(end, start + _MOST_MATH_LINES)):
        first = state.bMarks[number] + state.tShift[number] if lines else opener.end()
        line = state.src[first : state.eMarks[number]].rstrip()
        if lines and (not line or state.sCount[number] < state.blkIndent or line[:3] == "```"):
            return False
        before, closed, after = line.partition(closer)
        if after:
            return False
        lines.append(before)
        if closed or (number == state.lineMax - 1 and state.env.get("arriving")):
            break
    else:
        return False
    if not silent:
        token = state.push("math_block" if closed else "code_block", "", 0)
        body = "\n".join(lines)
        token.content = f"{opener[0]}{body}{closed}" if opener[1] or not closed else body
        token.markup, token.map = "$$", [start, number + 1]
        state.line = number + 1
    return True


def _bare_url(state: StateInline, silent: bool) -> bool:
    if silent or state.src[state.pos] != ":" or state.linkLevel:
        return False
    scheme = next((each for each in ("https", "http") if state.pending.endswith(each)), "")
    rest = scheme and _URL_REST.match(state.src, state.pos, state.posMax)
    if not rest:
        return False
    state.pending = state.pending.removesuffix(scheme)
    state.push("link_open", "a", 1).attrs["href"] = state.md.normalizeLink(scheme + rest[0])
    state.push("text", "", 0).content = scheme + rest[0]
    state.push("link_close", "a", -1)
    state.pos = rest.end()
    return True


def _overflow(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Keeps text that is too deep or too much as code: a short table can make a million cells."""
    if len(state.tokens) < _MOST_TOKENS and state.level < state.md.options["maxNesting"] - 3:
        return False
    if not silent:
        last = start + 1
        while last < end and (state.isEmpty(last) or state.sCount[last] >= state.blkIndent):
            last += 1
        token = state.push("code_block", "", 0)
        token.content = state.getLines(start, last, state.blkIndent, False)
        token.map, state.line = [start, last], last
    return True


def _too_many_brackets(state: StateInline, silent: bool) -> bool:
    """Keeps a paragraph full of brackets as text, as each starts a search for a link's end."""
    if state.pos or state.src.count("[") < _MOST_BRACKETS:
        return False
    state.pending, state.pos = state.src, state.posMax
    return True


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(_LINK.match(url))


def _parser() -> MarkdownIt:
    # Reference definitions stay text, as they would hide words, and act on blocks already shown.
    parser = _Parser("zero").enable(
        [
            *("table", "code", "fence", "blockquote", "hr", "list", "heading", "lheading"),
            *("newline", "escape", "backticks", "strikethrough", "emphasis", "link", "image"),
            *("autolink", "entity"),
        ]
    )
    blocks, inlines = parser.block.ruler, parser.inline.ruler
    blocks.before("table", "overflow", _overflow, {"alt": ["blockquote"]})
    blocks.before("table", "math", _math_block, {"alt": ["paragraph"]})
    inlines.before("text", "brackets", _too_many_brackets)
    inlines.before("escape", "math", _math)
    inlines.before("escape", "bare_url", _bare_url)
    return parser


_PARSER = _parser()


def parse(text: str, *, arriving: bool = False) -> list[Token]:
    return _PARSER.parse(text, {"arriving": arriving})
