"""The Python in a reply."""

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
    labelled = [code for language, code in fences if language in _PYTHON]
    return "\n\n".join(labelled or (code for language, code in fences if not language))
