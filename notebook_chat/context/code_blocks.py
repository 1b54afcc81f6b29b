"""The Python in a reply."""

import ast
import warnings

_PYTHON = ("python", "python3", "py", "py3", "ipython", "ipython3")


def python_blocks(markdown: str) -> str:
    """The code of the Python fences, or else of the unlabelled ones, with a blank line between."""
    from markdown_it import MarkdownIt

    tokens = MarkdownIt("commonmark", {"html": False}).disable("inline").parse(markdown)
    fences = [
        (token.info.strip().partition(" ")[0].lower(), token.content.strip("\n"))
        for token in tokens
        if token.type == "fence" and token.content.strip()
    ]
    if not fences:
        return _if_all_code(markdown.strip().removeprefix("`").removesuffix("`"))
    labelled = [code for language, code in fences if language in _PYTHON]
    return "\n\n".join(labelled or (code for language, code in fences if not language))


def _if_all_code(reply: str) -> str:
    """The reply if it is code without a fence. It must do something, since "Yes" parses too."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            nodes = ast.walk(ast.parse(reply))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ""
    acts = (ast.Call, ast.Assign, ast.AugAssign, ast.Import, ast.ImportFrom, ast.FunctionDef)
    return reply if any(isinstance(node, acts) for node in nodes) else ""
