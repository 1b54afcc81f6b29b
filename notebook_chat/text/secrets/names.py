"""Whether a name and its value are a secret: the vaguer the name, the more the value must show."""

import re
from functools import lru_cache
from typing import NamedTuple

NEVER, POSSIBLE, LIKELY, CERTAIN = range(4)

# Every secret name holds one of these, in small letters.
HINTS = ("key", "token", "secret", "pass", "pw", "_pat", "auth", "credential", "webhook")
LONGEST = 16_000

_PIECE = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+"
_OWNER = (
    "api|secret|access|private|auth|oauth|bearer|refresh|client|account|app|bot|license|master|"
    "encryption|signing|subscription|openai|azure|anthropic|claude|gemini|google|deepseek|"
    "openrouter|groq|mistral|hf|hub|huggingface|github|gh|gitlab|slack|aws|stripe|wandb"
)
_SERVICE = "db|sql|pg|mysql|smtp|e?mail|ftp|ssh|redis|admin|root|user|login|proxy|store|require"
# These match a name as lower-case words joined by spaces.
_CERTAIN = (
    r"(?:pass(?:word|wd| ?phrase)s?|\bsecret|\bpwd|\bapi ?keys|\b(?:github|gh|gitlab|devops) pat"
    rf"|\b(?:{_SERVICE}) ?(?:pass|pw)|\b(?:{_OWNER}) ?(?:key|token))"
)
_LIKELY = r"^pass$|\b(?:pw|secrets|webhook)$"
_VAGUE = r"\b(?:key|token|pass|auth|authorization|credentials?)"
# Names of a column, a label or a switch as often as of a secret, so the value decides.
_EITHER = (
    r"^(?:account|client|app|master|subscription|date|time|target|model|label|feature|column|"
    r"lookup|merge|id) key$"
    r"|^(?:forgot|forgotten|reset|change|show|hide|ask|allow|needs?|requires?|remember|no|"
    r"invalid|missing|enter|get|check|existing) (?!.*(?:key|token)$)"
)
_ABOUT_A_SECRET = (
    r"\b(?:public|path|file|filename|dir|name|id|url|uri|env|var|col|column|field|type|sock|"
    r"hint|prompt|label|pattern|regex|re|length|count|at|date|time|policy|error|message|msg|"
    r"help|header|chars|format|class|ref|arn|endpoint)$|\b(?:public|pub) key|^(?:has|is|use) "
)
_DATA_KEY = (
    r"\b(?:primary|foreign|sort|partition|join|group|index|cache|object|s 3|dict|row|"
    r"eos|bos|pad|unk|cls|sep|mask|start|end|stop|special|image) (?:key|token)$"
)
_PLACEHOLDER = (
    r"(?i)<[\w .:/|'-]*>|\$?\{[\w.:!\[\]'\"()-]*\}|\$?\{\{.*\}\}|\$\([a-z]+ .*\)|\$\(\w+\)|"
    r"(?-i:\$[A-Z_][A-Z_\d]*|\$[a-z_]+)|(?:%(?:\(\w+\))?[sr]:?)+|%\w+%|x+|(?:\w+[-_])*(?:\.\.\.|…|xxx+|\*{3,})|"
    r"your[ _-][\w -]*|"
    r"\[?(?:redacted|hidden|filtered)\]?|empty|dummy|not[ _-](?:needed|required|set)"
)
# What code, schemas and messages say of a secret: its type, its state, what is done to its column.
_DESCRIPTION = (
    r"(?i)none|null|nil|nan?|nat|n/a|undefined|true|false|yes|no|on|off|[yn]|-?\d{1,3}|-?\d\.\d+|"
    r"(?:secret)?(?:str|bytes)|string(?:\[\w+\]|\?)?|object|category|text|utf8|any|bool(?:ean)?|"
    r"u?(?:int|float)\d{0,2}|integer|number|(?:n?var)?char(?:\(\d+\))?|"
    r"first|last|count|nunique|size|min|max|required|optional|missing|invalid|incorrect|wrong|"
    r"unknown|unset|ok|pass(?:word|wd|phrase)?|pwd?|token|write|read"
)
_SMALL_WORD = (
    r"(?i)\b(?:the|an?|is|are|was|be|to|of|for|if|or|and|not|in|with|your|must|should|too|no|"
    r"this|that|when|used|cannot|can't|required|expected|password|key|token|secret)\b"
)
_DATE_OR_VERSION = r"\d{4}-\d\d-\d\d(?:[T ][\d:.+Z-]+)?|\d+(?:\.\d+)+"
_REGULAR_EXPRESSION = r"\(\?[:P]|\[\^?(?:0-9|a-[fz]|A-[FZ])"
_PATH = r"(?:~|\.{1,2})?/[\w./ -]*|[A-Za-z]:\\[\w.\\ -]*"
_FILE = r"[\w.~:-]*[/\\][\w./\\ -]*\.[a-z]\w{1,7}"
_SCHEMA_KEY = (
    r"(?i)type|name|title|description|format|label|help|key|path|env|source|\$ref|message|\w+name"
)


class Finding(NamedTuple):
    """A secret's place in a text. `values` is what a program would read there, if that differs."""

    start: int
    end: int
    name: str
    values: tuple[str, ...] = ()


@lru_cache(maxsize=16_384)
def name_rank(name: str) -> int:
    """How strongly a name alone says that its value is a secret."""
    lowered = name.lower()
    if len(name) > 100 or not any(hint in lowered for hint in HINTS):
        return NEVER
    words = " ".join(re.findall(_PIECE, name)).lower()
    if re.search(r"\bwebhook ur[il]$", words):
        return POSSIBLE
    if re.search(_ABOUT_A_SECRET, words) or re.search(_DATA_KEY, words):
        return NEVER
    if re.search(rf"{_CERTAIN}(?: \d+)?$", words):
        return POSSIBLE if re.search(_EITHER, words) else CERTAIN
    if re.search(rf"{_CERTAIN} |{_LIKELY}", words) or (
        name.isupper() and re.search(f" {_VAGUE}$", words)
    ):
        return POSSIBLE if re.search(_EITHER, words) else LIKELY
    return POSSIBLE if re.search(rf"{_VAGUE}\b| pat$", words) else NEVER


def names_secrets(name: str) -> bool:
    """Whether a column or a list of that name may hold secrets. One called "key" holds ids."""
    rank = name_rank(name)
    return rank == CERTAIN or bool(rank and re.search("(?i)pass|pw|secret|token$", name))


def is_schema_key(key: str) -> bool:
    """Whether a mapping with that key describes a secret, and does not list secrets by owner."""
    return bool(re.fullmatch(_SCHEMA_KEY, key))


def is_secret(name: str, value: str) -> bool:
    """Whether the value is a secret under that name, and no placeholder, path or description."""
    rank = name_rank(name)
    value = value.strip()
    if rank == NEVER or len(value) > LONGEST or is_placeholder(value):
        return False
    if _is_path(name, value) or re.fullmatch(_DESCRIPTION, value):
        return False
    if "webhook" in name.lower() and "://" in value:
        return looks_random(value.rpartition("/")[2])
    if rank == CERTAIN:
        if value.lower() == name.lower() != "secret":
            return False
        names_a_variable = re.fullmatch(r"[A-Z]+(?:_[A-Z]+)+", value) and name_rank(value)
        return not (names_a_variable or ("phrase" not in name.lower() and _is_message(value)))
    if re.search(_REGULAR_EXPRESSION, value) or re.fullmatch(_DATE_OR_VERSION, value):
        return False
    if looks_random(value):
        return True
    if rank == POSSIBLE or len(value) < 8:
        return False
    if " " in value or "://" in value or not value.isascii():
        return not is_readable(value)
    return not re.fullmatch(r"[A-Za-z]{1,15}[:,.]?|[A-Za-z]+(?:[_.-][A-Za-z]+\d?|_\d{1,4})+", value)


def is_placeholder(value: str) -> bool:
    """Whether this stands where a secret would, as `<key>`, `${KEY}` and `***` do."""
    if len(set(value)) < 4 and not any(map(str.isalnum, value)):
        return True
    return bool(re.fullmatch(_PLACEHOLDER, value)) and is_readable(value)


def is_readable(text: str) -> bool:
    """Whether its letters and digits make words and numbers, as in code and prose."""
    for run in re.findall(r"[A-Za-z0-9]{3,}", text):
        pieces = len(re.findall(_PIECE, run))
        if pieces > 2 and (len(run) < 3 * pieces or re.search(r"\d[A-Z]\d", run)):
            return False
    return True


def is_odd(text: str) -> bool:
    """Whether it mixes letters and digits as no name or remark does."""
    text = text[:200]
    is_mixed = re.search(r"[A-Za-z]\d|\d[A-Za-z]{3}", text) and not re.fullmatch(
        r"[a-z_]+_\w+", text
    )
    return not is_readable(text) or (bool(is_mixed) and not is_prose(text))


def is_words(text: str) -> bool:
    """Whether it is letters only, as a word, a name or a phrase has them."""
    return bool(re.fullmatch(r"_*[^\W\d_]+(?:[_. -]+[^\W\d_]+)*_*", text)) and is_readable(text)


def is_prose(text: str) -> bool:
    """Whether it is several words, with one of those that hold a sentence together."""
    words = text.split()
    plain = sum(bool(re.fullmatch(r"\W{0,2}[^\W\d_]+(?:'\w+)?\W{0,3}", word)) for word in words)
    has_small_word = any(re.fullmatch(_SMALL_WORD, word.strip(".,:")) for word in words)
    return len(words) > 1 and 2 * plain > len(words) and has_small_word and is_readable(text)


def looks_random(value: str) -> bool:
    """Whether it changes between digits, capitals and small letters as often as a key does."""
    if not re.fullmatch(r"[!-~]{16,}", value):
        return False
    if re.fullmatch(r"(?=.*\d)(?=.*[a-f])[0-9a-f-]{32,}", value):
        return True
    changes = len(re.findall(_PIECE, value)) - len(re.findall(r"[A-Za-z0-9]+", value))
    return changes >= max(5, len(value) / 4)


def _is_message(value: str) -> bool:
    """Whether it is a sentence such as "This field is required.", and so no passphrase."""
    return " " in value and (value[0].isupper() or value[-1] in ".:?") and is_prose(value)


def _is_path(name: str, value: str) -> bool:
    if name.lower() == "pwd" and re.fullmatch(r"(?:[A-Za-z]:\\|/[\w.-]+(?:/|$)).*", value):
        return True  # the working directory
    if len(value) > 500 or not ("/" in value or "\\" in value):
        return False
    return bool(re.fullmatch(_FILE, value) or (re.fullmatch(_PATH, value) and is_readable(value)))
