"""Text made valid and the same in every run, cut to a size, or named by a digest."""

import hashlib
import re


def clean(text: str) -> str:
    """`text` with lone surrogates replaced, since UTF-8 cannot hold them."""
    if text.isascii():
        return text
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text


def clip(text: str, max_bytes: int) -> tuple[str, bool]:
    """The clean head of `text` within `max_bytes` of UTF-8, marker included; and if it was cut."""
    head = clean(text[: max_bytes + 1])
    encoded = head.encode()
    if len(encoded) <= max_bytes and len(text) <= max_bytes:
        return head, False
    room = max(max_bytes - len(_marker(len(text))), 0)
    head = encoded[:room].decode(errors="ignore")
    return head + _marker(len(text) - len(head))[:max_bytes], True


def shortened(text: str, most: int) -> str:
    """The first `most` characters and a count of the rest. Doing it twice changes nothing."""
    if len(text) <= most or re.fullmatch(r"\n… [\d,]{1,20} more characters", text[most:]):
        return text
    return f"{text[:most]}\n… {len(text) - most:,} more characters"


def without_addresses(text: str) -> str:
    return re.sub(r"(?: at| @) 0x[0-9a-fA-F]{6,16}\b| id='\d{8,}'", "", text)


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:16]


def _marker(left_out: int) -> str:
    return f"...\n[clipped: {left_out:,} more characters]"
