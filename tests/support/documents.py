"""Documents from other programs' writers."""

import io
import random

from reportlab.lib.styles import getSampleStyleSheet
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Paragraph, SimpleDocTemplate

STYLES = getSampleStyleSheet()
_WORDS = (
    "the of and to in revenue quarter region growth customers supply costs margin rose fell "
    "during because forecast board staff market product service demand prices remained stable"
)


def drawn(pages, **options):
    """A PDF of these pages, each a list of lines or a function that draws on the canvas."""
    canvas = Canvas(file := io.BytesIO(), **options)
    for page in pages:
        if callable(page):
            page(canvas)
        else:
            text = canvas.beginText(50, 790)
            text.textLines(page)
            canvas.drawText(text)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def prose(pages, lines=45):
    chance, words = random.Random(0), _WORDS.split()
    return [[" ".join(chance.choices(words, k=12)) for _ in range(lines)] for _ in range(pages)]


def typeset(*parts):
    """A PDF of paragraphs and tables that flow over pages, each with a header and a footer."""

    def margins(canvas, document):
        canvas.drawString(72, 800, "Internal")
        canvas.drawString(72, 45, "Acme Ltd")
        canvas.drawString(72, 30, f"Page {document.page}")

    parts = [Paragraph(part) if isinstance(part, str) else part for part in parts]
    SimpleDocTemplate(file := io.BytesIO()).build(parts, margins, margins)
    return file.getvalue()


def saved(document):
    document.save(file := io.BytesIO())
    return file.getvalue()
