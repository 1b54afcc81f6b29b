"""Getting chat cells to the magic as typed, past IPython's prompt stripping and `?` help."""

import re

from notebook_chat.agent.question import MAX_PROMPT_BYTES
from notebook_chat.notebook.syntax import may_hold_text, split_chat_cell

_ASKING_LINE = re.compile(r"([ \t]*)%chat\s+(\S.*\?)\s*")


class ChatTransformer:
    # Keeps it out of a terminal's is-this-complete check, which must see the open cell magic.
    has_side_effects = True

    def __call__(self, lines: list[str]) -> list[str]:
        source = "".join(lines)
        if "%chat" not in source:
            return lines
        if parts := split_chat_cell(source):
            options, body = parts
            # It will be refused, and IPython takes seconds to read much more.
            body = body[: 2 * MAX_PROMPT_BYTES]
            return [f"get_ipython().run_cell_magic('chat', {options!a}, {body or ' '!a})\n"]
        if may_hold_text(source):
            return lines
        return [
            f"{found[1]}get_ipython().run_line_magic('chat', {found[2]!a})\n"
            if (found := _ASKING_LINE.fullmatch(line))
            else line
            for line in lines
        ]
