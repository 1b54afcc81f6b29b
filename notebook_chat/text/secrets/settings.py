"""Values that are written after a secret name, as configuration files, code and reprs have them.

A text seldom says what it is, and may be a part of a file or several pasted together, so this
reads the forms that .env, INI, YAML, TOML, JSON and properties share, line by line.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property

from notebook_chat.text.secrets.code_lines import (
    is_among_code,
    is_expression,
    is_reference,
    line_end,
    name_in,
)
from notebook_chat.text.secrets.escapes import (
    BACKSLASH,
    DELIMITER,
    PERCENT,
    QUOTED,
    SINGLE_QUOTES,
    literal_at,
    string_spans,
    unescaped,
)
from notebook_chat.text.secrets.names import (
    CERTAIN,
    HINTS,
    Finding,
    is_placeholder,
    is_prose,
    is_readable,
    is_schema_key,
    is_secret,
    is_words,
    name_rank,
    names_secrets,
)
from notebook_chat.text.secrets.patterns import string_at

_CONFIGURATION = re.compile(
    r"(?:^|\.)(?:env|envrc|ini|cfg|cnf|conf|properties|ya?ml|toml|pypirc|npmrc|credentials)"
    r"(?:\.(?!py|js|ts)\w+)?$"
)
_HINT = re.compile(rf"(?:{'|'.join(HINTS)})[\w-]{{0,60}}(?![\w-])")
_TYPE = r": ?(?:str|bytes|string|String|SecretStr|Optional\[\w+\]|Final(?:\[\w+\])?)(?: ?\| ?None)?"
_SIGN = re.compile(
    rf"""(?P<close>["']\]?)?(?P<type>{_TYPE}(?= ?=))?"""
    r"(?P<sign>[ \t]{0,80}(?:<-(?=\s)|:=(?=\s)|=>(?=\s)|(?<!\s)=|=(?!=)|:(?!:\w|//))[ \t]{0,80})"
    r"""(?:(?:Secret(?:Str|Bytes)?\(|Field\(default=)(?=b?["']))?"""  # as pydantic wraps a value
)
_SPACE_SIGN = re.compile(r"(?P<close>)(?P<type>)(?P<sign>[ \t]{1,80})")
# What may stand before a setting on its line: comment and list marks, a diff's, and commands.
_LEAD = re.compile(
    r"[ \t#;>*+!/-]*(?:\d+[:\t ] *|[\w./-]*\.\w+:(?:\d+:)?)?"
    r"(?:(?:\$ )?(?:export|set|SET|ENV|ARG|%env|%set_env|readonly) +|\$env:)?[\"']?"
)
_YAML_MARKS = re.compile(r"(?:(?:&[a-z][\w-]*|!!(?:str|binary)) +)+")
_COMMENT = re.compile(r"\s(?:#|;|//)")
_AFTER_A_STRING = re.compile(
    r"[)\]}]*(?:[,;]?\s*$|[,;]?\s+\S|[,;] ?(?:[\"'{]|\w{2,}[=:])|\.\w{3,}\()|\s*/?>"
)
# The next field of a connection string or a query.
_NEXT_FIELD = re.compile(
    r"(?i)[;& ](?:amp;)?(?:user(?: ?(?:name|id))?|uid|host|server|port|database|dbname|driver|"
    r"encrypt|ssl\w*|trust\w*|timeout|data source|initial catalog|endpoint\w*|grant_type|scope)="
)
_ANY_FIELD = re.compile(r"[;&](?:amp;)?[A-Za-z][a-z_]*(?: ?[A-Z][a-z]+)*=")
_SETTING = re.compile(r"[ \t-]*[\w.\"'-]+(?: ?= ?[^\s=]|:(?: |$))")
_SIMPLE_SETTING = re.compile(rf"(?m)^[ \t-]*[a-z][\w.-]*:(?: +(?:\S+|{QUOTED}))? *$")
# A mapping from a table's columns to their types, new names or aggregates.
_BY_COLUMN = re.compile(r"(?:columns=|dtypes?=|schema=|(?:rename|astype|agg|cast)\()\{[^{}]*$")
# A string that belongs to the name before, as "me" does in `user, password = "me", "…"`.
_FIRST_OF_TWO = re.compile(rf" = (?:{QUOTED}), [\"']")
_ITEM = re.compile(rf"\s*(?:(?P<key>{QUOTED}|\w+)\s*:\s*)?")
_SCALAR = re.compile(r"[\w.+-]+")


class SettingsReader:
    """Finds the secret settings of one text. `file` is the name of its file, if it has one."""

    def __init__(self, text: str, file: str) -> None:
        self.text, self.file = text, file
        self.is_configuration = bool(_CONFIGURATION.search(file))
        self.examined = 0  # where the last value ended; going on from there keeps time linear

    @cached_property
    def strings(self) -> list[tuple[int, int]]:
        return list(string_spans(self.text))

    @cached_property
    def string_ends(self) -> set[int]:
        return {end for _, end in self.strings}

    @cached_property
    def first_section(self) -> int:
        section = re.search(r"(?m)^\[[A-Za-z][\w .:\"-]{0,80}\][ \t\r]*$", self.text)
        return section.start() if section else len(self.text)

    def read(self, lowered: str, *, in_strings: bool) -> Iterator[Finding]:
        """The secrets, given the text in small letters.

        Without `in_strings`, settings inside a string are left to a caller that reads each string.
        """
        text = self.text
        for hint in _HINT.finditer(lowered):
            sign = _SIGN.match(text, hint.end())
            if not sign and self.file.endswith((".properties", ".conf")):
                sign = _SPACE_SIGN.match(text, hint.end())
            if not sign:
                continue
            before = text[max(hint.start() - 200, 0) : hint.start()].rpartition("\n")[2]
            lead, path = _split_name(before, text[hint.start() : hint.end()])
            last = path.rpartition(".")[2]
            name = last if name_rank(last) >= name_rank(path) else path
            if not name_rank(name) or hint.start() < self.examined:
                continue
            if lead.endswith("${") or (sign["close"] and _BY_COLUMN.search(lead)):
                continue
            if _FIRST_OF_TWO.match(text, hint.end()) and lead.endswith(", "):
                continue
            starts_line = len(before) < 200 and _LEAD.fullmatch(lead)
            is_item = lead.endswith(("- '", '- "'))  # as Docker Compose lists variables
            if starts_line and (is_item or (lead[-1:] in ("'", '"')) == bool(sign["close"])):
                yield from self._line(name, path, lead, sign)
            elif sign["sign"].strip() and (in_strings or not self._is_in_string(sign)):
                yield from self._inline(name, lead, sign)

    def _is_in_string(self, sign: re.Match[str]) -> bool:
        """Whether the sign is inside a string whose closing quote is no part of the value."""
        at = bisect_left(self.strings, (sign.start(), 0))
        end = self.strings[at - 1][1] if at else 0
        return end > sign.end() and bool(DELIMITER.match(self.text, end + 1))

    def _line(self, name: str, path: str, lead: str, sign: re.Match[str]) -> Iterator[Finding]:
        """A setting that begins its line: all the rest is its value, unless that is code."""
        text, start = self.text, sign.end()
        stop = line_end(text, start)
        is_yaml = sign["sign"].strip() == ":"
        if is_yaml and (marks := _YAML_MARKS.match(text, start, stop)):
            start = marks.end()
        rest = text[start:stop].rstrip()
        if lead[-1:] in ("'", '"') and not sign["close"]:
            rest = rest.removesuffix(lead[-1])
        literal = literal_at(text, start)
        if literal and _may_follow_string(text[literal.after : line_end(text, literal.after)]):
            yield from self._string(name, start)
            return
        if rest[:1] in ("[", "{", "(") and (items := list(self._items(name, start))):
            yield from items
            if is_readable(re.sub(QUOTED, "", rest)):
                return
        if not rest or re.fullmatch(r"[|>][+\d-]{0,2}|!vault \|", rest):
            yield from self._block(name, stop, len(lead), is_text=bool(rest))
            return
        value = _without_comment(rest)
        if sign["close"] and _SCALAR.fullmatch(value[:-1]) and value[-1] == ",":
            yield from self._inline(name, f"{lead[:-1]},", sign)
            return
        is_script = lead.strip().startswith("--") or _NEXT_FIELD.search(value)
        if is_script and not self.is_configuration and not is_yaml:
            yield from self._inline(name, f"{lead};", sign)
            return
        if not self.is_configuration and not self._is_data(value, path, lead, sign, stop):
            return
        may_go_on = value == rest and (is_secret(name, value) or not is_words(value))
        end = self._continued(stop, len(lead), rest) if may_go_on else stop
        if end > stop:
            value = text[start:end].rstrip()
        is_quoted = len(value) > 2 and value[0] == value[-1] in "\"'"
        start, value = (start + 1, value[1:-1]) if is_quoted else (start, value)
        is_sentence = not is_yaml and name_rank(name) == CERTAIN and is_prose(value)
        if is_secret(name, value) or (is_sentence and not is_quoted):
            self.examined = start + len(value)
            joined = re.sub(r"\\\n\s*", "", value)
            readings = (
                unescaped(joined, BACKSLASH),
                unescaped(joined, SINGLE_QUOTES),
                joined.replace("%%", "%"),
                re.split(r"\s#", value)[0],
            )
            yield Finding(start, self.examined, name, readings)

    def _is_data(self, value: str, path: str, lead: str, sign: re.Match[str], end: int) -> bool:
        """Whether an unquoted value is a setting's, and neither code nor prose."""
        variable, kind = name_in(value), sign["sign"].strip()
        if is_expression(value) or is_reference(variable):
            return False
        is_tight = sign["sign"] == "=" and not sign["close"]
        is_indented = lead[:1].isspace() and "-" not in lead
        if is_tight and path.isupper() and not (variable and is_indented and value[-1] in ",)"):
            return True
        if not (variable or is_readable(value)):
            return True
        start = sign.start() - len(path) - len(lead)
        is_code = sign["type"] or kind not in ("=", ":") or path.startswith(("self.", "this."))
        if is_code or is_among_code(self.text, start, end):
            return not (variable or " " in value or is_words(value.rstrip(".,")))
        if variable and value[-1] in ",;)" and (is_indented or not is_tight or value[-1] == ","):
            return False
        if kind == ":":
            if sign["sign"] == ":" and "\n" not in self.text and is_words(value):
                return False
            if not (is_prose(value) or (path[0].isupper() and " " in value and not path.isupper())):
                return True
            above = self.text[max(start - 200, 0) : max(start - 1, 0)].rpartition("\n")[2]
            below = self.text[end + 1 : end + 200].partition("\n")[0]
            return any(
                " " in each.strip() and _SIMPLE_SETTING.match(each) for each in (above, below)
            )
        if self.first_section < start or (is_tight and not is_indented):
            return True
        if not is_words(variable):
            return not is_prose(value) or "phrase" in path.lower()
        if variable != value:
            return "phrase" in path.lower()
        is_plain = len(variable) > 3 and not re.search("[_.]", variable)
        return is_plain and not (is_indented or name_rank(variable))

    def _continued(self, end: int, column: int, first: str) -> int:
        """Where a value ends that may go on: after a backslash, in quotes, or further indented."""
        text = self.text
        quote = first[0] if first[0] in "\"'" and first.count(first[0]) == 1 else ""
        position, previous = end, first
        for _ in range(200):
            following = line_end(text, position + 1)
            line = text[position + 1 : following]
            if not line.strip() or _SETTING.match(line) or line.lstrip()[0] in "#;[" * (not quote):
                break
            position = following
            is_escaped = (len(previous) - len(previous.rstrip("\\"))) % 2
            if quote and line.rstrip().endswith(quote):
                return position
            if is_escaped or _indent(line) > column:
                end = position
            elif not quote:
                break
            previous = line
        return end

    def _block(self, name: str, end: int, column: int, *, is_text: bool) -> Iterator[Finding]:
        """The lines below a key: YAML's block of text, its list, or its value on the next line."""
        text = self.text
        while end < len(text) and (is_text or names_secrets(name)):
            start, end = end + 1, line_end(text, end + 1)
            line = text[start:end].rstrip()
            is_item = line.lstrip().startswith("- ")
            if line and _indent(line) + is_item <= column:
                return
            value = line.lstrip() if is_text else line.lstrip().removeprefix("- ")
            if not is_text:
                numbered = re.match(r"\d+: |value: ", value)
                value = value[numbered.end() :] if numbered else value
                is_code = is_expression(value) or (name_in(value) and value[-1] in ",;")
                if not line or _SETTING.match(value) or is_code or is_prose(value):
                    return
            self.examined = end
            if is_secret(name, value):
                value_start = start + len(line) - len(value)
                literal = literal_at(value, 0)
                readings = literal.values if literal else ()
                yield Finding(value_start, value_start + len(value), name, readings)

    def _inline(self, name: str, lead: str, sign: re.Match[str]) -> Iterator[Finding]:
        """A setting inside a line, where an unquoted value ends at a space or at the next field."""
        text, start = self.text, sign.end()
        if literal_at(text, start):
            # A quote that ends a string opens no value, as in input("Password: ").
            if sign["close"] or start not in self.string_ends:
                yield from self._string(name, start)
            return
        if text[start : start + 1] in ("[", "{", "(") and (items := list(self._items(name, start))):
            yield from items
            return
        is_tight = sign["sign"] == "=" and not sign["close"]
        is_field = is_tight and (lead[-1:] in (";", "?", "&") or lead.endswith("--"))
        is_phrase = is_tight and name.isupper() and "PHRASE" in name
        pattern = r"[^\n]{1,500}" if is_phrase else r"\{[^\n]{1,200}?\}(?=;|$)|\S{1,500}"
        in_braces = (
            sign["sign"] == ": " and not sign["close"] and re.search(r"\{(?:.*, )? ?$", lead)
        )
        pattern = r"[^,{}\n]{0,500}[^,{}\s]" if in_braces else pattern  # YAML on one line
        if start in self.string_ends or not (word := re.compile(pattern).match(text, start)):
            return
        value = word[0]
        ends = (at for at in range(len(value)) if value[at] in "\"'`")
        closing = next((at for at in ends if start + at in self.string_ends), None)
        if closing is not None and re.fullmatch(r".(?:[,;:.)\]}]\S*)?", value[closing:]):
            value = value[:closing]
        field = (_ANY_FIELD if is_field else _NEXT_FIELD).search(text[start : word.end() + 20])
        value = value[: field.start()] if field else value
        self.examined = start + len(value) - 60
        if is_expression(text[start : start + 200].partition("\n")[0]) or is_expression(value):
            return
        closers = ")]}" if re.search(r"[(\[{]", lead) else ""
        trimmed = value.rstrip(";" if is_field else f",;.?:`{closers}")
        is_setting = is_field or (
            is_tight
            and not re.search(r"[(,] *$", lead)
            and (name.isupper() or re.search(r"\w=[^\s,]+ $", lead[-40:]))
        )
        if is_reference(name_in(trimmed)) or is_placeholder(value) or is_placeholder(value[:-1]):
            return
        is_setting = is_setting or bool(in_braces and self.is_configuration)
        if (is_setting or _is_literal(trimmed, lead)) and is_secret(name, trimmed):
            readings = (unescaped(trimmed, PERCENT), trimmed.strip("{}"))
            yield Finding(start, start + len(trimmed), name, readings)

    def _string(self, name: str, position: int) -> Iterator[Finding]:
        for found in string_at(self.text, position, name):
            self.examined = found.end + 1
            yield found

    def _items(self, name: str, position: int) -> Iterator[Finding]:
        """The strings of a flat list or mapping, as a table's column is in JSON."""
        text, is_schema = self.text, False
        while names_secrets(name) and (item := _ITEM.match(text, position + 1)):
            key = (item["key"] or "").strip("\"'")
            is_schema = is_schema or is_schema_key(key)
            if literal := literal_at(text, item.end()):
                position = literal.after
                if key in ("value", "default") or not (is_schema or name_rank(key)):
                    yield from self._string(name, item.end())
                elif name_rank(key):
                    yield from self._string(key, item.end())
            elif scalar := _SCALAR.match(text, item.end()):
                position = scalar.end()
            else:
                return
            if text[position : position + 1] != ",":
                return


def _split_name(before: str, ending: str) -> tuple[str, str]:
    """What stands before the name on its line, and the name with any dots in it."""
    lead = before[: len(before) - len(re.split(r"[^\w.-]", before[:-101:-1], maxsplit=1)[0])]
    name = before[len(lead) :] + ending
    if owner := re.search(r"(?i)\b(?:api|secret|access|private|auth|client) $", lead[-9:]):
        lead, name = lead[: -len(owner[0])], owner[0] + name
    bare = name.lstrip("-.")
    return lead + name[: len(name) - len(bare)], bare


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _may_follow_string(rest: str) -> bool:
    """Whether that may follow a string. If not, the quotes are a part of the value."""
    code = re.split(r"\s#", re.sub(QUOTED, '""', rest[:400]))[0]
    return bool(_AFTER_A_STRING.match(code)) and is_readable(code)


def _without_comment(rest: str) -> str:
    """The value without a comment. Only words count as one, since some formats have none."""
    mark = _COMMENT.search(rest)
    comment = rest[mark.end() :] if mark else ""
    is_note = re.match(r" [^\W\d_]{2,}(?:[ :,.]|$)|[^\W\d_]{3,} \w", comment)
    return rest[: mark.start()].rstrip() if mark and is_note and is_readable(comment) else rest


def _is_literal(value: str, lead: str) -> bool:
    """Whether an unquoted value inside a line is neither a word nor a piece of code."""
    if len(value) < 6 or not value.isascii():
        return False
    if not is_readable(value):
        return True
    if is_words(value.strip("!*`'\"()<>")) or re.search(r"[(\[{%<=,]", value):
        return False
    return not (name_in(value) and (re.search(r"[_.]", value) or re.search(r"[(,] *$", lead)))
