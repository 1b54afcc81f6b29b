"""Everyday TeX as MathML, which a browser typesets with no script and no network."""

import re
import unicodedata
from contextlib import suppress

from notebook_chat.views import tex
from notebook_chat.views.safe import literal

_TOKEN = re.compile(r"\\(?:begin|end)\{[A-Za-z*]+\}|\\\\\[[\w.]+\]|\\[A-Za-z]+\*?|\\.|.")
_ENDS = ("}", "&", "\\\\", "\\right", "\\end{")
_SCRIPTS = {"_": "msub", "^": "msup", "^_": "msubsup"}
_LIMITS = {"_": "munder", "^": "mover", "^_": "munderover"}


def mathml(source: str, *, display: bool) -> str:
    """A formula that is beyond this reader is shown as its source."""
    with suppress(LookupError, RecursionError):
        reader = _Reader(source)
        body = reader.table("")
        if not reader.tokens:
            return f"<math{' display=block' * display}>{body}</math>"
    return f"<code>{literal(source)}</code>"


def _tag(name: str, *children: str) -> str:
    return f"<{name}>{''.join(children)}</{name.split()[0]}>"


def _operator(sign: str, stretchy: bool = False) -> str:
    return _tag(f"mo stretchy={str(stretchy).lower()}", literal(sign)) if sign else ""


def _fenced(opener: str, body: str, closer: str) -> str:
    return _tag("mrow", _operator(opener, True), body, _operator(closer, True))


def _in_alphabet(letter: str, alphabet: str) -> str:
    """Unicode has such letters under three kinds of name."""
    plain = re.sub("LATIN |GREEK |LETTER ", "", unicodedata.name(letter, ""))
    older = alphabet.replace("FRAKTUR", "BLACK-LETTER")
    for name in (f"MATHEMATICAL {alphabet} {plain}", f"{older} {plain}"):
        with suppress(KeyError):
            return unicodedata.lookup(name)
    return letter


class _Reader:
    def __init__(self, source: str) -> None:
        self.tokens = _TOKEN.findall(source)[::-1]
        self._alphabet = ""

    def _peek(self) -> str:
        while self.tokens and self.tokens[-1] == " ":
            self.tokens.pop()
        return self.tokens[-1] if self.tokens else ""

    def _take(self, expected: str = "") -> str:
        if not self._peek().startswith(expected):
            raise LookupError(expected)
        return str(self.tokens.pop())

    def table(self, environment: str) -> str:
        rows = [[self._row()]]
        while self._peek().startswith(("&", "\\\\")):
            if self._take() != "&":
                rows.append([])
            rows[-1].append(self._row())
        if len(rows) == len(rows[0]) == 1:
            return rows[0][0]
        kind = "aligned" if environment.startswith(("align", "split")) else environment.rstrip("*")
        cells = (_tag("mtr", *(_tag("mtd", cell) for cell in row)) for row in rows)
        return _tag(f'mtable class="{kind}"', *cells)

    def _row(self, until: str = "") -> str:
        items = []
        while (token := self._peek()) and token != until and not token.startswith(_ENDS):
            items.append(self._scripted())
        return _tag("mrow", *items)

    def _scripted(self) -> str:
        name = self._peek()[1:].rstrip("*")
        base = "<mrow></mrow>" if self._peek() in "^_" else self._atom()
        while self._peek() in ("\\limits", "\\nolimits"):
            self._take()
        scripts: dict[str, str] = {}
        while (sign := self._peek()) in ("^", "_") and sign not in scripts:
            self._take()
            scripts[sign] = self._atom()
        if scripts:
            stacked = name in tex.LARGE_OPERATORS or name in tex.LIMITS or name.endswith("rbrace")
            tag = (_LIMITS if stacked else _SCRIPTS)["".join(sorted(scripts))]
            base = _tag(tag, base, scripts.get("_", ""), scripts.get("^", ""))
        return base

    def _text(self) -> str:
        self._take("{")
        words = []
        while (token := self.tokens.pop()) != "}":
            if token in "{$^" or token[1:].isalpha():
                raise LookupError(token)
            words.append(" " if token[1:] in tex.SPACES else token[-1])
        return literal("".join(words)).replace(" ", "\N{NO-BREAK SPACE}")

    def _delimiter(self) -> str:
        token = self._take()
        return tex.OPERATORS[token[1:]] if token[1:] else token.strip(".")

    def _atom(self) -> str:
        token = self._take()
        if token == "{":
            group = self._row()
            self._take("}")
            return group
        if token.startswith("\\begin{"):
            name = token[7:-1]
            if name == "array":
                self._text()
            body = self.table(name)
            self._take("\\end{")
            opener, closer = tex.ENVIRONMENTS[name]
            return _fenced(opener, body, closer)
        if token[1:]:
            return self._command(token[1:].rstrip("*"))
        if token.isalnum() or token == ".":
            return self._letter(token)
        return _operator({"-": "−", "'": "′", "*": "∗", "~": " "}.get(token, token))

    def _letter(self, letter: str) -> str:
        shown = _in_alphabet(letter, self._alphabet) if self._alphabet else letter
        return _tag("mn" if letter in "0123456789." else "mi", shown)

    def _command(self, name: str) -> str:
        if name in tex.LETTERS:
            return self._letter(tex.LETTERS[name])
        if sign := tex.OPERATORS.get(name) or tex.LARGE_OPERATORS.get(name):
            return _operator(sign)
        if name in tex.FUNCTIONS or name == "operatorname":
            word = name.replace("bmod", "mod") if name in tex.FUNCTIONS else self._text()
            return _tag("mo lspace=.1em rspace=.17em movablelimits=true", word)
        if name in tex.SPACES or name in tex.HINTS:
            return _tag(f"mspace width={tex.SPACES.get(name, 0)}em")
        if name in tex.TEXTS:
            return _tag("mtext", self._text())
        if name in tex.ACCENTS:
            accent = _operator(tex.ACCENTS[name], name.startswith(("wide", "over")))
            return _tag("mover accent=true", self._atom(), accent)
        if name in tex.ALPHABETS:
            outer, self._alphabet = self._alphabet, tex.ALPHABETS[name]
            letters, self._alphabet = self._atom(), outer
            return letters
        return self._structure(name)

    def _structure(self, name: str) -> str:
        match name:
            case "frac" | "dfrac" | "tfrac" | "cfrac":
                return _tag("mfrac", self._atom(), self._atom())
            case "binom" | "dbinom" | "tbinom":
                return _fenced("(", _tag("mfrac linethickness=0", self._atom(), self._atom()), ")")
            case "sqrt" if self._peek() == "[":
                self._take()
                degree = self._row("]")
                self._take("]")
                return _tag("mroot", self._atom(), degree)
            case "sqrt":
                return _tag("msqrt", self._atom())
            case "left":
                opener, body = self._delimiter(), self._row()
                self._take("\\right")
                return _fenced(opener, body, self._delimiter())
            case "overset" | "stackrel" | "underset":
                script = self._atom()
                return _tag("munder" if name == "underset" else "mover", self._atom(), script)
            case "underbrace" | "underline":
                sign = "⏟" if name == "underbrace" else "_"
                return _tag("munder", self._atom(), _operator(sign, True))
            case "boxed":
                return _tag("mrow class=boxed", self._atom())
            case "tag":
                return _tag("mtext", f"\N{EM SPACE}({self._text()})")
        raise LookupError(name)
