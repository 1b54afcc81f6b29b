"""The words of a line that somebody typed."""

import re

# Not shlex: a backslash in a Windows path must stay, and a lone quote is just a character.
WORD = re.compile(r"""#.*|"([^"]*)"|'([^']*)'|(\S+)""")


def split_words(line: str) -> list[str]:
    """The words without their quotes, up to any comment."""
    return [match[match.lastindex] for match in WORD.finditer(line) if match.lastindex]
