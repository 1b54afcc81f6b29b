"""What a value, a file or a keyword gives to the model."""

from collections.abc import Callable

from msgspec import Struct


class Content(Struct, frozen=True):
    text: str = ""
    image: bytes | None = None  # in any format that prepare_image reads
    clipped: bool = False
    origin: str = ""  # the cell whose output it is
    # The last line of a traceback read from the page, which words the rest unlike a run does.
    raised: str = ""
    scans: tuple[tuple[int, bytes], ...] = ()  # pages that go as images, with their numbers
    heading: int = 0  # lines of ours that stand before the text's own
    former: Callable[[], str] | None = None  # the text that log format 1 attached in its place
    paged: bool = False  # form feeds end its pages
    note: str = ""  # for the user
