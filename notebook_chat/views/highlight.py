"""Code in colour.

JupyterLab and nbconvert give Pygments' classes the theme's colours, trusted or not. The `color`
attribute yields to any style sheet, so it is the fallback elsewhere, in a few bytes a token.
"""

from functools import cache, lru_cache
from itertools import groupby
from typing import Any

from notebook_chat.views.safe import literal

# Only common lexers run, and only on code of a usual shape, because they backtrack on odd input.
LONGEST_CODE = 20_000
_LONGEST_LINE = 1000
_LANGUAGES = """
    bash bat c c# c++ cpp csharp css cython diff docker dockerfile fortran go haskell html ini java
    javascript js json jsx julia kotlin latex lua make makefile matlab perl php powershell py
    python python3 r ruby rust scala sh shell sql swift tex toml ts typescript xml yaml zsh
""".split()  # noqa: SIM905
_ALIASES = {"ipython": "python", "ipython3": "python", "yml": "yaml", "jsonl": "json"}
_TAGS = {
    "Token.Keyword": "<font class=k color=#2a2>",
    "Token.Operator.Word": "<font class=k color=#2a2>",
    "Token.Literal.String": "<font class=s color=#d54>",
    "Token.Literal.Number": "<font class=m color=#298>",
    "Token.Comment": "<font class=c color=#788>",
    "Token.Name.Tag": "<font color=#38d>",
    "Token.Generic.Inserted": "<font color=#2a2>",
    "Token.Generic.Deleted": "<font color=#d54>",
}


@lru_cache(maxsize=64)  # cached, as a streamed block is shown again when the reply ends
def highlighted(code: str, language: str) -> str:
    """Returns code as coloured HTML for the inside of a <pre>."""
    name = _ALIASES.get(language.lower(), language.lower())
    if (
        name not in _LANGUAGES
        or len(code) > LONGEST_CODE
        or max(map(len, code.split("\n"))) > _LONGEST_LINE
        or "\n" * 20 in code
    ):
        return literal(code)
    pieces = []
    for tag, tokens in groupby(_lexer(name).get_tokens(code), lambda token: _tag(token[0])):
        text = literal("".join([token[1] for token in tokens]))
        pieces.append(f"{tag}{text}</font>" if tag else text)
    return "".join(pieces).removesuffix("\n" * (not code.endswith("\n")))


@cache
def _lexer(name: str) -> Any:
    from pygments.lexers import get_lexer_by_name

    if name in ("py", "python", "python3"):
        return _python_lexer()
    # Every name is a built-in one, which Pygments finds without scanning for plugins.
    return get_lexer_by_name(name, stripnl=False)


@cache
def _python_lexer() -> Any:
    """Returns a Python lexer with a short pattern for names.

    Compiling Pygments' exact pattern is half the cost of first use.
    """
    from pygments.lexers.python import PythonLexer

    def lighter(rule: Any) -> Any:
        if isinstance(rule, tuple) and isinstance(rule[0], str):
            return (rule[0].replace(PythonLexer.uni_name, r"[^\W\d]\w*"), *rule[1:])
        return rule

    tokens = {state: list(map(lighter, rules)) for state, rules in PythonLexer.tokens.items()}
    return type("Lexer", (PythonLexer,), {"tokens": tokens})(stripnl=False)


@cache
def _tag(kind: object) -> str:
    return next((tag for name, tag in _TAGS.items() if str(kind).startswith(name)), "")
