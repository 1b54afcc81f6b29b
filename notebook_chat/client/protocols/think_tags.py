"""Reasoning that a model writes into its text, where the server does not take it out.

A reply may also be about such tags. In doubt it stays whole, as to lose answer text is worse.
"""

import re
from typing import Literal

_CLOSING = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "[THINK]": "[/THINK]",
}
_SENTENCE_END = r"(?<!\.)[.!?。！？][\"')]?"
_SENTENCE_GOES_ON = r" +[a-z(]|[,.;:)]"  # what follows a tag that is a word in a sentence


class ThinkTags:
    """Parts the two as they stream, so that a reply that is cut short keeps them apart too."""

    def __init__(self) -> None:
        self._place: Literal["before", "inside", "after", "text"] = "before"
        self._held = ""  # what may be the start of a tag
        self._opening = ""
        self._gap = ""  # the space after the closing tag

    def feed(self, piece: str) -> tuple[str, str]:
        """The reasoning and the text, as far as they can be told by now."""
        if self._place == "text":
            return "", piece
        rest, self._held, reasoning, blank = self._held + piece, "", "", ""
        if self._place == "before":
            head = rest.lstrip()
            blank, rest = rest.removesuffix(head), head
            if opening := next(filter(head.startswith, _CLOSING), ""):
                self._place, self._opening, rest = "inside", opening, head.removeprefix(opening)
            elif any(tag.startswith(head) for tag in _CLOSING):
                self._held, rest = head, ""
            else:
                self._place = "text"
        if self._place == "inside":
            reasoning, rest = self._inside(rest)
        if self._place == "after":
            self._gap = (self._gap + rest.removesuffix(rest.lstrip()))[:100]
            if rest := rest.lstrip():
                self._place = "text"
        return reasoning, blank + rest

    def _inside(self, text: str) -> tuple[str, str]:
        closing = _CLOSING[self._opening]
        reasoning, closed, rest = text.partition(closing)
        if closed:
            self._place = "after"
        elif (tag := reasoning.rfind(closing[0], -len(closing))) >= 0:
            reasoning, self._held = reasoning[:tag], reasoning[tag:]
        return reasoning, rest

    def settle(self, reasoning: str, text: str, *, whole: bool) -> tuple[str, str]:
        """The two, once nothing more will come. `whole`: the model ended its reply itself."""
        if not self._opening:
            text += self._held
            return (reasoning, text) if reasoning else opened_by_template(text, whole=whole)
        answer = text.lstrip()
        written = text.removesuffix(answer) + self._opening + reasoning + self._held
        if self._place != "inside":
            written += _CLOSING[self._opening] + self._gap + answer
        in_a_sentence = re.match(_SENTENCE_GOES_ON, self._gap + answer) and not (
            "\n" in reasoning or re.search(rf"{_SENTENCE_END} *$", reasoning)
        )
        if in_a_sentence or answer.startswith(self._opening) or (whole and not answer):
            return "", written
        return reasoning.strip(), answer


def opened_by_template(text: str, *, whole: bool = False) -> tuple[str, str]:
    """Splits a reply that starts inside a tag, which its prompt opened."""
    for opening, closing in _CLOSING.items():
        head, closed, rest = text.partition(closing)
        if not closed or opening in head or _is_quoted(head) or (whole and not rest.strip()):
            continue
        alone = head[-1:] in ("", "\n") and rest[:1] in ("", "\n")
        only_tag = opening not in rest and closing not in rest
        if alone or (only_tag and _parts_two_texts(head, rest)):
            return head.strip(), rest.lstrip()
    return "", text


def _is_quoted(head: str) -> bool:
    """Whether what follows `head` is code, a quotation, or an example after a colon."""
    line = head.rpartition("\n")[2]
    return bool(
        head.count("```") % 2
        or head.count("~~~") % 2
        or line.startswith(("    ", "\t"))
        or line.count("`") % 2
        or line.count('"') % 2
        or re.search(r"(?<!\w)['“«「][^'”»」]{0,80}$", line[-100:])
        or head.rstrip().endswith((":", "："))
    )


def _parts_two_texts(head: str, rest: str) -> bool:
    """Whether a tag between these two is no word of a sentence, which has a space before it."""
    after_a_text = re.search(rf"(^|\n|[A-Za-z0-9]|{_SENTENCE_END} ?)\Z", head[-5:])
    return bool(after_a_text) and not re.match(_SENTENCE_GOES_ON, rest)
