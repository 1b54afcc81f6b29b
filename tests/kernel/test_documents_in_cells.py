"""Documents, from a cell of a real kernel to the request."""

import re
from pathlib import Path

from PIL import Image

from tests.support.documents import drawn, prose
from tests.support.server import Model

FACT = "The warehouse in Tromso holds 4,817 pallets."


def test_a_fact_on_page_90_of_120_reaches_a_4k_window_and_replays(chat, server, tmp_path):
    server.models["a"] = Model(context=4096)
    pages = [[f"p{n}p {line}" for line in page] for n, page in enumerate(prose(120, 30), 1)]
    pages[89][0] = f"p90p {FACT}"
    Path(tmp_path, "report.pdf").write_bytes(drawn(pages))
    cell = "%%chat\nHow many pallets are in Tromso, says @report.pdf?"
    chat.run(cell, "c1")
    sent = server.requests[-1].turns[0][1]
    assert f"[page 90]\np90p {FACT}" in sent and "(A PDF of 120 pages.)\n[page 1]\np1p" in sent
    passages = re.findall(r"(?s)\[\.\.\. pages? (\d+)-?(\d*):\](.*?)(?=\[\.\.\.|\[clipped)", sent)
    assert passages
    for first, last, text in passages:
        numbers = re.findall(r"(?:\bp|page )(\d+)[p\]]", text)
        assert (numbers[0], numbers[-1]) == (first, last or first)

    asked = len(server.requests)
    chat.restart()
    chat.run(chat.setup, "setup")
    assert chat.run(cell, "c1").status == "ok" and len(server.requests) == asked


def test_scans_are_placeholders_and_then_images_and_replay(chat, server, tmp_path):
    server.models["a"] = Model(vision=False, listed=False)
    first, second = (Image.new("RGB", (60, 80), colour) for colour in ("red", "blue"))
    first.save(tmp_path / "scan.pdf", save_all=True, append_images=[second])
    chat.run("%%chat\nRead @scan.pdf", "c1")
    sent = server.requests[-1].turns[0][1]
    assert "[image @scan.pdf, page 2 is left out: a cannot read images]" in sent
    chat.run("%%chat -m lab/b\nAnd now?", "c2")
    assert server.requests[-1].images == 2
    asked = len(server.requests)
    assert chat.run("%%chat\nRead @scan.pdf", "c1").status == "ok"
    assert len(server.requests) == asked


def test_scans_that_overfill_the_window_are_named_as_the_cause(chat, server, tmp_path):
    server.models["a"] = Model(context=4096)
    page = Image.new("RGB", (60, 80))
    page.save(tmp_path / "scan.pdf", save_all=True, append_images=[page])
    assert "fewer images or scanned pages" in chat.run("%%chat\nRead @scan.pdf", "c1").error
