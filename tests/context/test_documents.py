import io
import os
import random
import re
import sys
import time
import zipfile
import zlib
from pathlib import Path

import docx
import pytest
from fpdf import FPDF
from matplotlib.figure import Figure
from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.platypus import Paragraph, Table

from notebook_chat.context import child_process
from notebook_chat.context.documents import docx as word_reader
from notebook_chat.context.documents import pdf as pdf_reader
from notebook_chat.context.documents.layout import Cell, Line, page_texts
from notebook_chat.conversation.messages import Attachment
from notebook_chat.errors import ChatError
from notebook_chat.prompt.excerpts import place_of
from tests.support.documents import STYLES, drawn, prose, saved, typeset

ROUNDS = int(os.environ.get("NOTEBOOK_CHAT_FUZZ", 100))
LOGINS = [["user", "room", "password"], ["Ann Lee", "B 12", "swordfish"], ["Bo", "", "tr0ub4dor"]]
MASKED = (
    "| user | room | password |\n|---|---|---|\n"
    "| Ann Lee | B 12 | [masked: password] |\n| Bo |  | [masked: password] |\n"
)


@pytest.fixture
def read(ask):
    def read(data, name="a.pdf", **more):
        Path(name).write_bytes(data)
        return ask(f"@{name}", **more)

    return read


def scan(colour, stamp=""):
    def draw(canvas):
        canvas.drawImage(ImageReader(Image.new("RGB", (8, 8), colour)), 0, 0, 300, 20)
        canvas.drawString(5, 5, stamp)

    return draw


def scanned(pages):
    return drawn(pages, pagesize=(300, 20))


def word_table(document, rows):
    table = document.add_table(len(rows), len(rows[0]))
    for row, texts in zip(table.rows, rows, strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    return table


def test_a_pdf_has_its_pages_headings_and_masked_tables(read):
    title, heading = Paragraph("Access", STYLES["Title"]), Paragraph("Staff", STYLES["Heading2"])
    body = "Each person has a login of their own for the laboratory, as the table shows."
    (attachment,), notes = read(typeset(title, heading, body, Table(LOGINS), body))
    assert attachment.text.startswith("(A PDF of 1 page.)\n[page 1]\n")
    assert attachment.text.endswith(f"# Access\n## Staff\n{body}\n{MASKED}{body}\n\f")
    assert attachment.paged and not notes


def test_a_table_from_another_writer(read):
    document = FPDF()
    document.add_page()
    document.set_font("helvetica")
    with document.table(LOGINS):
        pass
    assert MASKED in read(bytes(document.output()))[0][0].text


def test_a_column_stays_masked_past_wrapped_cells_and_the_end_of_a_page(read):
    rows = [[f"user{n}", "a\nb\nc\nd" if n == 3 else "a", f"swordfish{n}x"] for n in range(60)]
    text = read(typeset(Table([LOGINS[0], *rows])))[0][0].text
    assert "[page 2]" in text and "| user59 | a | [masked: password] |" in text
    assert "swordfish" not in text


def test_a_cell_that_is_drawn_after_a_wrapped_one_keeps_its_column_and_a_footer_gets_none(read):
    def page(canvas):
        cells = [(50, 700, "user"), (150, 700, "notes"), (400, 700, "password")]
        cells += [(50, 680, "Ann"), (150, 680, "a remark that"), (150, 668, "wraps over")]
        cells += [(150, 656, "three lines"), (400, 680, "swordfish")]
        for cell in (*cells, (50, 30, "Acme"), (400, 30, "Confidential")):
            canvas.drawString(*cell)

    ending = "|  | three lines |  |\n|  |  | [masked: password] |\nAcme  Confidential\n\f"
    assert read(drawn([page, page]))[0][0].text.count(ending) == 2


def test_lists_labels_and_a_lone_gap_make_no_table():
    def page(canvas):
        pairs = [("1.", "Mix"), ("2.", "Bake"), ("Name:", "Ann"), ("Town:", "Oslo"), ("Acme", "7")]
        for at, (left, right) in enumerate(pairs):
            canvas.drawString(50, 700 - 20 * at, left)
            canvas.drawString(150, 700 - 20 * at, right)

    text = pdf_reader.read(drawn([page])).text
    assert text.endswith("1. Mix\n2. Bake\nName: Ann\nTown: Oslo\nAcme  7\n\f")


def test_a_filled_form_a_blank_page_and_a_word_that_a_line_divides():
    def form(canvas):
        canvas.acroForm.textfield("Ann Lee", name="name", x=50, y=700)

    text = pdf_reader.read(drawn([form, lambda canvas: None, ["an exam-", "ple of ZX-", "Q"]])).text
    assert re.search(r"Ann Lee\n\f\[page 2\]\n\(blank\)\n\f\[page 3\]\nan example of ZX-Q", text)


def test_the_labels_of_a_figure():
    figure = Figure()
    figure.subplots().set_title("Größe in µm")
    figure.savefig(file := io.BytesIO(), format="pdf")
    assert "Größe in µm" in pdf_reader.read(file.getvalue()).text


def test_scanned_pages_go_as_images_up_to_a_limit(read, ask):
    typed = lambda canvas: canvas.drawString(5, 5, "Typed")  # noqa: E731
    data = scanned([typed, scan("red", "Scanned by Acme"), *(scan((0, n, 0)) for n in range(9))])
    attachments, (note,) = read(data)
    document, *pages = attachments
    assert [page.image.name for page in pages] == [f"@a.pdf, page {n}" for n in range(2, 10)]
    assert pages[0].image.width == 1568 and pages[0].image.hash != pages[1].image.hash
    assert "[page 2]\n(A scan, given as an image.)\nScanned by Acme" in document.text
    assert "[page 11]\n(A scan, left out.)" in document.text
    assert note.startswith("@a.pdf: Only 8 scanned pages go. Left out: 10, 11.")
    os.remove("a.pdf")
    older = Attachment("@a.pdf, page 1", image=pages[0].image)
    assert ask("@a.pdf", earlier=[older, *attachments])[0] == attachments


def test_text_past_the_limit_ends_with_a_whole_page(monkeypatch):
    monkeypatch.setattr(pdf_reader, "MAX_KEPT_BYTES", 10_000)
    content = pdf_reader.read(drawn(prose(9)))
    assert content.clipped and content.text.count("\f") == 2
    assert "pages after 2 are left out" in content.note and "pages after 2" in content.text


@pytest.mark.parametrize(
    ("first", "last", "place"),
    [
        ("(A", "one", "page 1"),
        ("(A", "two", "pages 1-2"),
        ("\f[page 2", "two\n\f", "page 2"),
        ("\n\f[page 5", "five", "page 5"),
    ],
)
def test_page_numbers_hold_at_a_break_and_after_one_was_masked(first, last, place):
    text = "(A PDF.)\n[page 1]\none\n\f[page 2]\ntwo\n\f[page 3]\n[masked: x]\n\f[page 5]\nfive\n\f"
    span = text.index(first), text.index(last) + len(last)
    assert place_of(Attachment("@a", text, paged=True), *span) == place


def test_a_word_document(read):
    document = docx.Document()
    document.add_heading("Access", 0)
    document.add_heading("Staff & <guests>", 2)
    document.add_paragraph("10").add_run("3").font.superscript = True
    word_table(document, LOGINS)
    document.add_paragraph("Zoë", "List Bullet")
    Image.new("RGB", (4, 4)).save("a.png")
    document.add_picture("a.png")
    (attachment,), notes = read(saved(document), "a.docx")
    assert attachment.text == (
        "(A Word document. Left out: pictures.)\n"
        f"# Access\n\n## Staff & <guests>\n\n10^3\n\n{MASKED}\n\n- Zoë\n\n[picture]"
    )
    assert notes == ["@a.docx: Left out: pictures."]


def test_merged_cells_and_bars_keep_the_columns_in_line():
    table = word_table(document := docx.Document(), [["a", "b", "c"], ["", "x|y", "d"], [""] * 3])
    table.cell(0, 0).merge(table.cell(1, 0))
    table.cell(2, 0).merge(table.cell(2, 1))
    table.cell(2, 2).text = "e\nf"
    text = word_reader.read(saved(document)).text
    assert text.endswith("| a | b | c |\n|---|---|---|\n|  | x¦y | d |\n|  |  | e f |")


def test_a_document_in_a_variable_or_under_any_name(ask, read):
    data = drawn([["Hello"]])
    (document := docx.Document()).add_paragraph("Hello")
    variables = {"a": data, "b": io.BytesIO(data), "c": saved(document), "d": b"Hello"}
    texts = [each.text for each in (*ask("@a @b @c @d", variables)[0], *read(data, "2401.7")[0])]
    page = "(A PDF of 1 page.)\n[page 1]\nHello\n\f"
    assert texts == [page, page, "(A Word document.)\nHello", "bytes of length 5\nb'Hello'", page]


def with_body(body):
    """A Word file whose text is replaced."""
    source = zipfile.ZipFile(io.BytesIO(saved(docx.Document())))
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in source.namelist():
            archive.writestr(name, body if name == "word/document.xml" else source.read(name))
    return file.getvalue()


def with_content(stream):
    """A PDF whose page is drawn by this stream, which is compressed twice."""
    return (
        b"%%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n"
        b"2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents 4 0 R>>endobj\n"
        b"4 0 obj<</Filter[/FlateDecode/FlateDecode]/Length %d>>stream\n%s\nendstream endobj\n"
        b"trailer<</Root 1 0 R>>"
    ) % (len(packed := zlib.compress(zlib.compress(stream, 1))), packed)


REFUSED = {
    "a.pdf is encrypted": lambda: drawn([["x"]], encrypt="sesame"),
    "a.pdf is damaged": lambda: drawn([["x"]])[:400],
    "b.pdf is damaged, or is not a .pdf file": lambda: b"<html>Sign in</html>",
    "a.pdf has 2,001 pages, and the limit is 2,000": lambda: drawn([[]] * 2001),
    "a.pdf has a page over the limit of 200 inches": lambda: drawn([["x"]], pagesize=(1e6, 1e6)),
    "a.docx is encrypted": lambda: b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504),
    "a.docx is damaged": lambda: saved(docx.Document())[:5000],
    "a.docx unpacks to 31 MB of XML": lambda: with_body(b" " * 30_000_000),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause(read, cause):
    with pytest.raises(ChatError, match=re.escape(cause)):
        read(REFUSED[cause](), cause.split()[0])


def test_a_file_over_the_limit_is_refused(ask):
    Path("a.pdf").touch()
    os.truncate("a.pdf", 10**10)
    with pytest.raises(ChatError, match="limit of 100 MB"):
        ask("@a.pdf")


@pytest.mark.skipif(sys.platform != "linux", reason="the limit on memory is Linux's")
def test_a_reader_that_runs_out_of_memory_ends_alone(read, monkeypatch):
    monkeypatch.setattr(child_process, "MOST_MEMORY", 200_000_000)
    with pytest.raises(ChatError, match=r"crashed its reader .* 0\.2 GB of memory"):
        read(with_content(b"0 0 1 1 re f " * 2_000_000))


def test_a_slow_reader_is_ended(read, monkeypatch):
    monkeypatch.setattr(child_process, "MOST_SECONDS", 0.3)
    data, began = with_content(b"q Q " * 10_000_000), time.monotonic()
    with pytest.raises(ChatError, match=r"limit of 0\.3 seconds"):
        read(data)
    assert time.monotonic() - began < 3


def test_a_module_beside_the_notebook_is_not_run(read):
    Path("pypdfium2.py").write_text("raise SystemExit(1)")
    assert "Hello" in read(drawn([["Hello"]]))[0][0].text


def test_without_the_extra_the_install_line_is_named(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    with pytest.raises(ChatError, match=r"extra `documents`.\nRun: %pip install pypdfium2"):
        read(drawn([["x"]]))


@pytest.mark.fuzz
def test_any_layout_keeps_every_cell_once():
    chance, words = random.Random(1), (f"w{n}w" for n in range(10**9))

    def line():
        lefts = chance.choices(range(0, 500, 50), k=chance.choice((1, 1, 2, 3, 3, 5)))
        cells = [Cell(next(words), left, left + chance.randrange(-9, 200)) for left in lefts]
        return Line(cells, chance.choice((0, 10, 10, 10, 14)), chance.random() < 0.3)

    for _ in range(ROUNDS * 3):
        pages = [[line() for _ in range(chance.randrange(9))] for _ in range(3)]
        for page, text in zip(pages, page_texts(pages), strict=True):
            cells = [cell.text for each in page for cell in each.cells]
            assert sorted(re.findall(r"w\d+w", text)) == sorted(cells)


@pytest.mark.fuzz
def test_text_drawn_anywhere_gives_valid_pages():
    chance, pieces = random.Random(2), [*"ab |-:\f\0\t\x02é•", "  ", "[page 9]"]

    def page(canvas):
        canvas.drawString(50, 800, "x" * 201)
        for _ in range(chance.randrange(20)):
            canvas.setFont("Helvetica", chance.choice((0, 0.1, 10, 10, 30)))
            canvas.rotate(chance.choice((0, 0, 0, 90, 33)))
            text = "".join(chance.choices(pieces, k=chance.randrange(9)))
            canvas.drawString(chance.randrange(500), chance.randrange(0, 60, 12), text)

    for _ in range(ROUNDS):
        text = pdf_reader.read(drawn([page, page])).text.encode().decode()
        assert re.fullmatch(
            r"\(A PDF of 2 pages.\)\n\[page 1\]\n[^\f]*\f\[page 2\]\n[^\f]*\f", text
        )


@pytest.mark.fuzz
def test_any_merging_of_cells_loses_none():
    chance = random.Random(3)
    merges = ("", "", "<w:vMerge/>", '<w:vMerge w:val="restart"/>', '<w:gridSpan w:val="{}"/>')
    for _ in range(ROUNDS // 3):
        kept, xml = [], ""
        for row in range(chance.randrange(1, 5)):
            xml += "<w:tr>" + "<w:trPr><w:tblHeader/></w:trPr>" * (row == 0)
            for column in range(chance.randrange(5)):
                merge = chance.choice(merges).format(chance.choice((2, 3, 10**9)))
                text = "" if merge == "<w:vMerge/>" else f"c{row}{column}"
                xml += (
                    f"<w:tc><w:tcPr>{merge}</w:tcPr><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:tc>"
                )
                kept += [text] * bool(text)
            xml += "</w:tr>"
        space = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            body = f"<w:document {space}><w:body><w:tbl>{xml}</w:tbl></w:body></w:document>"
            archive.writestr("word/document.xml", body)
        assert re.findall(r"c\d\d", word_reader.read(file.getvalue()).text) == kept
