"""Whether a value or the lines round it are code, in a text that may be anything."""

import re

from notebook_chat.text.secrets.escapes import QUOTED
from notebook_chat.text.secrets.names import is_readable, is_words, name_rank

_REACH = 500  # characters on each side of a line
_NAME = r"[A-Za-z_]\w*(?:(?:\??\.|::|->)[A-Za-z_]\w*)*"
_START = re.compile(rf"(?:(?:await|new|not|yield|lambda|typeof) |[$&*]{{1,2}})?({_NAME})(.*)")
_CALL = re.compile(r"[(\[].*(?:[)\]}(\[{,;:\\]|[)\]]\.\w+|[)\]] [^`#$]+)|[(\[]")
_OPERATION = re.compile(r" (?:[-+*/%|?]|\|\||\?\?|&&|[=!]==?|<<) \S.*| [-+%|\\]")
_BRACKETS = re.compile(r"""[(\[{](?:[\w"*(\[{ ][\w\s",.:=*+%()\[\]{}-]*[)\]},(\[{];?)?|\(\)|\\""")
_STATEMENT = re.compile(
    r"(?m)^[ \t]*(?:(?:async )?def \w+\(|class \w+[(:]|import [\w.]+|from [\w.]+ import |"
    r"(?:if|elif|while|for|with|except) .*[:{]$|(?:else|try|except|finally):$|"
    r"(?:return|raise|assert|const|let|var) \S|>>> |(?:self|this)\.\w|@\w+[\w.]*\(|"
    r'"""|(?:Args|Arguments|Parameters|Attributes|Returns):$|'
    r"(?:[\w.]+(?:, \w+)* (?:=|<-) )?[a-zA-Z_][\w.]{2,}\((?:.*[),(\[{];?)?$)"
)


def line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end


def _without_strings(code: str) -> str:
    return re.split(r"\s(?:#|//) ", re.sub(QUOTED, '""', code[:400]))[0].rstrip()


def is_expression(value: str) -> bool:
    """Whether it is a call, an index, an operation or a collection, all with readable names."""
    code = _without_strings(value)
    if not is_readable(code):
        return False
    if re.match(r"\d+, \w|[A-Z]\w+(?:\[.*\])? = \S", code):  # a tuple, or an annotation
        return True
    if start := _START.fullmatch(code):
        is_call = len(start[1]) > 2 and _CALL.fullmatch(start[2]) and _is_balanced(start[2])
        return bool(is_call or (_OPERATION.fullmatch(start[2]) and is_words(start[1])))
    return bool(_BRACKETS.fullmatch(code)) and _is_balanced(code)


def _is_balanced(code: str) -> bool:
    """Whether the brackets close, or stay open on a line that ends as continued code does."""
    is_open = sum(map(code.count, "([{")) > sum(map(code.count, ")]}"))
    return not re.search(r"[`~^]|\w[$@#]", code) and (not is_open or code[-1] in "([{,\\")


def name_in(value: str) -> str:
    """The variable or attribute that the value could be, with any closing signs; or nothing."""
    start = _START.fullmatch(_without_strings(value))
    is_name = start and re.fullmatch(r"[,;:)\]}]*|[,;] .*| (?:or|and|if|is|in|as) .*", start[2])
    return start[1] if start and is_name and is_readable(start[0]) else ""


def is_reference(name: str) -> bool:
    """Whether the name is an attribute that holds a secret, such as `args.password`."""
    owner, _, last = name.rpartition(".")
    is_usual = re.match(r"(?:self|this|args|os|process|settings|config|cfg|env|var)\.", name)
    return bool(owner and (is_usual or (is_words(name) and name_rank(last))))


def is_among_code(text: str, start: int, end: int) -> bool:
    """Whether a statement stands in the same paragraph as the line from `start` to `end`."""
    above = re.split(r"\n\s*\n|```", text[max(start - _REACH, 0) : start])[-1]
    below = re.split(r"\n\s*\n|```", text[end : end + _REACH])[0]
    return bool(_STATEMENT.search(above) or _STATEMENT.search(below))
