"""What it costs to attach a document: starting its reader, reading, and masking.

Run as `python -m benchmarks.documents`.
"""

import os
import time
from statistics import median

import docx
from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.platypus import Table

from benchmarks.measuring import print_table
from notebook_chat.context.mentions import Scope, attach
from notebook_chat.conversation.images import prepare_image
from notebook_chat.text.secrets.find import find_in_long_text
from tests.support.documents import drawn, prose, saved, typeset


def word_by_word(lines: list[str]) -> object:
    """As TeX sets a page: with no spaces, and each word moved to its place."""
    rows = ("[(" + ")-300(".join(line.split()) + ")] TJ T*" for line in lines)
    return lambda canvas: canvas.addLiteral(f"BT 50 790 Td {' '.join(rows)} ET")


def documents() -> dict[str, bytes]:
    pages, word = prose(300), docx.Document()
    for page in pages:
        for start in range(0, len(page), 5):
            word.add_paragraph(" ".join(page[start : start + 5]))
    tables = (Table([line.split()[:6] for line in page[:37]]) for page in pages)
    scan = ImageReader(Image.effect_noise((1240, 1754), 20))
    return {
        "PDF, 1 page": drawn(pages[:1]),
        "PDF, 300 pages of prose": drawn(pages),
        "PDF, 300 pages set word by word": drawn(map(word_by_word, pages)),
        "PDF, 300 pages of tables": typeset(*tables),
        "PDF, 300 scanned pages": drawn([lambda c: c.drawImage(scan, 0, 0, 595, 842)] * 300),
        "Word, the same prose": saved(word),
    }


def cost(data: bytes) -> tuple[float, float, float]:
    find_in_long_text.cache_clear()
    scope = Scope({"document": data}, lambda image, name: prepare_image(image, name)[0])
    cpu, began = sum(os.times()[:4]), time.perf_counter()
    text = attach("@document", scope)[0][0].text
    return (
        len(text) / 1000,
        (time.perf_counter() - began) * 1000,
        (sum(os.times()[:4]) - cpu) * 1000,
    )


if __name__ == "__main__":
    rows = [
        (name, *map(median, zip(*(cost(data) for _ in range(3)), strict=True)))
        for name, data in documents().items()
    ]
    print_table(("Document", "Text, kB", "Time, ms", "CPU, ms"), rows)
