"""A purge replaces outputs on the page, whichever kernel wrote them."""

from playwright.sync_api import expect

from tests.support.server import Script


def test_a_purge_clears_the_outputs_of_an_earlier_kernel(window, notebook, server):
    cells = "%%chat\nfirst", "%%chat\ntwo", "%chat compact", "%chat", "%chat forget 1 --purge"
    path = window.lab.root / notebook(*cells)
    server.script(Script("private reply"), Script("second"), Script("private summary"))
    window.run(1, 2, 3, 4)
    window.save()
    assert "private reply" in path.read_text() and "private summary" in path.read_text()
    window.restart()
    window.run(0, 5)
    expect(window.output(1)).to_contain_text("This turn was erased")
    for index in (3, 4):
        expect(window.output(index)).to_contain_text("as a turn was erased")
    window.save()
    assert "private" not in path.read_text()

    window.run_all()
    expect(window.output(1)).to_contain_text("This turn was erased")
    (summary,) = server.requests[3:]
    assert b"second" in summary.raw and b"private" not in summary.raw
