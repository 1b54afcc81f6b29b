"""The progress of many rows, in a real kernel."""

from tests.support.server import Script


def test_map_shows_its_progress_and_stop_binds_nothing(user, server):
    server.script(Script("one"), Script("never", hold_after=0))
    cell = user.start("from notebook_chat import session\nrows = session().map(['a', 'b'])")
    user.sees("1 of 2 rows · 0 failed")
    user.click("Stop")
    assert "Stopped. The rows that were answered are kept" in user.kernel.wait(cell).error
    assert (user.shown(), user.kernel.value("'rows' in dir()")) == ({}, False)
