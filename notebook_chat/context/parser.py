"""Where the mentions of a prompt are, and the ways to read each."""

import re
import unicodedata
from collections.abc import Iterator

# Chinese has no spaces, so a run may hold more than the mention; `readings` divides it.
RUN = r"[\w~./\\][\w~./\\:+\u0300-\u036f\u0900-\u0dff\u0e00-\u0eff-]{0,255}"
_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’"}
_QUOTED = "|".join(rf"{start}[^{end}\n]{{1,1000}}{end}" for start, end in _QUOTES.items())
_MENTION = rf"@(?<![A-Za-z0-9]@)(?:{_QUOTED}|{RUN})"
_MOST_FILE_NAMES = 4
_FENCE = r"(?m)^[ \t>]*(?:(?:[-*+]|\d{1,9}[.)]) +)?(`{3,}(?=[^`\n]*$)|~{3,})(.*)$"
_DECORATORS = (
    r"(?m)^(?:[ \t]*@[\w.]+(?:\([^@]{0,500}?\))?[ \t\r]*(?:#[^)\n]*)?\n){1,12}"
    r"[ \t]*(?:(?:async )?def \w+ ?[(\[]|class \w+ ?[(:\[])"
)
_URL = r"://[!#-~]+"


def find_mentions(prompt: str) -> Iterator[re.Match[str]]:
    """Each `@` outside code, with the text after it that could belong to the mention."""
    return re.finditer(_MENTION, without_code(prompt))


def readings(mention: str) -> list[str]:
    """What the user may have meant by one match, longest first, `@` included."""
    if mention[1] in _QUOTES:
        return [mention]
    ends = (end for end in range(len(mention), 1, -1) if _can_end(mention, end))
    return [mention[:end] for end in ends if re.search(r"\w", mention[:end])]


def file_names(match: re.Match[str]) -> list[str]:
    """Longer readings that end as a file's name does, such as @data (1).csv; longest first."""
    if match[0][1] in _QUOTES:
        return []
    rest = re.split(r"[@\n]", match.string[match.end() : match.end() + 255])[0]
    endings = re.finditer(r"(?a)\.\d?[A-Za-z]\w*", rest)
    return [match[0] + rest[: each.end()] for each in endings][:_MOST_FILE_NAMES][::-1]


def target(reading: str) -> str:
    """The name or path itself."""
    return reading[2:-1] if reading[1] in _QUOTES else reading[1:]


def without_code(prompt: str) -> str:
    """The prompt with its code and URLs blanked out, and all else in its place."""
    text = _blank(prompt, _fences(prompt))
    text = _blank(text, _code_spans(text))
    for pattern in (_DECORATORS, _URL):
        text = _blank(text, (match.span() for match in re.finditer(pattern, text)))
    return text


def _can_end(mention: str, end: int) -> bool:
    """Whether the name or path may end there, leaving the rest as ordinary text."""
    rest = mention[end:]
    # No reading ends in a full stop, since Windows would find "notes.txt." too.
    if mention[end - 1] in ".:":
        return False
    if not rest or _is_unspaced(rest[0]):
        return True
    if mention[end - 1] in "/\\" and rest[0] == ".":
        return not rest.strip(".")
    # @data.csv, @data/x and @data-2.csv do not mention `data`, even if there is no such file.
    goes_on = r"\w|[./\\]+[A-Za-z0-9_]|[/\\]\w|[+-][A-Za-z0-9_-]*[./\\][A-Za-z]"
    return not (re.match(goes_on, rest) or unicodedata.category(rest[0]).startswith("M"))


def _is_unspaced(character: str) -> bool:
    """Whether its script joins words with no space, as Chinese, Japanese, Korean and Thai do."""
    return unicodedata.east_asian_width(character) == "W" or "\u0e00" <= character <= "\u0eff"


def _fences(text: str) -> Iterator[tuple[int, int]]:
    opening = None
    for line in re.finditer(_FENCE, text):
        if opening is None:
            opening = line
        elif line[1].startswith(opening[1]) and not line[2].strip():
            yield opening.start(), line.end()
            opening = None
    if opening:
        yield opening.start(), len(text)


def _code_spans(text: str) -> Iterator[tuple[int, int]]:
    """The spans of inline code: from a run of backticks to the next as long in its paragraph."""
    if "`" not in text:
        return
    marks = [match.span() for match in re.finditer(r"`+|\n[ \t\r]*\n", text)]
    closing: dict[int, int] = {}
    next_of_length: dict[int, int] = {}
    for start, end in reversed(marks):
        if text[start] == "\n":
            next_of_length.clear()
            continue
        if end - start in next_of_length:
            closing[start] = next_of_length[end - start]
        next_of_length[end - start] = end
    position = 0
    for start in reversed(closing):
        if start >= position:
            position = closing[start]
            yield start, position


def _blank(text: str, spans: Iterator[tuple[int, int]]) -> str:
    pieces, position = [], 0
    for start, end in spans:
        pieces += [text[position:start], "\n" * (end - start)]
        position = end
    return "".join([*pieces, text[position:]])
