"""A run's progress, as the line that an observer shows."""

from notebook_chat.agent.observer import LiveTurn
from notebook_chat.agent.rows.asking import Asker


def show_progress(live: LiveTurn, asker: Asker) -> None:
    tally = asker.sheet.tally
    finished, still = tally.answered + tally.failed, asker.left / max(asker.done, 1)
    parts = [f"{finished:,} of {tally.rows:,} rows", f"{tally.failed:,} failed"]
    if tally.cost:
        parts.append(f"${tally.cost:,.2f} of about ${tally.cost * (1 + still):,.2f}")
    if asker.is_held_up:
        parts.append("waiting for the server")
    elif asker.done and still:
        minutes, seconds = divmod(round(tally.seconds * still), 60)
        parts.append(f"{minutes // 60}:{minutes % 60:02}:{seconds:02} left")
    live.status, live.progress = " · ".join(parts), finished / tally.rows
