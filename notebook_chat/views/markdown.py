"""A reply's Markdown as HTML in which nothing runs or loads, whole or as it streams."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from notebook_chat.text.plain import clean
from notebook_chat.views.highlight import highlighted
from notebook_chat.views.safe import attribute, escape, literal
from notebook_chat.views.style import pre

if TYPE_CHECKING:
    from markdown_it.token import Token

# Parsing is paid for by the mark. Past about a second's worth, the rest is shown as it is.
_MOST_EFFORT = 150_000
_EFFORTS = {**dict.fromkeys("\n*_`~|<>&\\$!:#-+=@%^{}]", 1), "[": 10}
_MOST_HIGHLIGHTED = 100_000
_LONGEST_TAIL = 1500

_HEADING_SIZES = {"h1": 1.4, "h2": 1.25, "h3": 1.1}
_OPENINGS = {
    "table": '<div style="overflow-x:auto"><table style="margin-left:0;table-layout:auto">',
    "blockquote": '<blockquote style="margin:0 0 1em;padding:0 1em;border-left:3px solid #8885">',
    **{
        tag: f'<{tag} style="font-size:{_HEADING_SIZES.get(tag, 1)}em;font-weight:600;'
        'line-height:1.3;margin:.8em 0 .4em">'
        for tag in ("h1", "h2", "h3", "h4", "h5", "h6")
    },
}


def blocks_html(text: str) -> str:
    return _html(tokens_of(text))


def tokens_of(text: str, *, arriving: bool = False) -> list["Token"]:
    from markdown_it.token import Token

    from notebook_chat.views.syntax import parse

    text = clean(text)
    effort = end = 0
    while end < len(text) and effort < _MOST_EFFORT:
        effort += _effort(text[end : end + 4000])
        end += 4000
    rest = [Token("code_block", "", 0, content=text[end:])] if end < len(text) else []
    return parse(text[:end], arriving=arriving) + rest


def _effort(text: str) -> int:
    return len(text) // 8 + sum(text.count(mark) * cost for mark, cost in _EFFORTS.items())


def language_of(fence: "Token") -> str:
    return re.split(r"[^\w+#-]", fence.info.strip(), maxsplit=1)[0]


def _html(tokens: Sequence["Token"]) -> str:
    pieces = []
    colourable = _MOST_HIGHLIGHTED
    for token in tokens:
        if token.hidden:
            continue
        if token.type == "text":
            pieces.append(escape(token.content))
        elif token.type == "inline":
            pieces.append(_html(token.children or ()))
        elif token.type in ("fence", "code_block"):
            colourable -= len(token.content)
            language = language_of(token) if colourable > 0 else ""
            pieces.append(pre(highlighted(token.content.removesuffix("\n"), language)))
        elif token.nesting < 0:
            pieces.append(f"</{token.tag}>" + "</div>" * (token.tag == "table"))
        else:
            pieces.append(_element(token))
    return "".join(pieces)


def _element(token: "Token") -> str:
    match token.type:
        case "code_inline":
            return f"<code>{literal(token.content)}</code>"
        case "math" | "math_block":
            return _math(token)
        case "link_open":
            return _link(token.attrs["href"])
        case "image":
            return f"{_link(token.attrs['src'])}{escape(image_words(token))}</a>"
        case "th_open" | "td_open":
            return f'<{token.tag} style="{token.attrs.get("style", "text-align:left")}">'
        case "ordered_list_open":
            return f"<ol start={token.attrs.get('start', 1)}>"
    return _OPENINGS.get(token.tag) or f"<{token.tag}>"


def image_words(image: "Token") -> str:
    """An image is a link, since loading it would tell its server what its address holds."""
    return f"image: {image.content}" if image.content else "image"


def _link(url: object) -> str:
    return f'<a href="{attribute(str(url))}" target=_blank rel="noopener noreferrer">'


def _math(token: "Token") -> str:
    from notebook_chat.views.tex import safe_tex

    tex, is_block = safe_tex(token.content), token.type == "math_block"
    if tex is None:
        source = literal(token.content.strip())
        return pre(source) if is_block else f"<code>{source}</code>"
    opener, closer = "[]" if token.markup == "$$" else "()"
    math = f"<span class=nbc-math>\\{opener}{literal(tex)}\\{closer}</span>"
    return f'<div style="overflow:auto hidden">{math}</div>' if is_block else math


class StreamingHtml:
    """Each block is rendered for good once the next has begun. A long one goes out in pieces."""

    def __init__(self) -> None:
        self._arrived: list[str] = []
        self._tail = self._tail_html = ""
        self._continued = False
        self._effort = 0

    def feed(self, text: str) -> None:
        self._arrived.append(text)

    def frame(self) -> tuple[list[str], str]:
        """The blocks that have been finished since the last frame, and the unfinished rest."""
        new, self._arrived = "".join(self._arrived), []
        if not new:
            return [], self._tail_html
        self._effort += _effort(new)
        text = re.sub(r"\r\n|\r(?!\Z)", "\n", self._tail + new)
        if self._effort > _MOST_EFFORT:
            return self._unformatted(text)

        finished = []
        lines, tokens = text.split("\n"), tokens_of(text, arriving=True)
        # The last line may yet turn out to belong to the block above it.
        index, line = _last_start(tokens, 0, len(lines) - 1)
        if index:
            finished.append(self._finish(_html(tokens[:index]), unfinished=False))
            text, tokens = "\n".join(lines[line:]), tokens[index:]
        if len(text) > _LONGEST_TAIL:
            head, text = _split(text)
            finished.append(self._finish(blocks_html(head), unfinished=not head.endswith("\n\n")))
            tokens = tokens_of(text, arriving=True)
        self._tail, self._tail_html = text, self._block(_html(tokens)) if tokens else ""
        return finished, self._tail_html

    def _unformatted(self, text: str) -> tuple[list[str], str]:
        if len(text) <= _LONGEST_TAIL:
            self._tail, self._tail_html = text, self._block(pre(literal(text)))
            return [], self._tail_html
        self._tail = self._tail_html = ""
        return [self._finish(pre(literal(text)), unfinished=True)], ""

    def _finish(self, body: str, *, unfinished: bool) -> str:
        block = self._block(body, unfinished)
        self._continued = unfinished
        return block

    def _block(self, body: str, unfinished: bool = False) -> str:
        seams = " nbc-continued" * self._continued + " nbc-unfinished" * unfinished
        return f'<div class="nbc{seams}">{body}</div>'


def _last_start(tokens: Sequence["Token"], level: int, before: int) -> tuple[int, int]:
    """The index and line of the last block at this depth that starts before this line."""
    for index in range(len(tokens) - 1, 0, -1):
        token = tokens[index]
        if token.level == level and token.map and token.map[0] < before:
            return index, token.map[0]
    return 0, 0


def _split(text: str) -> tuple[str, str]:
    """A long block as a head, and a short rest that opens again what the head leaves open."""
    lines, tokens = text.split("\n"), tokens_of(text)
    last = len(lines) - 1
    leaf = next((token for token in reversed(tokens) if token.map), None)
    reopen = ""
    if leaf and leaf.map and leaf.type == "fence" and _is_open(leaf, last):
        opener = lines[leaf.map[0]]
        indent = len(opener) - len(opener.lstrip(" "))
        reopen = ("- " * (indent // 2) + opener.lstrip(" ") if indent > 3 else opener)[:100] + "\n"
    elif tokens and tokens[0].type == "table_open" and (tokens[0].map or [0])[-1] >= last > 2:
        last -= 1  # the repeated head never stands alone
        reopen = "\n".join(text.lstrip("\n").split("\n", 2)[:2]) + "\n"
    elif tokens and tokens[0].type.endswith("list_open"):
        last = _last_start(tokens, 1, len(lines))[1] or last
    if len(reopen) > _LONGEST_TAIL // 2:
        reopen = ""

    cut = sum(map(len, lines[:last])) + last
    earliest = len(text) - _LONGEST_TAIL // 2
    if cut < earliest:
        ends = (text.rfind(mark, earliest) + len(mark) for mark in ("\n", ". ", " "))
        cut = next((end for end in ends if end > earliest), len(text))
    return text[:cut], reopen + text[cut:]


def _is_open(fence: "Token", last_line: int) -> bool:
    """Whether no whole line has closed it."""
    first, end = fence.map or (0, 0)
    code_lines = fence.content.count("\n") + (fence.content[-1:] not in "\n")
    return first < last_line and (end > last_line or end - first == code_lines + 1)
