"""The tables of `%chat usage`, `%chat models` and `%chat sessions`."""

import time
from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from pathlib import Path

from notebook_chat.conversation import events as ev
from notebook_chat.conversation.contents import LogContents
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.notebook.log_index import Overview
from notebook_chat.views.formatting import UNKNOWN, Spend, number
from notebook_chat.views.safe import escape, excerpt
from notebook_chat.views.style import (
    author,
    bundle,
    notes_html,
    route_html,
)


def _table(
    head: Sequence[str],
    rows: Sequence[Sequence[str]],
    notes: Sequence[str],
    left: Container[int] = (0,),
    routes: Mapping[str, int] = {},
) -> dict[str, str]:
    """Renders a table. `left` are the left-aligned columns; first cells in `routes` get colour."""
    if not rows:
        return bundle(notes_html(notes), *notes)
    table = [head, *([excerpt(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    html, lines = [], []
    for row in table:
        tag = "th" if row is head else "td"
        cells, padded = [], []
        for index, cell in enumerate(row):
            is_route = not index and cell in routes
            shown = route_html(author(cell, routes)) if is_route else escape(cell)
            side = "left" if index in left else "right"
            cells.append(f'<{tag} style="text-align:{side}">{shown}</{tag}>')
            padded.append((cell.ljust if index in left else cell.rjust)(widths[index]))
        html.append(f"<tr>{''.join(cells)}</tr>")
        lines.append("  ".join(padded).rstrip())
    return bundle(
        '<div style="max-height:480px;overflow:auto"><table style="margin:0;table-layout:auto">'
        f"<thead>{html[0]}</thead><tbody>{''.join(html[1:])}</tbody></table></div>"
        + notes_html(notes),
        *lines,
        *notes,
    )


def usage_bundle(contents: LogContents) -> dict[str, str]:
    requests = Counter(header.route for header in contents.headers)
    spends: defaultdict[str, Spend] = defaultdict(Spend, {route: Spend() for route in requests})
    total = Spend()
    for event in contents.events:
        if isinstance(event, ev.AssistantMessage) and event.later:
            continue
        if isinstance(event, ev.AssistantMessage) and contents.versions[event.version].start.copied:
            continue  # not counted: it came with the notebook, and was paid for elsewhere
        if isinstance(event, ev.AssistantMessage | ev.SummaryReply):
            route = event.route if isinstance(event, ev.SummaryReply) else event.message.route
            spends[route].add(event)
            total.add(event)
        for tally in event.tallies if isinstance(event, ev.RowsRun) else ():
            requests[tally.route] += tally.requests
            spends[tally.route].add_rows(tally)
            total.add_rows(tally)
    rows = [_usage_row(route, requests[route], spend) for route, spend in spends.items()]
    if rows[1:]:
        rows.append(_usage_row("Total", requests.total(), total))
    notes = [] if rows else ["No request has been sent yet."]
    if total.counted < total.replies:
        notes.append(f"No token counts came for {_share(total.counted, total)}.")
    if total.priced < total.replies:
        notes.append(f"The cost is unknown for {_share(total.priced, total)}.")
    head = ("Route", "Requests", "Replies", "Input", "Cached", "Cache hits", "Output", "Cost")
    return _table(head, rows, notes, routes=contents.routes)


def _share(known: int, spend: Spend) -> str:
    return f"{spend.replies - known:,} of {spend.replies:,} replies"


def _usage_row(name: str, requests: int, spend: Spend) -> list[str]:
    counts = [name, number(requests), number(spend.replies)]
    if not spend.replies:
        return counts + ["–"] * 5
    is_share = spend.input and 0 <= spend.cache_read <= spend.input
    return [
        *counts,
        spend.tokens(spend.input),
        spend.tokens(spend.cache_read),
        f"{spend.cache_read / spend.input:.0%}" if is_share else UNKNOWN,
        spend.tokens(spend.output),
        spend.price(),
    ]


def models_bundle(listing: Mapping[str, ModelFacts], problems: Sequence[str]) -> dict[str, str]:
    answers = {True: "yes", False: "no", None: UNKNOWN}
    rows = [
        (
            route,
            number(facts.context),
            answers[facts.vision],
            answers[facts.tools],
            *(UNKNOWN if p is None else f"${p:g}" for p in (facts.input_price, facts.output_price)),
        )
        for route, facts in listing.items()
    ]
    key = f"Prices are for a million tokens. {UNKNOWN} is unknown." if rows else "No models found."
    head = ("Route", "Window", "Vision", "Tools", "Input", "Output")
    return _table(head, rows, [key, *problems])


def sessions_bundle(overviews: Sequence[Overview], current: Path) -> dict[str, str]:
    rows = [
        (
            seen.path.stem + " (current)" * (seen.path.resolve() == current.resolve()),
            number(seen.turns),
            time.strftime("%Y-%m-%d %H:%M", time.localtime(seen.modified)),
            seen.notebook,
            excerpt(seen.opening, 60),
        )
        for seen in overviews
    ]
    note = "%chat open NAME goes on with one." if rows else "There are no conversations here yet."
    head = ("Name", "Turns", "Changed", "Notebook", "First prompt")
    return _table(head, rows, [note], left=(0, 2, 3, 4))
