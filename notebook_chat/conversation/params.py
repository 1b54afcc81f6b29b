"""The parameters of a request. A new one is added here, in the grammar and in the protocols."""

import math
from typing import Any

from msgspec import Struct

from notebook_chat.conversation.routes import check_effort
from notebook_chat.errors import ChatError


class Params(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """The sampling parameters. None leaves one to the server.

    A cell's options and a request both extend this.
    """

    effort: str | None = None
    temperature: float | None = None
    max_output: int | None = None
    schema: str | None = None  # the JSON Schema of the reply, as JSON

    def params(self) -> dict[str, Any]:
        """The parameters by name, without what a subclass adds."""
        return {name: getattr(self, name) for name in Params.__struct_fields__}

    def check(self) -> None:
        check_effort(self.effort)
        temperature = self.temperature
        if temperature is not None and not (math.isfinite(temperature) and temperature >= 0):
            raise ChatError(f"--temperature takes a number from 0 up, not {temperature}.")
        if self.max_output is not None and not 0 < self.max_output < 2**31:
            raise ChatError(f"--max-output takes a number of tokens, not {self.max_output}.")
