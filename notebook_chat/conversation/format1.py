"""Reading log format 1, which worked out the conversation from reports about cells."""

from collections.abc import Sequence

from notebook_chat.conversation import events as ev


def upgrade(events: Sequence[ev.Event]) -> ev.SessionUpgrade:
    """The event that carries a format 1 log on into the present format."""
    kernels: dict[ev.EntryId, int] = {}  # in notebook order: the `session/open` it last ran under
    left_out: set[ev.EntryId] = set()
    headless: list[int] = []
    kernel = 0
    for event in events:
        if isinstance(event, ev.SessionOpen):
            kernel = event.seq
            headless += [kernel] * event.headless
        elif isinstance(event, ev.CellRun) and event.kind != ev.LINK:
            if kernel in headless[-1:] and kernels.get(event.entry) != kernel:
                kernels.pop(event.entry, None)  # a headless run's order is the order it runs in
            kernels[event.entry] = kernel
            left_out.discard(event.entry)
        elif isinstance(event, ev.CellOrder):
            kernels = {name: kernels[name] for name in event.entries if name in kernels} | kernels
        elif isinstance(event, ev.CellSaved):
            left_out.difference_update(event.entries)
        elif isinstance(event, ev.CellRemove):
            left_out.add(event.entry)
    outdated = set(headless[:-1])  # each such run is the whole notebook anew
    shown = (name for name, last in kernels.items() if last not in outdated)
    return ev.SessionUpgrade(ev.FORMAT, [name for name in shown if name not in left_out])
