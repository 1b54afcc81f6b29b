"""Whether a name and its value are a secret: the vaguer the name, the more the value must show."""

import re
from functools import lru_cache

NEVER, POSSIBLE, LIKELY, CERTAIN = range(4)

_PIECE = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+"
_OWNER = (
    "api|secret|access|private|auth|oauth|bearer|refresh|client|account|app|bot|license|master|"
    "encryption|signing|subscription|openai|azure|anthropic|claude|gemini|google|deepseek|"
    "openrouter|groq|mistral|hf|hub|huggingface|github|gh|gitlab|slack|aws|stripe|wandb"
)
# These match a name as lower-case words joined by spaces.
_CERTAIN = (
    r"(?:password|passwd|passphrase|\bsecret|^pwd|\w pwd"
    rf"|\b(?:db|sql|pg|mysql|smtp|mail|ftp|redis|admin|user) ?pass|\b(?:{_OWNER}) ?(?:key|token))"
)
_VAGUE = r"\b(?:key|token|pass|pat|auth|authorization|credentials?)"
# As often a column or a label as a secret, so the value decides.
_EITHER_KEY = (
    r"^(?:account|client|app|master|subscription|date|time|target|model|label|feature|column|"
    r"lookup|merge|id) key$"
)
_ABOUT_A_SECRET = (
    r"\b(?:public|path|file|filename|dir|name|id|url|uri|env|var|col|column|field|type|sock|"
    r"hint|prompt|label|pattern|regex|length|count)$|\b(?:public|pub) key|^(?:has|is|use) "
)
_DATA_KEY = (
    r"\b(?:primary|foreign|sort|partition|join|group|index|cache|object|s 3|dict|row|"
    r"eos|bos|pad|unk|cls|sep|mask|start|end|stop|special|image) (?:key|token)$"
)
_PLACEHOLDER = (
    r"(?is)<.*>|\{.*\}|\$\{.*\}|(?-i:\$[A-Z_]+|\$[a-z_]+)|%\(?\w*\)?s|%\w+%|\[masked.*|[\W_]*|x+|"
    r"(?:\w+-)?(?:\.\.\.|…)|your[ _-].*|none|null|true|false|empty|dummy|not[ _-]needed"
)
_PATH = r"(?:~|\.{1,2})?/[\w./ -]*|[A-Za-z]:\\.*"
_FILE = r".*[/\\][^/\\]*\.[a-z]\w{1,7}"
_LONGEST = 16_000


@lru_cache(maxsize=8192)
def name_rank(name: str) -> int:
    """How strongly a name alone says that its value is a secret."""
    lowered = name.lower()
    hints = ("key", "token", "secret", "pass", "pwd", "pat", "auth", "credential")
    if name == "PWD" or not any(hint in lowered for hint in hints):
        return NEVER
    words = " ".join(re.findall(_PIECE, name)).lower()
    if re.search(_ABOUT_A_SECRET, words) or re.search(_DATA_KEY, words):
        return NEVER
    if re.search(_EITHER_KEY, words):
        return POSSIBLE
    if re.search(rf"{_CERTAIN}(?: \d+)?$", words):
        return CERTAIN
    if re.search(rf"{_CERTAIN} ", words) or (name.isupper() and re.search(f" {_VAGUE}$", words)):
        return LIKELY
    return POSSIBLE if re.search(rf"{_VAGUE}\b", words) else NEVER


def is_secret(name: str, value: str) -> bool:
    rank = name_rank(name)
    if rank == NEVER or len(value) > _LONGEST:
        return False
    value = value.strip()
    names_a_variable = re.fullmatch(r"[A-Z]+(?:_[A-Z]+)+", value) and name_rank(value)
    if names_a_variable or is_placeholder(value) or re.fullmatch(_FILE, value):
        return False
    if looks_random(value):
        return True
    if re.fullmatch(_PATH, value):
        return False
    if rank == LIKELY:
        is_column = re.fullmatch(r"[A-Za-z]{1,15}|[A-Za-z]+(?:[_.][A-Za-z]+\d?|_\d{1,4})+", value)
        return bool(re.fullmatch(r"[!-~]{8,}", value)) and not is_column
    return rank == CERTAIN


def is_placeholder(value: str) -> bool:
    """Whether this stands where a secret would, as `<key>`, `${KEY}` and `***` do."""
    return bool(re.fullmatch(_PLACEHOLDER, value))


def looks_random(value: str) -> bool:
    """Words and numbers change between digits, capitals and small letters far less than keys do."""
    if not re.fullmatch(r"[!-~]{16,}", value):
        return False
    if re.fullmatch(r"(?=.*\d)(?=.*[a-f])[0-9a-f-]{32,}", value):
        return True
    changes = len(re.findall(_PIECE, value)) - len(re.findall(r"[A-Za-z0-9]+", value))
    return changes >= max(5, len(value) / 4)
