"""Reasoning that a model writes into its text, where the server does not take it out."""

from typing import Literal

_OPEN, _CLOSE = "<think>", "</think>"


class ThinkTags:
    """Parts the two as they stream, so that a reply that is cut short keeps them apart too."""

    def __init__(self) -> None:
        self._place: Literal["before", "inside", "after", "text"] = "before"
        self._held = ""  # what may be the start of a tag

    def feed(self, piece: str) -> tuple[str, str]:
        """The reasoning and the text that are certain by now."""
        if self._place == "text":
            return "", piece
        rest, self._held, reasoning, blank = self._held + piece, "", "", ""
        if self._place == "before":
            head = rest.lstrip()
            blank, rest = rest.removesuffix(head), head
            if head.startswith(_OPEN):
                self._place, rest = "inside", head.removeprefix(_OPEN)
            elif _OPEN.startswith(head):
                self._held, rest = head, ""
            else:
                self._place = "text"
        if self._place == "inside":
            reasoning, rest = self._inside(rest)
        if self._place == "after" and (rest := rest.lstrip()):
            self._place = "text"
        return reasoning, blank + rest

    def _inside(self, text: str) -> tuple[str, str]:
        reasoning, closed, rest = text.partition(_CLOSE)
        if closed:
            self._place = "after"
        elif (tag := reasoning.rfind("<", -len(_CLOSE))) >= 0:
            reasoning, self._held = reasoning[:tag], reasoning[tag:]
        return reasoning, rest

    def settle(self, reasoning: str, text: str, *, whole: bool) -> tuple[str, str]:
        """The two, once nothing more will come. `whole`: the model ended its reply itself."""
        if self._place == "inside" and whole:
            return "", _OPEN + reasoning + self._held  # it was only writing about the tag
        if self._place == "before":
            return reasoning, text + self._held
        return (reasoning.strip(), text.lstrip()) if reasoning else opened_by_template(text)


def opened_by_template(text: str) -> tuple[str, str]:
    """Splits a reply that starts inside the tag. One about such tags has them inline."""
    head, _, rest = text.partition(_CLOSE)
    alone = head.endswith("\n") and rest.startswith("\n")
    if alone and _OPEN not in head and head.count("```") % 2 == 0:
        return head.strip(), rest.lstrip()
    return "", text
