"""The look of the views.

An untrusted notebook loses <style>, `var()` and `currentColor`. So what a cell needs is inline,
in translucent greys and middle tones that suit a light page and a dark one alike.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from notebook_chat.text.plain import shortened
from notebook_chat.views.safe import escape, label, literal, printable

SMALL = "font-size:12px"
_MUTED = f"{SMALL};opacity:.7"
RULE = "1px solid #8884"
# The box names its font, because nbconvert's page gives it none.
_BOX = (
    "background:#8881;padding:8px 12px;border-radius:4px;margin:0 0 8px;"
    "font-family:var(--jp-code-font-family,monospace)"
)
RED, AMBER, GREY = "#dc4b47", "#b26f00", "#808080"
# Each colour has the same contrast with white as with JupyterLab's dark page.
_ROUTE_COLOURS = "#3d7acf #238a56 #ba47d1 #b4652d #24858e #d0458a #638421 #7e68d9".split()  # noqa: SIM905

# Colab's colours come first: its widgets define JupyterLab's too, but for a light page only.
STYLESHEET = """<style>
.nbc{color:var(--colab-primary-text-color,var(--jp-content-font-color1,inherit));
font-size:var(--jp-content-font-size1,14px);
font-family:var(--jp-content-font-family,system-ui,sans-serif);
line-height:var(--jp-content-line-height,1.6);min-width:0;overflow-wrap:break-word}
.nbc .nbc{font-size:inherit}
:is(.widget-html,.widget-htmlmath)>div:has(>.nbc){min-width:0;flex-grow:1}
:where(.nbc) :is(p,ul,ol,table,blockquote){margin:0 0 1em}
:where(.nbc) li>:is(ul,ol){margin:0}
:where(.nbc) :is(ul,ol){padding-left:2em}
:where(.nbc) :is(pre,code){font-family:var(--jp-code-font-family,ui-monospace,monospace)}
:where(.nbc) pre{white-space:pre-wrap;font-size:var(--jp-code-font-size,13px);
line-height:var(--jp-code-line-height,1.35)}
:where(.nbc) code{padding:1px 5px;
background:var(--colab-secondary-surface-color,var(--jp-layout-color2,#8882))}
.nbc a:any-link{color:var(--colab-anchor-color,var(--jp-content-link-color,#2f7fe0))}
:where(.nbc) hr{border:0;border-top:1px solid #8884}
:where(.nbc) table{border-collapse:collapse;font-size:var(--jp-ui-font-size1,13px)}
:where(.nbc) :is(th,td){padding:.5em;line-height:normal}
:where(.nbc) thead{border-bottom:1px solid #8886}
:where(.nbc) tbody tr:nth-child(even){background:#8881}
.nbc summary{cursor:pointer}
.nbc pre.highlight{word-break:normal;overflow-wrap:anywhere}
.nbc .k{color:var(--jp-mirror-editor-keyword-color,#2a2);font-weight:bold}
.nbc .s{color:var(--jp-mirror-editor-string-color,#d54)}
.nbc .m{color:var(--jp-mirror-editor-number-color,#298)}
.nbc .c{color:var(--jp-mirror-editor-comment-color,#788);font-style:italic}
.nbc-unfinished>:last-child{margin-bottom:0!important;padding-bottom:0!important}
.nbc-continued>:first-child{padding-top:0!important}
.nbc-unfinished>pre:last-child,.nbc-continued>pre:first-child{border-radius:0!important}
.nbc-event:hover{background:#8881}
</style>"""


class Author(NamedTuple):
    """A route, and the colour that stands for it."""

    route: str
    colour: str


def author(route: str, routes: Mapping[str, int]) -> Author:
    """Gives a route its colour, by order of first use, so that the routes of a log differ."""
    return Author(route, _ROUTE_COLOURS[routes.get(route, len(routes)) % len(_ROUTE_COLOURS)])


def view(body: str) -> str:
    return f"<div class=nbc>{body}</div>"


def bundle(html: str, *lines: str) -> dict[str, str]:
    """Makes a cell's output from a view's HTML and the lines of its plain text."""
    return {"text/html": view(html), "text/plain": printable("\n".join(lines))}


def snapshot_bundle(html: str, text: str, omitted: int, noun: str) -> dict[str, str]:
    """Makes the static copy of a tab, which stands in wherever its widget is not alive."""
    notes = [f"Run this cell to see the earlier {noun} too."] if omitted else []
    return {
        "text/html": f"<div class=nbc-still>{notes_html(notes)}{html}</div>",
        "text/plain": "\n".join([*notes, text]),
    }


def route_html(by: Author) -> str:
    return f'<b style="color:{by.colour}">{label(by.route)}</b>'


def byline(by: Author, stats: str) -> str:
    return f'{route_html(by)} <span style="opacity:.7">· {escape(stats)}</span>'


def muted(body: str) -> str:
    return f'<div style="{_MUTED}">{body}</div>' if body else ""


def notes_html(notes: Iterable[str], colour: str = "") -> str:
    style = f"{SMALL};color:{colour}" if colour else _MUTED
    lines = "<br>".join(escape(shortened(note, 2000)).replace("\n", "<br>") for note in notes)
    return f'<div style="{style};line-height:1.6;margin:2px 0">{lines}</div>' if lines else ""


def chip(text: str) -> str:
    style = f"{SMALL};background:#8882;border-radius:9px;padding:1px 8px;display:inline-block"
    return f'<span style="{style}">{label(text, 300)}</span>'


def pre(body: str, *, wrap: bool = True) -> str:
    # A leading newline is doubled, as browsers drop one. The class is JupyterLab's own for code.
    lead = "\n" * body.startswith("\n")
    lines = "word-break:normal" if wrap else "white-space:pre;overflow-x:auto"
    return f'<pre class=highlight style="{_BOX};{lines}">{lead}{body}</pre>'


def verbatim(text: str, most: int) -> str:
    return pre(literal(shortened(text, most)))


def fold(summary: str, body: str) -> str:
    return (
        f'<details style="padding:0 0 4px"><summary style="{_MUTED};cursor:pointer">{summary}'
        f'</summary><div style="margin:4px 0 0 14px">{body}</div></details>'
    )
