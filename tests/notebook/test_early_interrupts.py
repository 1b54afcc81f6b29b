"""An interrupt that is held back is never lost, and nothing is sent after it."""

import signal
import time

import pytest

from notebook_chat.conversation.interrupts import interrupts_deferred, uninterrupted


def interrupt():
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("during", ["begin", "place", "follow", "sync_history"])
def test_an_interrupt_before_the_request_sends_nothing(notebook, server, sent, during):
    original = getattr(notebook.notebook, during)

    def interrupted(*arguments, **options):
        interrupt()
        return original(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(notebook.notebook, during, interrupted)
        notebook.chat("c1", "one")
    notebook.chat("c2", "two")
    assert (len(server.requests), sent()) == (1, ["two"])


@pytest.mark.parametrize(("block", "steps"), [(interrupts_deferred, 2), (uninterrupted, 3)])
def test_a_second_interrupt_after_a_wait_is_held_only_by_a_write(block, steps, monkeypatch):
    done = []
    with pytest.raises(KeyboardInterrupt), block():
        for wait in (0, 0, 2):
            monkeypatch.setattr(time, "monotonic", lambda wait=wait: 100 + wait)
            interrupt()
            done.append(wait)
    assert len(done) == steps
