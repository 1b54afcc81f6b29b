"""Passwords that are known by their place: in a URL, a header, a command, .netrc or .pgpass."""

import re
from collections.abc import Iterator

from notebook_chat.text.escapes import BACKSLASH, PERCENT, unescaped
from notebook_chat.text.literals import QUOTED, literal_at
from notebook_chat.text.secret_names import Finding, is_placeholder, is_secret, is_words, name_rank

LOGIN_LABELS = frozenset({"URL password", "bearer token", "Authorization"})

# The password ends at the last @ that a host follows. A port is no password.
_URL = (
    r"""://[^\s/:"'\[]{0,100}:(?!(?:\d{1,5}|port|\$?\{\w+\}|%[sd])[/?#,"'])"""
    r"""((?:(?!://)\S){1,200})@(?=[\w\[{$/])"""
)
_BEARER = r"Bearer (?=[\w.~+/-]{0,60}\d)([\w.~+/-]{19,}[\w=]=?)"
_HEADER = (
    r"""(?i:authorization)["'\]]{0,2}\s{0,3}[:=,]\s{0,3}[bf]?["']?"""
    r"(?i:basic|bearer|token|bot|api-?key) ([\w.~+/-]{6,}={0,2})"
)
_PAIR = (
    r"(?:[aA]uth(?:\s?=\s?)?|auth[\"']:\s?|\.login|\.authenticate)\(\s{0,40}"
    rf"(?:{QUOTED}|[\w.]{{1,80}}),\s{{0,40}}(?=[rb]?[\"'])"
)
_SQL = (
    r"(?:IDENTIFIED (?:WITH \w{1,40} )?BY|identified by|PASSWORD|(?:with|encrypted) password) (?=')"
)
_WORD = rf"(?:{QUOTED})(?!\S)|\S+"  # of a command line
_OPTION = rf"(?<![\w-])--([a-z][\w-]{{1,40}}) (?![-<\[{{|]\W|--|-\w(?!\S))({_WORD})"
_SHORT_OPTIONS = (
    ("mysql", r"mysql\w{0,8} (?:[^\n]{0,200}? )??-p"),
    ("sshpass", r"sshpass -p ?"),
    ("docker login", r"docker login (?:[^\n]{0,200}? )??-p "),
    ("curl ", r"curl (?:[^\n]{0,300}? )??(?:-u|--user) [\w.@-]{0,80}:"),
)
_NETRC_START = r"(?<!\S)(?:machine\s+\S+|default)(?=\s+(?:login|user|password|account|port)\s)"
_NETRC_FIELD = rf"\s+(login|user|password|account|port)\s+({_WORD})"
_PGPASS = (
    r"(?m)^(?:# ?)?(?![0-9a-f:.]+(?:/\d+)?\s*$)[\w.*/-]+:(?:\d{4,5}|\*):"
    r"(?:\*|[^\W\d][\w.-]*):(?:\*|[^\W\d][\w.@-]*):([^\r\n]+)"
)
_PGPASS_FILE = r"(?m)^(?:(?:[^:\\\n]|\\.)*:){4}([^\r\n]+)"


def logins(text: str, file: str) -> Iterator[Finding]:
    if "://" in text and "@" in text:
        yield from _in_urls(text)
    for word, pattern, label in (
        ("Bearer ", _BEARER, "bearer token"),
        ("uthorization", _HEADER, "Authorization"),
    ):
        for match in re.finditer(pattern, text, re.ASCII) if word in text else ():
            if not (is_words(match[1]) or is_placeholder(match[1])):
                yield Finding(*match.span(1), label)
    if "uth" in text or ".login(" in text:
        yield from _quoted_after(_PAIR, text)
    if " '" in text and any(word in text for word in ("BY '", "by '", "WORD '", "word '")):
        yield from _quoted_after(_SQL, text)
    yield from _in_commands(text)
    if "password" in text:
        yield from _in_netrc(text, is_file=file.endswith("netrc"))
    if text.count(":") >= 4:
        for match in re.finditer(_PGPASS_FILE if "pgpass" in file else _PGPASS, text):
            if is_secret("password", match[1]):
                yield Finding(*match.span(1), "password", (unescaped(match[1], BACKSLASH),))


def _in_urls(text: str) -> Iterator[Finding]:
    for match in re.finditer(_URL, text):
        # With no space between them, the next string of a list may hold an @ of its own.
        password = re.split(r"""@[\w.:/?=&-]+["'][,:]""", match[1])[0]
        if is_secret("password", password):
            start = match.start(1)
            decoded = unescaped(password, PERCENT)
            yield Finding(start, start + len(password), "URL password", (decoded,))


def _quoted_after(pattern: str, text: str) -> Iterator[Finding]:
    for match in re.finditer(pattern, text):
        literal = literal_at(text, match.end())
        if literal and is_secret("password", literal.value):
            yield Finding(literal.start, literal.end, "password", literal.values)


def _in_commands(text: str) -> Iterator[Finding]:
    for match in re.finditer(_OPTION, text) if "--" in text else ():
        if name_rank(match[1]) and _is_argument(match):
            yield from _word(match, 2, match[1])
    for command, pattern in _SHORT_OPTIONS:
        for match in re.finditer(f"{pattern}({_WORD})", text) if command in text else ():
            yield from _word(match, 1, "password")


def _is_argument(option: re.Match[str]) -> bool:
    """Not so a word of "use --password to log in", or the PASSWORD of a usage line."""
    word, text = option[2].rstrip(".,:;)]`\"'"), option.string
    if re.fullmatch(r"[A-Z_]+=(?:[a-z]*|\.+)|requires", word):
        return False
    if not is_words(word):
        return True
    before = text[max(option.start() - 200, 0) : option.start()].rpartition("\n")[2]
    is_last = re.match(r" +[-\\|>]| *(?:\n|$)", text[option.end() : option.end() + 3])
    in_sentence = re.search(r"(?i)\b(?:the|an?|use|with|pass|via|or|and|to) $", before)
    return bool(is_last) and word == option[2] and not (word.isupper() or in_sentence)


def _in_netrc(text: str, *, is_file: bool) -> Iterator[Finding]:
    field, position = re.compile(_NETRC_FIELD), 0
    if is_file:
        for match in re.finditer(rf"(?<!\S)password\s+({_WORD})", text):
            yield from _word(match, 1, "password")
        return
    while entry := re.compile(_NETRC_START).search(text, position):
        position, fields = entry.end(), []
        while found := field.match(text, position):
            fields.append(found)
            position = found.end()
        # "The default password is" has no host and no second field.
        if fields[1:] or "." in entry[0]:
            for each in fields:
                yield from _word(each, 2, "password") if each[1] == "password" else ()


def _word(match: re.Match[str], group: int, name: str) -> Iterator[Finding]:
    start, end = match.span(group)
    value = match[group]
    literal = literal_at(value, 0)
    if literal and literal.after == len(value):
        start, end, value = start + literal.start, start + literal.end, literal.value
    if is_secret(name, value) and is_secret(name, value.rstrip("\"'`),")):
        yield Finding(start, end, name, (value,))
