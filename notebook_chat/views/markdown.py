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

# Each Markdown sign adds to the cost of parsing. Text past about a second's worth stays plain.
_MOST_COST = 150_000
_COSTS = {**dict.fromkeys("\n*_`~|<>&\\$!:#-+=@%^{}]", 1), "[": 10}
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
    """Parses Markdown, up to a bounded cost. `arriving` means that more text may follow."""
    from markdown_it.token import Token

    from notebook_chat.views.syntax import parse

    text = clean(text)
    cost = end = 0
    while end < len(text) and cost < _MOST_COST:
        cost += _cost(text[end : end + 4000])
        end += 4000
    rest = [Token("code_block", "", 0, content=text[end:])] if end < len(text) else []
    return parse(text[:end], arriving=arriving) + rest


def _cost(text: str) -> int:
    return len(text) // 8 + sum(text.count(sign) * cost for sign, cost in _COSTS.items())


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
            return f"{_link(token.attrs['src'])}{escape(image_label(token))}</a>"
        case "th_open" | "td_open":
            return f'<{token.tag} style="{token.attrs.get("style", "text-align:left")}">'
        case "ordered_list_open":
            return f"<ol start={token.attrs.get('start', 1)}>"
    return _OPENINGS.get(token.tag) or f"<{token.tag}>"


def image_label(image: "Token") -> str:
    """Returns the text of the link that replaces an image, as loading one could leak data."""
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
    """Renders Markdown as it arrives.

    A block is rendered for good once the next has begun, and a long one is finished in pieces, so
    the work for each frame stays small.
    """

    def __init__(self) -> None:
        self._arrived: list[str] = []
        self._tail = self._tail_html = ""
        self._continued = False
        self._cost = 0

    def feed(self, text: str) -> None:
        self._arrived.append(text)

    def take_frame(self) -> tuple[list[str], str]:
        """Returns the blocks finished since the last frame, and the unfinished rest."""
        new, self._arrived = "".join(self._arrived), []
        if not new:
            return [], self._tail_html
        self._cost += _cost(new)
        text = re.sub(r"\r\n|\r(?!\Z)", "\n", self._tail + new)
        if self._cost > _MOST_COST:
            return self._unformatted(text)

        finished = []
        lines, tokens = text.split("\n"), tokens_of(text, arriving=True)
        # A block that starts on the last line finishes none, as it may yet join the one above.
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
        joins = " nbc-continued" * self._continued + " nbc-unfinished" * unfinished
        return f'<div class="nbc{joins}">{body}</div>'


def _last_start(tokens: Sequence["Token"], level: int, before: int) -> tuple[int, int]:
    """The index and line of the last block at this depth that starts before this line."""
    for index in range(len(tokens) - 1, 0, -1):
        token = tokens[index]
        if token.level == level and token.map and token.map[0] < before:
            return index, token.map[0]
    return 0, 0


def _split(text: str) -> tuple[str, str]:
    """Splits a long block into a head, and a short rest that reopens what the head leaves open."""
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
        ends = (text.rfind(sign, earliest) + len(sign) for sign in ("\n", ". ", " "))
        cut = next((end for end in ends if end > earliest), len(text))
    return text[:cut], reopen + text[cut:]


def _is_open(fence: "Token", last_line: int) -> bool:
    """Whether a code fence has not yet been closed by a whole line."""
    first, end = fence.map or (0, 0)
    code_lines = fence.content.count("\n") + (fence.content[-1:] not in "\n")
    return first < last_line and (end > last_line or end - first == code_lines + 1)
