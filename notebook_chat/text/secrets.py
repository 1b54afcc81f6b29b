"""Finding secrets, and masking them in text without touching anything else."""

import json
import re
import string
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from urllib.parse import quote

from notebook_chat.text.plain import clean
from notebook_chat.text.secret_names import is_placeholder, is_secret, name_rank

Secrets = Mapping[str, str]
Span = tuple[int, int, str]  # start, end, label

# How far past a cut `mask_head` reads, to recognise a secret that lies across it.
_LOOKAHEAD = 1024

_SHORTEST = 6  # a shorter value turns up in ordinary text by chance
_DISTINCTIVE = 12  # a shorter value counts only as a whole word
_FRAGMENT = 8  # so much of a value beside an ellipsis is the value, cut short

# Default passwords and dummy keys, which are also words that people need to write.
_EVERYDAY = (
    "password|postgres|secret|example|default|ollama|lm-studio|docker|jupyter|airflow|"
    "localhost|testing|database|mariadb|mongodb|oracle|elastic|python|123456"
)

MARKER = r"\[masked: ([\w .-]{1,80})\]"
_ELLIPSIS = r"\.\.\.|…"

# Label, the literal that every key starts with, and the rest of the key.
_FORMATS = (
    ("API key", "sk-", r"(?=[\w-]{0,40}[A-Za-z0-9]{16}|(?:proj|ant|svcacct|or-v1)-)[\w-]{20,}"),
    ("Google key", "AIza", r"[\w-]{30,}"),
    ("Google token", "ya29.", r"[\w-]{30,}"),
    ("Groq key", "gsk_", r"[A-Za-z0-9]{30,}"),
    ("xAI key", "xai-", r"[A-Za-z0-9]{30,}"),
    ("Hugging Face token", "hf_", r"[A-Za-z0-9]{30,}"),
    ("GitHub token", "gh", r"[pousr]_[A-Za-z0-9]{30,}"),
    ("GitHub token", "github_pat_", r"\w{30,}"),
    ("GitLab token", "glpat-", r"[\w-]{20,}"),
    ("PyPI token", "pypi-AgE", r"[\w-]{30,}"),
    ("Slack token", "xox", r"[abeprs]-\d[\w-]{10,}"),
    ("Stripe key", "sk_", r"(?:live|test)_[A-Za-z0-9]{16,}"),
    ("AWS key", "AKIA", r"(?=[A-Z]{0,15}\d)[A-Z0-9]{16}\b"),
    ("AWS key", "ASIA", r"(?=[A-Z]{0,15}\d)[A-Z0-9]{16}\b"),
    ("web token", "eyJ", r"[\w-]{8,500}\.eyJ[\w-]{8,}(?:\.[\w-]*)?"),
    (
        "private key",
        "-----BEGIN ",
        r"[A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(?=[^\[]{0,120}?[A-Za-z0-9+/]{32})"
        r"(?:(?:[^-]|-(?!----)){0,8000}-----END [A-Z ]{0,40}-----|(?:\s|\\n)*[\w+/=\\\r\n]*)",
    ),
)
_BEARER = r"Bearer (?=[\w.~+/-]{0,60}\d)([\w.~+/-]{19,}[\w=]=?)"
_URL_PASSWORD = r"""://[^\s/:@"']{0,100}:([^\s/"',]{1,200})@[\w\[]"""
_SECRET_WORD = r"key|token|secret|pass|pwd|credential|auth"
_ASSIGNMENT = (
    rf"(?:{_SECRET_WORD})[\w-]{{0,40}}(?P<close>\\?[\"']\]?)?(?:: str)?"
    r"(?P<sign>[ \t]{0,40}[=:][ \t]{0,40})"
)
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_-"
_QUOTED = r"""(["'])((?:\\.|(?!\1)[^\\\n]){1,500})\1"""
_BARE = r"""[^\s"'=\[({][^\s"']{0,500}"""


def find_secrets(variables: Mapping[str, object]) -> dict[str, str]:
    """Name -> value of the variables that hold secrets. Runs none of the values' code."""
    found = {}
    for name in list(variables):
        if type(name) is str and name_rank(name):
            value = variables.get(name)
            if type(value) is str and is_secret(name, value):
                found[name] = value.strip()
    return {name: value for name, value in found.items() if is_distinctive(value)}


def is_distinctive(value: str) -> bool:
    """Whether it can be masked wherever it stands, with no harm to ordinary text."""
    everyday = re.fullmatch(_EVERYDAY, value.lower()) or is_placeholder(value)
    return len(value) >= _SHORTEST and not everyday


def mask(text: str, secrets: Mapping[str, str]) -> tuple[str, tuple[str, ...]]:
    """`text` with a marker for each secret, and the labels of all the markers it then holds."""
    # A marker can make a word boundary that reveals the secret next to it, hence the loop.
    while spans := _unmasked_spans(text, secrets):
        text = _replace(text, spans)
    return text, tuple(dict.fromkeys(re.findall(MARKER, text)))


def mask_head(text: str, length: int, secrets: Mapping[str, str]) -> str:
    """About `length` characters from the start of `text`, masked before they are cut off."""
    spans = _unmasked_spans(text[: length + _LOOKAHEAD], secrets)
    return _replace(text[:length], [span for span in spans if span[0] < length])


def marker(label: str) -> str:
    return f"[masked: {re.sub(r'[^A-Za-z0-9 .-]', '_', label)[:80] or 'secret'}]"


def _replace(text: str, spans: list[Span]) -> str:
    pieces, position = [], 0
    for start, end, label in spans:
        if start >= position:
            pieces += [text[position:start], marker(label)]
        position = max(position, end)
    return "".join([*pieces, text[position:]])


def _unmasked_spans(text: str, secrets: Mapping[str, str]) -> list[Span]:
    """By position; of two at one place, the longer, then the one that a variable names."""
    spans = [span for label in sorted(secrets) for span in _values(text, label, secrets[label])]
    spans += _formats(text)
    lowered = text.encode("ascii", "replace").lower().decode()  # keeps every position
    if any(word in lowered for word in _SECRET_WORD.split("|")):
        from notebook_chat.text.secret_columns import secret_cells

        spans += [*_assignments(text, lowered), *secret_cells(text, lowered)]
    if spans and (markers := [match.span() for match in re.finditer(MARKER, text)]):
        starts, ends = zip(*markers, strict=True)

        def is_clear(span: Span) -> bool:
            following = bisect_right(ends, span[0])
            return following == len(starts) or starts[following] >= span[1]

        spans = list(filter(is_clear, spans))
    return sorted(spans, key=lambda span: (span[0], -span[1]))


def _values(text: str, label: str, value: str) -> Iterator[Span]:
    """Where `value` stands: as it is, escaped, or cut short by some repr."""
    if not value:
        return
    for form in {value, repr(value)[1:-1], json.dumps(value)[1:-1], quote(clean(value), safe="")}:
        for start in _occurrences(text, form):
            end = start + len(form)
            if len(form) >= _DISTINCTIVE or not (_in_word(text, start) or _in_word(text, end)):
                yield start, end, label
    if len(value) < _DISTINCTIVE:
        return
    for start in _occurrences(text, value[:_FRAGMENT]):
        head, *rest = re.split(_ELLIPSIS, text[start : start + len(value) + 2], maxsplit=1)
        if rest and head and value.startswith(head):
            yield start, start + len(head), label
    for start in _occurrences(text, value[-_FRAGMENT:]):
        end = start + _FRAGMENT
        *rest, tail = re.split(_ELLIPSIS, text[max(end - len(value) - 2, 0) : end])
        if rest and tail and value.endswith(tail):
            yield end - len(tail), end, label


def _occurrences(text: str, part: str) -> Iterator[int]:
    start = text.find(part)
    while start >= 0:
        yield start
        start = text.find(part, start + len(part))


def _in_word(text: str, position: int) -> bool:
    pair = text[max(position - 1, 0) : position + 1]
    return len(pair) == 2 and pair.isascii() and pair.isalnum()


def _formats(text: str) -> Iterator[Span]:
    for label, prefix, rest in _FORMATS:
        if prefix in text:
            # The literal comes first so that the search is fast; \n may be an escape in a repr.
            literal = re.escape(prefix)
            pattern = rf"{literal}(?:(?<![A-Za-z0-9]{literal})|(?<=\\n{literal})){rest}"
            for match in re.finditer(pattern, text, re.ASCII):
                yield *match.span(), label
    for label, prefix, pattern in (
        ("bearer token", "Bearer ", _BEARER),
        ("URL password", "://", _URL_PASSWORD),
    ):
        if prefix in text:
            for match in re.finditer(pattern, text, re.ASCII):
                if not is_placeholder(match[1]) and match[1] not in ("password", "pass"):
                    yield *match.span(1), label


def _assignments(text: str, lowered: str) -> Iterator[Span]:
    """Values written beside a secret name, as in code, reprs, JSON, YAML and .env files."""
    examined = 0
    for match in re.finditer(_ASSIGNMENT, lowered):
        if match.start() < examined:
            continue
        before = text[max(match.start() - 60, 0) : match.start()]
        lead = before.rstrip(_NAME_CHARACTERS)
        name = before[len(lead) :] + re.split(r"[^\w-]", text[match.start() : match.end()])[0]
        if not name_rank(name):
            continue
        if quoted := re.compile(_QUOTED).match(text, match.end()):
            start, end = quoted.span(2)
            # In input("Password: ") the quote ends a string.
            if not match["close"] and re.match(r"[\s),+]|\.format", quoted[2]):
                continue
        elif bare := re.compile(_BARE).match(text, match.end()):
            is_setting = name.isupper() and match["sign"] == "="
            whole_line = is_setting and lead.removesuffix("export ")[-1:] in ("", "\n")
            value = bare[0] if whole_line else re.split(r"[&;,)}`]|\\n", bare[0])[0].rstrip(".?")
            if _is_code(value) or not (whole_line or _is_literal(value)):
                continue
            start, end = bare.start(), bare.start() + len(value)
            examined = end - 60  # in a long run such as key=key=..., each part is read about once
        else:
            continue
        if is_secret(name, text[start:end]):
            # A name that is more than words could itself hold a secret.
            is_words = re.fullmatch(r"(?:[A-Za-z]*\d?[_-])*[A-Za-z]*\d{0,2}", name)
            yield start, end, name.lstrip("-") if is_words else "secret"


def _is_code(value: str) -> bool:
    return bool(re.match(r"[A-Za-z_][\w.]*[(\[]", value))


def _is_literal(value: str) -> bool:
    """Whether an unquoted value is neither a word nor the name of a variable."""
    return (
        len(value) >= _SHORTEST
        and value.isascii()
        and not re.fullmatch(r"[A-Za-z_.-]+[:!]?|[A-Za-z]*[_.][A-Za-z_.]+\d{0,2}", value)
    )
