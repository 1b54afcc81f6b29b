"""Counts, lists and suggestions in the words of a message."""

from collections.abc import Iterable


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def ordinal(number: int) -> str:
    ending = {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{'th' if 11 <= number % 100 <= 13 else ending}"


def some(names: Iterable[str], most: int = 5) -> str:
    """The first few, and how many more there are."""
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def did_you_mean(word: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """A sentence to add to a message, if some known word is close."""
    from difflib import get_close_matches

    close = get_close_matches(word[:40], known, n=1, cutoff=likeness)
    return f" Did you mean {close[0]}?" if close else ""
