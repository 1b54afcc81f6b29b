"""Markdown written out again, so that no viewer finds HTML, an image or an unsafe link in it.

Viewers disagree about odd Markdown. So nothing is passed through: the parsed text is written
afresh, in the plainest forms, with every sign that is only text escaped.
"""

import re
from collections.abc import Sequence

from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode

from notebook_chat.views.markdown import image_label, language_of, tokens_of
from notebook_chat.views.safe import printable
from notebook_chat.views.tex import safe_tex

_SIGNS = re.compile(r"[`*_~|#$]|!\Z|:(?=//)|(?<=www)\.|^[-+=]", re.IGNORECASE)
# Brackets and backslashes become entities, because some viewers read their escapes as math.
_ENTITIES = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", "[": "&#91;", "]": "&#93;", "\n": " "}
    | {"\\": "<span>&#92;</span>"}
)
_ALIGNMENTS = {"text-align:right": "--:", "text-align:center": ":-:"}


def inert_markdown(text: str) -> str:
    return _blocks(SyntaxTreeNode(tokens_of(text)).children)


def inert_text(text: str) -> str:
    """Escapes text so that Markdown reads it as plain words, on one line."""
    spelled = _SIGNS.sub(lambda sign: "\0" + sign[0], printable(text)).translate(_ENTITIES)
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", spelled.replace("\0", "\\"))


def fenced(code: str, language: str = "") -> str:
    fence = _backticks(code, 3)
    return f"{fence}{language}\n{printable(code).removesuffix(chr(10))}\n{fence}"


def _backticks(code: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", code))])


def _blocks(nodes: Sequence[SyntaxTreeNode], gap: str = "\n\n") -> str:
    return gap.join(map(_block, nodes))


def _block(node: SyntaxTreeNode) -> str:
    match node.type:
        case "paragraph":
            return _words(node)
        case "heading":
            return f"{'#' * int(node.tag[1])} {_words(node)}".replace("  \n", " ")
        case "blockquote":
            return "> " + _blocks(node.children).replace("\n", "\n> ")
        case "bullet_list" | "ordered_list":
            return _list(node)
        case "table":
            return _table(node)
        case "hr":
            return "***"
        case "math_block":
            tex = _tex(node.content)
            return f"$$ {tex} $$" if tex else fenced(node.content.strip(), "tex")
    return fenced(node.content, language_of(node.token) if node.token else "")


def _list(node: SyntaxTreeNode) -> str:
    items = []
    for item in node.children:
        marker = f"{item.info}{item.markup} "
        body = re.sub(r"\n(?=.)", "\n" + " " * len(marker), _blocks(item.children))
        items.append(marker + body)
    return ("\n\n" if any("\n\n" in item for item in items) else "\n").join(items)


def _table(node: SyntaxTreeNode) -> str:
    rows = [row.children for section in node.children for row in section.children]
    cells = [[_words(cell, in_table=True) for cell in row] for row in rows]
    cells.insert(1, [_ALIGNMENTS.get(str(cell.attrs.get("style")), "---") for cell in rows[0]])
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def _words(node: SyntaxTreeNode, in_table: bool = False) -> str:
    inline = node.children[0].token
    pieces, urls = [], []
    for token in (inline.children if inline else None) or ():
        if token.type == "link_open":
            urls.append(_url(token.attrs["href"]))
            pieces.append("[")
        elif token.type == "link_close":
            pieces.append(f"]({urls.pop()})")
        else:
            pieces.append(_span(token, in_table))
    return "".join(pieces).strip()


def _span(token: Token, in_table: bool) -> str:
    match token.type:
        case "text":
            return inert_text(token.content)
        case "softbreak" | "hardbreak":
            return "  \n"
        case "image":
            return f"[{inert_text(image_label(token))}]({_url(token.attrs['src'])})"
        case "math" if tex := _tex(token.content):
            return f"{token.markup}{tex}{token.markup}"
        case "math":
            return inert_text(token.content)
        case "code_inline":
            return _code(token.content, in_table)
    return token.markup


def _code(code: str, in_table: bool) -> str:
    # An odd span is written as HTML, because viewers differ on where its backticks end.
    if "`" in code or (in_table and "|" in code) or not code.strip():
        return f"<code>{inert_text(code)}</code>"
    return f"`{printable(code)}`".replace("\n", " ")


def _url(url: object) -> str:
    return re.sub(r"[()$]", lambda sign: f"%{ord(sign[0]):X}", str(url))


def _tex(source: str) -> str | None:
    """Returns safe TeX that is also harmless where a viewer reads it as Markdown, or None."""
    tex = safe_tex(source)
    if not tex or re.search(r"(?<!\\)\$", tex):
        return None
    tex = re.sub(r"\\\||\\.", lambda sign: r"\Vert " if sign[0] == r"\|" else sign[0], tex)
    for sign, spelling in (("<", r"\lt "), ("|", r"\vert "), ("](", "] ("), ("]:", "] :")):
        tex = tex.replace(sign, spelling)
    return printable(tex).strip()
