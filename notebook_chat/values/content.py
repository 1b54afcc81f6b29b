"""What a value, a file or a keyword gives to the model."""

from msgspec import Struct


class Content(Struct, frozen=True):
    text: str = ""
    image: bytes | None = None  # in any format that prepare_image reads
    clipped: bool = False
    origin: str = ""  # the cell whose output it is
    # The page words a traceback unlike a run does. For one read there, its last line.
    raised: str = ""
