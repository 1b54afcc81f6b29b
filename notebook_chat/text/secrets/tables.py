"""The values under a secret-named heading or beside such a label, in a table that is only text."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise, takewhile

from notebook_chat.text.secrets.code_lines import line_end
from notebook_chat.text.secrets.escapes import DOUBLE_QUOTES, MARKUP, unescaped
from notebook_chat.text.secrets.names import (
    CERTAIN,
    Finding,
    is_odd,
    is_prose,
    is_readable,
    is_secret,
    name_rank,
    names_secrets,
)

Row = list[tuple[int, int]]  # the start and end of each cell in the whole text
# Given where a line starts: its cells, none if it is no row of the table, and where it ends.
Reader = Callable[[int], tuple[Row, int]]

_SECRET_WORD = re.compile(r"(?:key|token|secret|pass(?:word|wd|phrase)?|pwd?)s?(?![a-z]).*")
# A heading has up to three words, since four, as in "I forgot my password", are a sentence.
_HEADING = re.compile(r"""\s*"?((?:[\w.-]+ ){0,2}[\w.-]*\w)"?""")
# Counts, statistics, and the note of a cut. A longer whole number may be a PIN.
_HARMLESS = re.compile(r".{0,3}|-?\d{1,5}|-?\d+\.\d+(?:e[-+]\d+)?|.* characters left out\]")
_NAME = re.compile(r"[\w.-]+")
_LONGEST = 2000

_PANDAS_SERIES = re.compile(
    r"(?m)^(?:Freq: \w+, )?Name: ([\w .-]{1,80}), (?:Length: \d+, )?dtype: "
)
_POLARS_SERIES = re.compile(r"(?m)^Series: '([\w .-]{1,80})' \[\w+\]\n\[\n((?:\t.*\n)*)")
_LABEL = re.compile(r"([A-Za-z_][\w.-]{1,60})(?: {2,}(?=\S)|[,;\t]| \| )|[|│] (\w{2,60}) +[|┆] ")
_MOST_SKIPPED = 2  # lines in a row, such as a blank, a rule or the mark of rows that were left out
_RULE = re.compile(r"[ |│┆├+:]*(?:--|──)[ |│┆┼┤+:─-]*\r?$", re.MULTILINE)
_BARE_NAMES = re.compile(r"[\w.-]+(?:\|[\w .-]*[\w.-])+|[\w.-]*(?: ?\| [\w.-]+)+(?: \|)?")
_CODE_OR_PROSE = re.compile(
    r"# "  # a comment
    r"|[^,;]*[,;]\s*$"  # one item of a list
    r'|(?![\w.-]+(?:[,;] [\w.-]+)+\s*$)[^\t|│"]*?[,;] '  # spaced commas, but for bare names
    r"|[^,;\t|]*(?:=|\w\([^()]*$)"  # an assignment, or a call that goes on
)


def in_tables(text: str, lowered: str, file: str) -> Iterator[Finding]:
    """The secrets in a text's tables. `lowered` is the text in small letters."""
    position = listed = 0
    while word := _SECRET_WORD.search(lowered, position):
        position = word.end()
        start = text.rfind("\n", 0, word.start()) + 1
        rows = _table_at(text, start)
        headings = next(rows, [])
        secret = _secret_headings(text, headings)
        if 0 in secret and _is_labelled_row(text, start, position, headings):
            secret = {}
        for row in rows if secret else ():
            position = max(position, row[-1][1])
            if len(row) > len(headings):  # a separator in a value that was not quoted
                is_last = len(headings) - 1 in secret and " " not in text[row[0][0] : row[-1][1]]
                last = row[len(headings) - 1][0], row[-1][1]
                row = [*row[: len(headings) - 1], last] if is_last else []
            for index, cell in enumerate(row):
                yield from _cell(text, *cell, secret[index]) if index in secret else ()
        if position == word.end():
            yield from _beside_label(text, start, position)
            name = text[start:position].strip(' \r"')
            if start >= listed and _NAME.fullmatch(name) and name_rank(name) == CERTAIN:
                blank = text.find("\n\n", position)
                listed = len(text) if blank < 0 else blank
                yield from _lone_column(text, position, listed, name, file)
    yield from _series(text)
    yield from _in_html(text)


def _secret_headings(text: str, row: Row) -> dict[int, str]:
    """The secret names by position; none if the row is data, as one with a row number is."""
    found = (_HEADING.fullmatch(text[start:end].rstrip()) for start, end in row)
    names = {at: name[1] for at, name in enumerate(found) if name}
    has_number = any(map(str.isdecimal, names.values()))
    has_phrase = any(" " in name for name in names.values() if name_rank(name))
    if re.fullmatch(r"\d{1,3}", names.get(0, "")) or (has_number and has_phrase):
        return {}
    return {at: name for at, name in names.items() if names_secrets(name)}


def _is_labelled_row(text: str, start: int, end: int, row: Row) -> bool:
    """Whether what looks like the first heading is a row's label."""
    if not (label := _LABEL.match(text, start)):
        return False
    if label[0].endswith("  "):
        in_series = re.match(r"(?:\n.*  .*)*\n(?:Name|dtype): ", text[end : end + 2000])
        if in_series or len(_line_above(text, start)) == end - start:
            return True
    return not is_readable(text[row[0][1] : end])


def _line_above(text: str, start: int) -> str:
    return text[text.rfind("\n", 0, start - 1) + 1 : start - 1] if start else ""


def _cell(text: str, start: int, end: int, name: str) -> Iterator[Finding]:
    """The cell without padding or quotes, if it is a secret under that name."""
    written = text[start:end].strip()
    start = end - len(text[start:end].lstrip())
    if len(written) > 1 and written[0] == written[-1] in '"`':
        start, written = start + 1, written[1:-1]
    if len(written) < _LONGEST and not _HARMLESS.fullmatch(written) and is_secret(name, written):
        values = unescaped(written, DOUBLE_QUOTES), unescaped(written, MARKUP)
        yield Finding(start, start + len(written), name, values)


def _beside_label(text: str, start: int, end: int) -> Iterator[Finding]:
    """The secrets in a row of a transposed table, or of a table of names and values."""
    label = _LABEL.match(text, start, end)
    name = (label[1] or label[2]) if label else ""
    if not label or name_rank(name) != CERTAIN:
        return
    rest = text[label.end() : end].rstrip(" |│\r" if label[2] else " \r")
    if label[0].endswith("  "):
        # A neighbour of the same length shows a table, since pandas pads its lines.
        above = _line_above(text, start)
        below = text[end + 1 : 2 * end - start + 2].partition("\n")[0]
        is_table = end - start in (len(above), len(below)) or re.match("Name: |dtype: ", below)
        cells = re.finditer(r"\S+(?: \S+)*", rest if is_table else "")
        spans = [cell.span() for cell in cells if not is_prose(cell[0])]
    else:
        mark = re.escape(label[0].rstrip()[-1:] if label[0][-1] == " " else label[0][-1])
        cells = re.finditer(rf'"(?:[^"]|"")*"(?={mark}|$)|[^{mark}]+', rest)
        # Only odd cells count, since lists of names, code and descriptions begin so too.
        spans = [cell.span() for cell in cells if is_odd(cell[0])]
    for first, last in spans:
        yield from _cell(text, label.end() + first, label.end() + last, name)


def _lone_column(text: str, start: int, end: int, name: str, file: str) -> Iterator[Finding]:
    """The secrets in a table of one column. Outside a CSV file, a list of words is no table."""
    lines = list(re.compile(".+").finditer(text, start, end))
    if not file.endswith((".csv", ".tsv")):
        lines = list(takewhile(lambda line: line[0][0] != " " and not is_prose(line[0]), lines))
        lines = lines if any(is_odd(line[0]) and " = " not in line[0] for line in lines[:5]) else []
    for line in lines:
        yield from _cell(text, *line.span(), name)


def _series(text: str) -> Iterator[Finding]:
    """The secrets in a printed series. pandas names one below its values, and polars above."""
    done = 0
    for footer in _PANDAS_SERIES.finditer(text) if "dtype: " in text else ():
        lines = text[done : footer.start()].split("\n")[:-1] if names_secrets(footer[1]) else []
        end, done = footer.start() - 1, footer.end()
        for line in reversed(lines):
            if len(line) != len(lines[-1]):
                break
            if gap := re.search(r"\S {3,}(?=\S)", line):
                yield from _cell(text, end - len(line) + gap.end(), end, footer[1])
            end -= len(line) + 1
    for series in _POLARS_SERIES.finditer(text) if "Series: '" in text else ():
        if names_secrets(series[1]):
            for cell in re.compile(r'\t"(.*?)["…]?\n').finditer(text, *series.span(2)):
                yield from _cell(text, *cell.span(1), series[1])


def _in_html(text: str) -> Iterator[Finding]:
    """The cells under a secret heading in the source of an HTML table."""
    secret: dict[int, str] = {}
    column = 0
    for tag in re.finditer(r"<(table|tr|th|td)\b[^<>]*>([^<]*)", text):
        column = 0 if tag[1] == "tr" else column + 1
        if tag[1] == "table":
            secret.clear()
        elif tag[1] == "th" and (name := _HEADING.fullmatch(tag[2].strip())):
            secret |= {column: name[1]} if names_secrets(name[1]) else {}
        elif tag[1] == "td" and column in secret:
            yield from _cell(text, *tag.span(2), secret[column])


def _table_at(text: str, start: int) -> Iterator[Row]:
    """The heading and then the rows, if a table begins with the line at `start`."""
    header = _line(text, start)
    read = _reader(text, start, header)
    if read is None or _follows_a_row(text, start, read):
        return
    skipped = 0
    while skipped <= _MOST_SKIPPED and start < len(text):
        row, end = read(start)
        skipped, start = 0 if row else skipped + 1, end + 1
        if row:
            yield row


def _line(text: str, start: int) -> str:
    return text[start : line_end(text, start)]


def _follows_a_row(text: str, start: int, read: Reader) -> bool:
    """Whether a row stands above the line, which is then no heading. A title is no row."""

    def filled(line_start: int) -> int:
        return sum(bool(text[first:end].strip()) for first, end in read(line_start)[0])

    own = filled(start)
    for _ in range(_MOST_SKIPPED + 1):
        if not start:
            break
        start = text.rfind("\n", 0, start - 1) + 1
        if re.search(r"\w|^\s*$", _line(text, start)):
            return 2 * filled(start) > own
    return False


def _reader(text: str, start: int, header: str) -> Reader | None:
    """The reader for the layout that the header has; None if it heads no table."""
    rule = _RULE.match(text, min(start + len(header) + 1, len(text)))
    if re.search("[│┆]", header):
        return partial(_delimited, text, "│┆", header) if rule else None
    if "|" in header:
        # With no rule below, anything but bare names is a pipeline, a union or a pattern.
        is_table = rule or _BARE_NAMES.fullmatch(header.rstrip())
        return partial(_delimited, text, "|", header) if is_table else None
    if rule and " -" in rule[0].strip():
        starts = [dashes.start() for dashes in re.finditer("-+", rule[0])]
        return partial(_under_a_rule, text, starts)
    if _CODE_OR_PROSE.match(header.lstrip()):
        return None
    if mark := next((mark for mark in "\t;," if mark in header), None):
        return None if header[0] == " " else partial(_delimited, text, mark, header)
    read = partial(_right_aligned, text, header)
    return read if " " in header.rstrip() and read(start + len(header) + 1)[0] else None


def _delimited(text: str, marks: str, header: str, start: int) -> tuple[Row, int]:
    """A row whose cells are divided by one of `marks`. A quoted cell may span lines."""
    fields = re.compile(rf'((?: *"[^"]*(?:""[^"]*)*")?[^{marks}\n]*)([{marks}]?)')
    row = []
    for field in fields.finditer(text, start):
        row.append(field.span(1))
        if not field[2]:
            break
    end = row[-1][1]
    is_indented = header[0] == text[start : start + 1] == "\t" and _line(text, start) != header
    is_spaced = marks in ",;" and all(text[first : first + 1] == " " for first, _ in row[1:])
    is_sentence = is_spaced and (f"{marks} " not in header or text[end - 1] in ".?!:")
    return [] if is_indented or is_sentence or len(row) < 2 else row, end


def _under_a_rule(text: str, starts: list[int], start: int) -> tuple[Row, int]:
    line = _line(text, start)
    edges = [start + min(edge, len(line)) for edge in (*starts, len(line))]
    fits = line.strip() and all(not line[edge - 1 : edge].strip() for edge in starts[1:])
    return list(pairwise(edges)) if fits else [], start + len(line)


def _right_aligned(text: str, header: str, start: int) -> tuple[Row, int]:
    """A row as pandas prints it: as long as the header, each value ending under its name."""
    line = _line(text, start)
    if len(line) != len(header):
        return [], start + len(line)
    ends = [name.end() for name in re.finditer(r"\S+", header)]
    gaps = [not line[end : end + 1].strip() for end in ends]
    # Padding tells a table from lines of code or prose that happen to be as long as each other.
    is_padded = "  " in header.strip() or len(line.lstrip()) != len(header.lstrip())
    if not (line == header or "  " in line.strip() or (is_padded and all(gaps))):
        return [], start + len(line)
    row, left, indent = [], 0, len(line) - len(line.lstrip())
    for end, is_gap in zip(ends, gaps, strict=True):
        filled = is_gap and line[end - 1 : end].strip()
        # What stands further left in the first cell is the row's label.
        label = 0 if left else line.find("  ", indent, end)
        first = max(left, label) if filled else end
        row.append((start + first, start + end))
        left = end if is_gap else left
    return row, start + len(line)
