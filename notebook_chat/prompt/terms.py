"""The words of a text, and the terms by which a word is found. No model and no download."""

import re
import unicodedata
from functools import lru_cache

# Scripts that put no spaces between words, or that join particles to them.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff]+")
_WORD = re.compile(r"\w+")
_PARTS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_ENDING = re.compile(r"(?<=...)(?:ie[sd]|ings?|e[sd]|ers?|ly|(?<!s)s)$")
_TAIL = re.compile(r"(?<=...)[eiy]$|(?<=..(.))\1$")
_STEM_LETTERS = 6  # cutting a word short stands in for a stemmer in other languages

_STOP_WORDS = frozenset(
    """a about after again all also am an and any are as at be been before being both but by can
    could did do does doing for from had has have he her here him his how i if in into is it its
    just me more most my no not of on or our out s she should so some such t than that the their
    them then there these they this those to too up us very was we were what when where which
    while who whom why will with would you your
    的 了 是 在 我 你 他 她 它 们 这 那 有 和 吗 呢 什 么 什么 我们 哪 个""".split()  # noqa: SIM905
)


def words_in(text: str) -> set[str]:
    """Its words as written. In a script without spaces, each character and each pair."""
    if text.isascii():
        return set(_WORD.findall(text))
    words = set(_WORD.findall(_UNSPACED.sub(" ", unicodedata.normalize("NFC", text))))
    for run in _UNSPACED.findall(text):
        words.update(run, map(str.__add__, run, run[1:]))
    return words


@lru_cache(maxsize=4096)
def terms_of(word: str) -> tuple[str, ...]:
    """A word's stem. An identifier gives itself and the stems of its parts."""
    if word.isdigit():
        return (word,)
    if not word.isascii():
        marked = unicodedata.normalize("NFKD", word) if word < "\u0e00" else word
        word = "".join(each for each in marked if not unicodedata.combining(each))
    is_plain = word.isalpha() and (word[1:].islower() or word.isupper() or not word.isascii())
    parts = [word] if is_plain else _PARTS.findall(word)
    stems = [_stem(part) for part in map(str.casefold, parts) if part not in _STOP_WORDS]
    return (*stems, word.casefold().replace("_", "")) if len(parts) != 1 else tuple(stems)


@lru_cache(maxsize=4096)
def _stem(word: str) -> str:
    if word.isdigit():
        return word
    return _TAIL.sub("", _TAIL.sub("", _ENDING.sub("", word)))[:_STEM_LETTERS]
