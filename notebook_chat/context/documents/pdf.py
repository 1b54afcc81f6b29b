"""A PDF's text page by page, with its scanned pages as images."""

import io
import math
import re
from typing import Any

import pypdfium2
from pypdfium2 import raw

from notebook_chat.context.documents.layout import Cell, Line, page_texts
from notebook_chat.conversation.images import MAX_SIDE
from notebook_chat.conversation.messages import MAX_KEPT_BYTES
from notebook_chat.errors import ChatError
from notebook_chat.text.plain import clean
from notebook_chat.text.wording import some
from notebook_chat.values.content import Content

_MOST_PAGES = 2000
_MOST_SCANS = 8
_LONGEST_SIDE = 14_400  # points, which is 200 inches
_MOST_ON_A_SCAN = 200  # characters, as of a stamp or a scanner's name
_MARGIN = 72  # points
_COLUMN_GAP = 0.9  # of the size of the type
_MARK_OR_LABEL = re.compile(r"[^\w\s]|\(?\w{1,2}[.)]|.*[:=]")  # a gap after it starts no column
_PART = "Save the pages that matter as a file of their own, and mention that."


def read(data: bytes) -> Content:
    document = _open(data)
    pages: list[list[Line]] = []
    scanned: dict[int, bytes] = {}
    size = 0
    while len(pages) < len(document) and size < MAX_KEPT_BYTES:
        page = _page(document, len(pages))
        pages.append(_lines(page.get_textpage(), page.get_height()))
        length = sum(len(cell.text) for line in pages[-1] for cell in line.cells)
        size += length
        if length <= _MOST_ON_A_SCAN and _is_scan(page, length):
            scanned[len(pages)] = _draw(page) if len(scanned) < _MOST_SCANS else b""
        page.close()
    texts = [f"(A PDF of {len(document):,} page{'s' * (len(document) > 1)}.)\n"]
    size, last = 0, 0
    for number, text in enumerate(page_texts(pages), 1):
        if number in scanned:
            text = f"(A scan, {'given as an image' if scanned[number] else 'left out'}.)\n{text}"
        text = f"[page {number}]\n{clean(text).strip() or '(blank)'}\n\f"
        if (size := size + len(text.encode())) > MAX_KEPT_BYTES - 1000 and last:
            break
        texts.append(text)
        last = number
    notes = []
    if last < len(document):
        notes.append(f"The pages after {last:,} are left out, as the limit is 4 MB of text.")
    if left_out := [str(number) for number, image in scanned.items() if not image]:
        notes.append(f"Only {_MOST_SCANS} scanned pages go. Left out: {some(left_out)}.")
    texts[1:1] = (f"({note})\n" for note in notes)
    return Content(
        "".join(texts),
        clipped=bool(notes),
        scans=tuple((number, image) for number, image in scanned.items() if image),
        paged=True,
        note=" ".join([*notes, _PART]) if notes else "",
    )


def _open(data: bytes) -> Any:
    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise ChatError("is encrypted.\nSave a copy with no password.") from None
        raise
    if len(document) > _MOST_PAGES:
        raise ChatError(f"has {len(document):,} pages, and the limit is 2,000.\n{_PART}")
    document.init_forms()
    return document


def _page(document: Any, index: int) -> Any:
    page = document[index]
    if max(page.get_size()) > _LONGEST_SIDE:
        raise ChatError(
            f"has a page over the limit of 200 inches a side: page {index + 1}.\n"
            "Print it to a PDF of an ordinary size."
        )
    if document.formenv:  # what was filled in becomes text of the page, once that is loaded again
        page.flatten()
        page.close()
        return document[index]
    return page


def _lines(textpage: Any, height: float) -> list[Line]:
    handle, count, text = textpage.raw, textpage.count_chars(), textpage.get_text_range()
    if len(text) != count:  # positions in the text must be PDFium's
        text = "".join(chr(raw.FPDFText_GetUnicode(handle, at)) for at in range(count))
    matrix, before, after = raw.FS_MATRIX(), raw.FS_RECTF(), raw.FS_RECTF()
    box = raw.FPDFText_GetLooseCharBox
    lines: list[Line] = []
    for line in re.finditer(r"\S(?:[^\r\n]*\S)?", text):
        start, end = line.span()
        raw.FPDFText_GetMatrix(handle, end - 1, matrix)
        size = abs(raw.FPDFText_GetFontSize(handle, end - 1)) * math.hypot(matrix.c, matrix.d)
        box(handle, start, after)
        # PDFium may end a line between two narrow cells.
        is_beside = abs(after.bottom - before.bottom) < size / 4 < after.left - before.right
        cells, left = lines.pop().cells if lines and is_beside else [], after.left
        # Measuring is slow, and a line that was drawn in one piece with its spaces has no gaps.
        if " " in line[0] and (
            raw.FPDFText_CountRects(handle, start, end - start) > 1
            or raw.FPDFText_IsGenerated(handle, text.find(" ", start))
        ):
            for space in re.compile(" +").finditer(text, start, end):
                first, following = space.span()
                box(handle, first - 1, before)
                box(handle, following, after)
                gap = max(after.left - before.right, after.bottom - before.top)
                if gap > _COLUMN_GAP * size and (
                    cells or not _MARK_OR_LABEL.fullmatch(text, start, first)
                ):
                    cells.append(Cell(_readable(text[start:first]), left, before.right))
                    start, left = following, after.left
        box(handle, end - 1, before)
        cells.append(Cell(_readable(text[start:end]), left, before.right))
        lines.append(Line(cells, round(size, 1), not _MARGIN < before.bottom < height - _MARGIN))
    return lines


def _readable(text: str) -> str:
    """The text without control characters. Two of them stand for a hyphen at a line's end."""
    if text.isprintable():
        return text
    text = re.sub(r"[\x02\ufffe]", "-", re.sub(r"(?<=[a-z])[\x02\ufffe](?=[a-z])", "", text))
    return re.sub(r"[\0-\x1f]", " ", text).replace("\uf0b7", "•")  # the bullet of the font Symbol


def _is_scan(page: Any, characters: int) -> bool:
    """Whether a page of little text is mostly a picture, or one of none shows anything."""
    if not characters:
        return bool(raw.FPDFPage_CountObjects(page))
    images = (each.get_bounds() for each in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in images)
    return bool(area > math.prod(page.get_size()) / 2)


def _draw(page: Any) -> bytes:
    picture = page.render(scale=(MAX_SIDE - 0.5) / max(page.get_size())).to_pil()
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=95)
    return jpeg.getvalue()
