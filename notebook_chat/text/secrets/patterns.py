"""Secrets that a regular expression finds: by their own format, or by what stands around them.

To cover another notation, add a row to `NAME_RULES` or `LOGIN_RULES` at the end.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from notebook_chat.text.secrets.escapes import (
    BACKSLASH,
    MARKUP,
    PERCENT,
    QUOTED,
    literal_at,
    unescaped,
)
from notebook_chat.text.secrets.names import (
    Finding,
    is_odd,
    is_placeholder,
    is_secret,
    is_words,
    name_rank,
    names_secrets,
)

Match = re.Match[str]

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
# What stands before the part of a webhook's URL that is its password: a literal, then a pattern.
_WEBHOOKS = (
    ("hooks.slack.com/", r"(?:services|workflows|triggers)/"),
    ("/api/webhooks/", ""),
    ("webhook.office.com/", r"webhook\w{0,2}/"),
    ("outlook.office.com/", r"webhook/"),
    ("hooks.zapier.com/", r"hooks/catch/"),
    ("api.telegram.org/", r"bot"),
    ("/open-apis/bot/", r"v2/hook/"),
)
# The labels that say what kind of secret a value is, as against a name that the user gave it.
GENERIC_LABELS = {"URL password", "bearer token", "Authorization", "webhook"}
GENERIC_LABELS |= {label for label, _, _ in _FORMATS}

_CONTENT = r"(?:\s*<!\[CDATA\[(?P<data>(?:(?!\]\]>|<!\[CDATA).)*)\]\]>\s*|(?P<text>[^<]*))</"
_NAMED = r"""\b(?i:name|key)=["'](?P<name>[\w.:-]{1,80})["']"""
_XML = (
    rf"<(?:\w{{1,40}}:)?(?P<name>[\w.-]{{1,80}})(?:\s[^<>]{{0,300}})?(?<!/)>{_CONTENT}"
    r"(?:\w{1,40}:)?(?P=name)>",
    rf"{_NAMED}[^<>]{{0,200}}(?<!/)>(?:\s*<value>)?{_CONTENT}(?:entry|prop\w*|value|\w*param\w*|"
    r"setting|string|option|item)>",
    rf"<(?:[\w-]{{0,20}}name|key)>(?P<name>[\w.:-]{{1,80}})</[\w-]{{1,24}}>\s*"
    rf"<(?:[\w-]{{0,20}}value|string)>{_CONTENT}",
    rf"""{_NAMED}[^<>]{{0,200}}?\s(?i:value)=(["'])(?P<text>(?:(?!\2)[^<])*)\2""",
    r"""\s(?i:value)=(["'])(?P<text>(?:(?!\1)[^<])*)\1\s{1,80}""" + _NAMED,
)
# A name and then its value, as Kubernetes and ECS list a program's environment.
_NAME_THEN_VALUE = (
    r"""\b(?i:name|key)["']?(?:: ?| = )["']?(?P<name>[\w.-]{1,80})["']?,?\s{0,80}"""
    r"""["']?(?i:value)["']?(?:: ?| = )"""
)
_ARGUMENTS = (
    r"""\(\s{0,40}["']-{0,2}(?P<name>[\w.-]{1,80})["'],\s{0,40}"""
    r"""(?P<default>(?:\w{1,20}=[\w.]{1,20},\s{0,40}){0,3}(?:default|fallback) ?= ?)?"""
    r"""(?=[rb]?["'])"""
)
_OR_ELSE = (
    r"""["'.](?P<name>\w{1,80})(?:["'][)\]])? (?:or|\|\||\?\?) """
    rf"(?=(?:{QUOTED})(?:[),;\r\n]|$))"
)
_SHELL_DEFAULT = r"\$\{(?P<name>\w{1,80}):[-=]?(?P<text>[^{}\n?][^{}\n]*)\}"
_SETTER = r"(?i)(?:env|get|set|setdefault|put|define|property|config|option|header)$"

# The password ends at the last @ that a host follows. A port is no password.
_URL = (
    r"""://[^\s/:"'\[]{0,100}:(?!(?:\d{1,5}|port|\$?\{\w+\}|%[sd])[/?#,"'])"""
    r"""(?P<text>(?:(?!://)\S){1,200})@(?=[\w\[{$/])"""
)
_BEARER = r"Bearer (?=[\w.~+/-]{0,60}\d)(?P<text>[\w.~+/-]{19,}[\w=]=?)"
_HEADER = (
    r"""(?i:authorization)["'\]]{0,2}\s{0,3}[:=,]\s{0,3}[bf]?["']?"""
    r"(?i:basic|bearer|token|bot|api-?key) (?P<text>[\w.~+/-]{6,}={0,2})"
)
_USER = rf"\(\s{{0,40}}(?:{QUOTED}|[\w.]{{1,80}}),\s{{0,40}}(?=[rb]?[\"'])"  # a first argument
_WORD = rf"(?P<text>(?:{QUOTED})(?!\S)|\S+)"  # of a command line
_SQL_USER = r"(?i)\b(?:(?:create|alter) (?:user|role|login)|grant [^;]{1,100}? to) [^;]{0,100}?\s"
_IDENTIFIED = r"IDENTIFIED (?:WITH \w{1,40} )?BY (?!RANDOM |PASSWORD |VALUES )"
_NAME = r"(?P<name>[\w.-]{1,80})"
_UNPACKED = rf"(?m)^[ \t]*[\w.]+, (?P<name>[\w.]+) = (?:{QUOTED}|[\w.]+), "
_TERRAFORM = r'variable "(?P<name>[\w-]{1,80})" \{[^{}]{0,500}?\bdefault += '
_OPTION = rf"(?<![\w-])--(?P<name>[a-z][\w-]{{1,40}}) (?![-<\[{{|]\W|--|-\w(?!\S)){_WORD}"
_CURL = r"curl (?:[^\n]{0,300}? )??(?:-u|--user) "
_NETRC_FIELD = rf"\s+(?P<field>login|user|password|account|port)\s+{_WORD}"
_NETRC = rf"(?<!\S)(?P<host>machine\s+\S+|default)(?:{_NETRC_FIELD})+"
_PGPASS = (
    r"(?m)^(?:# ?)?(?![0-9a-f:.]+(?:/\d+)?\s*$)[\w.*/-]+:(?:\d{4,5}|\*):"
    r"(?:\*|[^\W\d][\w.-]*):(?:\*|[^\W\d][\w.@-]*):(?P<text>[^\r\n]+)"
)


class Rule(NamedTuple):
    """A notation for a secret. The pattern's group `text` is the value, and `name` its name."""

    sign: str  # what a text must hold, in small letters, to be worth searching
    pattern: str
    read: Callable[[Match, str], Iterable[Finding]]  # given a match and the secret's name
    name: str = "password"  # if the pattern has no such group
    file: str = ""  # what the name of the text's file must hold


def by_rules(rules: Iterable[Rule], text: str, lowered: str, file: str) -> Iterator[Finding]:
    """The secrets that the rules find. `lowered` is the text in small letters."""
    for rule in rules:
        if rule.sign in lowered and rule.file in file:
            for match in re.finditer(rule.pattern, text):
                name = match.groupdict().get("name")
                if name is None or name_rank(name):
                    yield from rule.read(match, name or rule.name)


def well_known(text: str) -> Iterator[Finding]:
    """Vendors' keys, web tokens, private keys and webhooks, under any name or none."""
    for label, prefix, rest in _FORMATS:
        if prefix in text:
            # The literal comes first so that the search is fast; \n may be an escape in a repr.
            literal = re.escape(prefix)
            pattern = rf"{literal}(?:(?<![A-Za-z0-9]{literal})|(?<=\\n{literal})){rest}"
            for match in re.finditer(pattern, text, re.ASCII):
                yield Finding(*match.span(), label)
    for host, path in _WEBHOOKS:
        if host in text:
            for match in re.finditer(rf"{re.escape(host)}{path}([\w/@:-]{{12,}})", text, re.ASCII):
                if re.search("[1-9]", match[1]):  # manuals write T000/B000/XXXX
                    yield Finding(*match.span(1), "webhook")


def string_at(text: str, position: int, name: str) -> Iterator[Finding]:
    """The quoted string that begins at the position, if it is a secret under that name."""
    literal = literal_at(text, position)
    if literal and not literal.is_template and is_secret(name, literal.value):
        yield Finding(literal.start, literal.end, name, literal.values)


def _string(match: Match, name: str) -> Iterator[Finding]:
    """The quoted string that follows the match."""
    return string_at(match.string, match.end(), name)


def _strings(match: Match, name: str) -> Iterator[Finding]:
    """Each quoted string in a column that is printed on one line."""
    for quoted in re.compile(QUOTED).finditer(match.string, *match.span("text")):
        yield from string_at(match.string, quoted.start(), name) if names_secrets(name) else ()


def _numbered_row(match: Match, name: str) -> Iterable[Finding]:
    """A value in a printed table of names and values. Words stay, as the name may be mere data."""
    return _plain(match, name) if names_secrets(name) and is_odd(match["text"]) else ()


def _plain(match: Match, name: str) -> Iterator[Finding]:
    """A value without quotes, which may have backslash escapes."""
    if is_secret(name, match["text"]):
        yield Finding(*match.span("text"), name, (unescaped(match["text"], BACKSLASH),))


def _word(match: Match, name: str) -> Iterator[Finding]:
    """A word of a command line, quoted or not."""
    (start, end), value = match.span("text"), match["text"]
    literal = literal_at(value, 0)
    if literal and literal.after == len(value):
        start, end, value = start + literal.start, start + literal.end, literal.value
    if is_secret(name, value) and is_secret(name, value.rstrip("\"'`),")):
        yield Finding(start, end, name, (value,))


def _xml(match: Match, name: str) -> Iterator[Finding]:
    """The text of an element or an attribute, or a CDATA section."""
    group = "data" if match["text"] is None else "text"
    written = match[group].strip()
    value = written if group == "data" else unescaped(written, MARKUP)
    if is_secret(name, value):
        start = match.end(group) - len(match[group].lstrip())
        yield Finding(start, start + len(written), name, (value,))


def _listed(match: Match, name: str) -> Iterator[Finding]:
    """What follows `value:`: a string, or in YAML the rest of the line."""
    text, start = match.string, match.end()
    literal = literal_at(text, start)
    if literal and not text[literal.after : literal.after + 1].strip(" \r\n,}"):
        yield from _string(match, name)
    elif "\n" in match[0] and '"' not in match[0]:
        value = text[start : start + 2000].partition("\n")[0].rstrip()
        if is_secret(name, value):
            yield Finding(start, start + len(value), name)


def _argument(match: Match, name: str) -> Iterator[Finding]:
    """The string in `os.getenv("DB_PASSWORD", "…")`. In other calls it may be a second name."""
    callee = match.string[max(match.start() - 12, 0) : match.start()]
    is_value = match["default"] or re.search(_SETTER, callee)
    for found in _string(match, name):
        if is_value or (names_secrets(name) and is_odd(found.values[0])):
            yield found


def _in_url(match: Match, label: str) -> Iterator[Finding]:
    """The password up to its own @, since the next string of a list may hold another."""
    password, start = re.split(r"""@[\w.:/?=&-]+["'][,:]""", match["text"])[0], match.start("text")
    if is_secret("password", password):
        yield Finding(start, start + len(password), label, (unescaped(password, PERCENT),))


def _token(match: Match, label: str) -> Iterator[Finding]:
    """The credentials of an Authorization header."""
    if not (is_words(match["text"]) or is_placeholder(match["text"])):
        yield Finding(*match.span("text"), label)


def _option(match: Match, name: str) -> Iterator[Finding]:
    """An option's argument, but no word of "use --password to log in" or of a usage line."""
    word, text = match["text"].rstrip(".,:;)]`\"'"), match.string
    before = text[max(match.start() - 200, 0) : match.start()].rpartition("\n")[2]
    is_last = re.match(r" +[-\\|>]| *(?:\n|$)", text[match.end() : match.end() + 3])
    in_sentence = re.search(r"(?i)\b(?:the|an?|use|with|pass|via|or|and|to) $", before)
    is_argument = is_last and word == match["text"] and not (word.isupper() or in_sentence)
    is_usage = re.fullmatch(r"[A-Z_]+=(?:[a-z]*|\.+)|requires", word)
    if not is_usage and (is_argument or not is_words(word)):
        yield from _word(match, name)


def _netrc(entry: Match, name: str) -> Iterator[Finding]:
    """The password of an entry with a host or a second field, unlike "the default password is"."""
    fields = list(re.compile(_NETRC_FIELD).finditer(entry.string, entry.end("host"), entry.end()))
    for field in fields if fields[1:] or "." in entry["host"] else ():
        if field["field"] == "password":
            yield from _word(field, name)


# Notations that give the secret's name.
NAME_RULES = (
    *(Rule("<", pattern, _xml) for pattern in _XML),
    Rule("value", _NAME_THEN_VALUE, _listed),
    Rule("(", _ARGUMENTS, _argument),
    Rule(" ", _OR_ELSE, _string),
    Rule(" = ", _UNPACKED, _string),
    Rule("${", _SHELL_DEFAULT, _plain),
    Rule('variable "', _TERRAFORM, _string),
    Rule("set", rf"\b(?:setx|setenv|config(?:ure)? set) {_NAME} {_WORD}", _option),
    Rule("env ", rf"(?m)^ENV {_NAME} +(?P<text>\S(?:.*\S)?)", _word),  # a Dockerfile
    Rule(" -", r"""(?<!\S)-(?P<name>[A-Z]\w{1,40}) (?=["'])""", _string),  # PowerShell
    Rule("requirepass ", rf"(?m)^(?P<name>requirepass) {_WORD}\r?$", _word),  # Redis
    Rule("**", r"\*\*(?P<name>[\w ]{1,40})(?::\*\*|\*\*:) `(?P<text>[^`\n]+)`", _plain),  # Markdown
    Rule("$ ", rf"(?m)^\$ {_NAME} +<(?:str|chr)> (?P<text>.*)", _strings),  # glimpse()
    Rule("  ", rf"(?m)^\d+ +{_NAME}  +(?P<text>\S+)", _numbered_row),
)
# Notations in which a password is known by its place.
LOGIN_RULES = (
    Rule("://", _URL, _in_url, "URL password"),
    Rule("bearer ", f"(?a){_BEARER}", _token, "bearer token"),
    Rule("authorization", f"(?a){_HEADER}", _token, "Authorization"),
    Rule("auth", rf"(?:[aA]uth(?:\s?=\s?)?|auth[\"']:\s?|\bauthenticate){_USER}", _string),
    Rule(".login(", rf"\.login{_USER}", _string),
    Rule("identified ", f"{_IDENTIFIED}(?=')", _string),
    Rule("password '", r"(?:PASSWORD|(?:with|encrypted) password) (?=')", _string),
    Rule("identified ", rf"{_SQL_USER}{_IDENTIFIED}(?P<text>{QUOTED}|[\w$#]+(?=[\s;]|$))", _word),
    Rule("password '", f"{_SQL_USER}password (?=')", _string),
    Rule("jdbc:oracle", r"jdbc:oracle:\w+:\w+/(?P<text>\S{1,200})@", _plain),
    Rule("-securestring", r"""(?i)ConvertTo-SecureString (?:-String )?(?=["'])""", _string),
    Rule("--", _OPTION, _option),
    Rule("mysql", rf"mysql\w{{0,8}} (?:[^\n]{{0,200}}? )??-p{_WORD}", _word),
    Rule("sshpass", rf"sshpass -p ?{_WORD}", _word),
    Rule("docker login", rf"docker login (?:[^\n]{{0,200}}? )??-p {_WORD}", _word),
    Rule("curl ", rf"{_CURL}[\w.@-]{{0,80}}:{_WORD}", _word),
    Rule("curl ", rf"""{_CURL}(["'])[\w.@-]{{0,80}}:(?P<text>.{{1,200}}?)\1(?!\S)""", _plain),
    Rule("password", _NETRC, _netrc),
    Rule("password", rf"(?<!\S)password\s+{_WORD}", _word, file="netrc"),
    Rule(":", _PGPASS, _plain),
    Rule(":", r"(?m)^(?:(?:[^:\\\n]|\\.)*:){4}(?P<text>[^\r\n]+)", _plain, file="pgpass"),
)
