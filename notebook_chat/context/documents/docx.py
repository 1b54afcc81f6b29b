"""A Word document as Markdown. It has no pages until a word processor lays it out."""

import io
from collections.abc import Iterator
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

import mammoth

from notebook_chat.context.documents.layout import table_row
from notebook_chat.conversation.messages import MAX_KEPT_BYTES
from notebook_chat.errors import ChatError
from notebook_chat.values.content import Content

_MOST_XML = 20_000_000
_MOST_COLUMNS = 63  # Word's own limit
_STYLES = "p[style-name='Title'] => h1:fresh\nstrike => del"


def read(data: bytes) -> Content:
    if data.startswith(b"\xd0\xcf\x11\xe0"):  # the container of both
        raise ChatError(
            "is encrypted, or is an old .doc file.\nSave it as .docx, with no password."
        )
    parts = ZipFile(file := io.BytesIO(data)).infolist()
    size = sum(part.file_size for part in parts if part.filename.endswith((".xml", ".rels")))
    if size > _MOST_XML:
        raise ChatError(
            f"unpacks to {size / 1e6:,.0f} MB of XML, and the limit is 20 MB.\n"
            "Save it as a PDF, and mention that."
        )
    result = mammoth.convert_to_html(
        file,
        style_map=_STYLES,
        include_embedded_style_map=False,
        convert_image=mammoth.images.img_element(lambda image: {}),
    )
    body = fromstring(f"<body>{result.value}</body>")
    text = _text(body).strip() or "(It has no text.)"
    found = {
        "pictures": body.find(".//img") is not None,
        "equations": any("oMath" in each.message for each in result.messages),
        "text past 4 MB": len(text.encode()) > MAX_KEPT_BYTES,
    }
    left_out = ", ".join(name for name in found if found[name])
    note = f"Left out: {left_out}." if left_out else ""
    return Content(f"(A Word document.{f' {note}' * bool(note)})\n{text}", heading=1, note=note)


def _text(element: Element) -> str:
    tag = element.tag
    if tag == "table":
        return (
            "".join(f"{table_row(row, not at)}\n" for at, row in enumerate(_rows(element))) + "\n"
        )
    if tag in ("ul", "ol"):
        items = (_text(item).strip().replace("\n", "\n   ") for item in element)
        lines = (f"{'-' if tag == 'ul' else f'{n}.'} {item}\n" for n, item in enumerate(items, 1))
        return f"\n{''.join(lines)}\n"
    text = (element.text or "") + "".join(_text(each) + (each.tail or "") for each in element)
    match tag:
        case "h1" | "h2" | "h3" | "h4" | "h5" | "h6":
            return f"{'#' * int(tag[1])} {text}\n\n"
        case "p":
            return f"{text}\n\n"
        case "br":
            return "\n"
        case "del":
            return f"~~{text}~~"
        case "sup":
            return f"^{text}"
        case "img":
            return f"[{' '.join(['picture', *element.get('alt', '').split()])}]"
        case "a" if (address := element.get("href", "#"))[:1] != "#" and address != text:
            return f"{text} ({address})"
    return text


def _rows(table: Element) -> Iterator[list[str]]:
    """Each row, with empty cells where a merged one reaches, so that columns stay in line."""
    covered: set[tuple[int, int]] = set()
    for at, row in enumerate([*table.findall("*/tr"), *table.findall("tr")]):
        texts: list[str] = []
        for cell in [*row, None]:
            while (at, len(texts)) in covered:
                texts.append("")
            if cell is not None:
                down, across = (int(cell.get(span, 1)) for span in ("rowspan", "colspan"))
                columns = range(len(texts), len(texts) + min(across, _MOST_COLUMNS))
                covered.update((at + below, column) for below in range(down) for column in columns)
                texts.append(_text(cell))
        yield texts
