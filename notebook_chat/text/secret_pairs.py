"""Secrets whose name is an XML tag, or is itself a value that stands before them."""

import re
from collections.abc import Iterator

from notebook_chat.text.escapes import MARKUP, unescaped
from notebook_chat.text.literals import literal_at
from notebook_chat.text.secret_names import (
    Finding,
    is_odd,
    is_secret,
    name_rank,
    names_secrets,
)

_CONTENT = r"(?:\s*<!\[CDATA\[(?P<data>(?:(?!\]\]>|<!\[CDATA).)*)\]\]>\s*|(?P<text>[^<]*))</"
_NAMED = r"""\b(?i:name|key)=["'](?P<name>[\w.:-]{1,80})["']"""
_XML = (
    rf"<(?:\w{{1,40}}:)?(?P<name>[\w.-]{{1,80}})(?:\s[^<>]{{0,300}})?(?<!/)>{_CONTENT}"
    r"(?:\w{1,40}:)?(?P=name)>",
    rf"{_NAMED}[^<>]{{0,200}}(?<!/)>(?:\s*<value>)?{_CONTENT}(?:entry|prop\w*|value|\w*param\w*|"
    r"setting|string|option|item)>",
    rf"<(?:[\w-]{{0,20}}name|key)>(?P<name>[\w.:-]{{1,80}})</[\w-]{{1,24}}>\s*"
    rf"<(?:[\w-]{{0,20}}value|string)>{_CONTENT}",
    rf"""{_NAMED}[^<>]{{0,200}}?\s(?i:value)=(["'])(?P<text>(?:(?!\2)[^<])*)\2(?P<data>(?!))?""",
    r"""\s(?i:value)=(["'])(?P<text>(?:(?!\1)[^<])*)\1\s{1,80}(?P<data>(?!))?""" + _NAMED,
)
# As Kubernetes and ECS list a program's environment.
_NAME_THEN_VALUE = (
    r"""\b(?i:name|key)["']?(?:: ?| = )["']?(?P<name>[\w.-]{1,80})["']?,?\s{0,80}"""
    r"""["']?(?i:value)["']?(?:: ?| = )"""
)
_ARGUMENTS = (
    r"""\(\s{0,40}["']-{0,2}(?P<name>[\w.-]{1,80})["'],\s{0,40}"""
    r"""(?P<default>(?:\w{1,20}=[\w.]{1,20},\s{0,40}){0,3}(?:default|fallback) ?= ?)?"""
    r"""(?=[rb]?["'])"""
)
_OR_ELSE = r"""["'.](?P<name>\w{1,80})(?:["'][)\]])? (?:or|\|\||\?\?) (?=["'])"""
_SHELL_DEFAULT = r"\$\{(?P<name>\w{1,80}):[-=]?(?P<text>[^{}\n?][^{}\n]*)\}"
_SETTER = r"(?i)(?:env|get|set|setdefault|put|define|property|config|option|header)$"


def pairs(text: str) -> Iterator[Finding]:
    if "</" in text or "/>" in text:
        yield from _in_xml(text)
    if "alue" in text:
        yield from _listed(text)
    yield from _in_calls(text)
    for match in re.finditer(_SHELL_DEFAULT, text) if "${" in text else ():
        if is_secret(match["name"], match["text"]):
            yield Finding(*match.span("text"), match["name"])


def _in_xml(text: str) -> Iterator[Finding]:
    for pattern in _XML:
        for match in re.finditer(pattern, text):
            group = "text" if match["data"] is None else "data"
            written = match[group].strip()
            value = written if group == "data" else unescaped(written, MARKUP)
            if is_secret(match["name"], value):
                start = match.end(group) - len(match[group].lstrip())
                yield Finding(start, start + len(written), match["name"], (value,))


def _listed(text: str) -> Iterator[Finding]:
    position = 0
    while match := re.compile(_NAME_THEN_VALUE).search(text, position):
        position, name = match.end(), match["name"]
        if not name_rank(name):
            continue
        literal = literal_at(text, position)
        if literal and not text[literal.after : literal.after + 1].strip(" \n,}"):
            start, end, values = literal.start, literal.end, literal.values
        else:
            value = text[position : position + 2000].partition("\n")[0].rstrip()
            values = (value if "\n" in match[0] and '"' not in match[0] else "",)
            start, end = position, position + len(value)
        if is_secret(name, values[0]):
            position = end
            yield Finding(start, end, name, values)


def _in_calls(text: str) -> Iterator[Finding]:
    """As `os.getenv("DB_PASSWORD", "…")`. In other calls and in tuples it may be a second name."""
    for match in re.finditer(_ARGUMENTS, text):
        name = match["name"]
        literal = literal_at(text, match.end()) if name_rank(name) else None
        if literal and not literal.is_template and is_secret(name, literal.value):
            callee = text[max(match.start() - 12, 0) : match.start()]
            is_value = match["default"] or re.search(_SETTER, callee)
            if is_value or (names_secrets(name) and is_odd(literal.value)):
                yield Finding(literal.start, literal.end, name, literal.values)
    for match in re.finditer(_OR_ELSE, text):
        literal = literal_at(text, match.end()) if name_rank(match["name"]) else None
        ends_there = literal and re.match(r"[),;\n]|$", text[literal.after : literal.after + 1])
        if literal and ends_there and is_secret(match["name"], literal.value):
            yield Finding(literal.start, literal.end, match["name"], literal.values)
