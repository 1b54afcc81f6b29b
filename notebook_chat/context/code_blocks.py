"""The Python in a reply."""

_PYTHON = ("", "python", "python3", "py", "py3", "ipython", "ipython3")


def python_blocks(markdown: str) -> str:
    """The code of the Python and unlabelled fences, with a blank line between them."""
    from markdown_it import MarkdownIt

    tokens = MarkdownIt("commonmark", {"html": False}).disable("inline").parse(markdown)
    blocks = (
        token.content.strip("\n")
        for token in tokens
        if token.type == "fence" and token.info.strip().partition(" ")[0].lower() in _PYTHON
    )
    return "\n\n".join(block for block in blocks if block.strip())
