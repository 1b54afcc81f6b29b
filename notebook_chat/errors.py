"""The errors that users meet."""


class ChatError(Exception):
    """A failure told in a few lines: what happened, then what to do."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows these lines in place of a traceback.
        return f"ChatError: {self}".splitlines()


class Reject(ChatError):
    """Raised by a pre-step hook to refuse a step before anything is sent."""
