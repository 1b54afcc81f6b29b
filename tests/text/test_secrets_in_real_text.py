"""The standard library's source and installed packages' descriptions hold next to no secrets.

Both differ from one installation to the next, and their examples have made-up passwords. So these
tests check what holds for any of them.
"""

import io
import re
import sysconfig
import tokenize
from importlib import metadata
from pathlib import Path

from notebook_chat.text.secrets import Secrets, mask
from notebook_chat.text.secrets.find import find_in_text

MENTION = re.compile(r"(?i)passw|secret|api.?key|token|credential")
NOT_THE_LIBRARY = {"site-packages", "dist-packages", "test", "tests", "idle_test"}


def library_sources():
    root = Path(sysconfig.get_path("stdlib"))
    paths = (p for p in root.rglob("*.py") if NOT_THE_LIBRARY.isdisjoint(p.relative_to(root).parts))
    return {path: path.read_text("utf-8", "replace") for path in sorted(paths)}


def lines_changed(text):
    """Those with a finding. A value that is also a word is then masked in others."""
    masked = mask(text, Secrets())[0]
    found = find_in_text(text) if masked != text else ()
    return {text.count("\n", 0, each.start) + 1 for each in found}


def lines_with_text(source):
    """Those that have a string or a comment."""
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    texts = (t for t in tokens if re.search("STRING|COMMENT", tokenize.tok_name[t.type]))
    return {number for token in texts for number in range(token.start[0], token.end[0] + 1)}


def test_the_standard_library_is_left_as_it_is_but_for_its_example_passwords():
    mentions, in_code, in_text = 0, [], []
    for path, source in library_sources().items():
        mentions += len(MENTION.findall(source))
        if changed := lines_changed(source):
            lines, texts = source.split("\n"), lines_with_text(source)
            for number in changed:
                (in_text if number in texts else in_code).append((path.name, lines[number - 1]))
    assert mentions > 500
    assert in_code == []
    assert len(in_text) <= 6, in_text


def test_descriptions_of_packages_are_left_as_they_are_but_for_their_example_passwords():
    texts = {each.name: each.read_text("METADATA") or "" for each in metadata.distributions()}
    changed = [
        (name, text.split("\n")[number - 1])
        for name, text in texts.items()
        for number in lines_changed(text)
    ]
    mentions = sum(len(MENTION.findall(text)) for text in texts.values())
    assert mentions > 100
    # An example has a string, a URL, a setting or a JWT; prose has none of them.
    example = re.compile(r"""["']|://|\w=\S|\beyJ""")
    assert [each for each in changed if not example.search(each[1])] == []
    assert len(changed) <= mentions / 30, changed
