"""Pictures brought into the one form that every provider accepts."""

import hashlib
import io
import warnings
from typing import TYPE_CHECKING, Literal

from notebook_chat.conversation.messages import Image
from notebook_chat.errors import ChatError

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

MAX_IMAGE_BYTES = 25_000_000
MAX_PIXELS = 64_000_000
MAX_SIDE = 1568
_LONGEST_SIDE = 1_000_000
MAX_SENT_BYTES = 3_500_000

# Pillow reads more, but some of those formats start other programs.
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")


def check_bytes(size: int, name: str) -> None:
    if size > MAX_IMAGE_BYTES:
        raise ChatError(
            f"The image {name} is {size / 1e6:,.1f} MB, and the limit is 25 MB.\n"
            "Save a smaller copy and use that."
        )


def check_pixels(width: float, height: float, name: str) -> None:
    if width * height > MAX_PIXELS:
        raise _too_many_pixels(name)
    if max(width, height) > _LONGEST_SIDE:  # each row costs memory, however narrow
        raise ChatError(f"The image {name} is over a million pixels long.\nCrop it and use that.")


def prepare_image(data: bytes, name: str) -> tuple[Image, bytes]:
    """Upright, opaque, scaled down and without metadata. The same input gives the same bytes."""
    from PIL.Image import DecompressionBombError
    from PIL.Image import open as open_picture

    check_bytes(len(data), name)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            picture: Picture = open_picture(io.BytesIO(data), formats=_FORMATS)
            check_pixels(*picture.size, name)
            is_photo = picture.format in ("JPEG", "MPO")
            picture = _normalise(picture)
    except DecompressionBombError:
        raise _too_many_pixels(name) from None
    except ChatError:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds on a damaged file.
        raise ChatError(
            f"The image {name} is damaged, or is not PNG, JPEG, GIF, WebP, BMP or TIFF.\n"
            "Save it again as PNG or JPEG."
        ) from error
    media_type, encoded = _encode(picture, is_photo)
    digest = hashlib.sha256(encoded).hexdigest()
    return Image(name, digest, media_type, *picture.size, len(encoded)), encoded


def _too_many_pixels(name: str) -> ChatError:
    return ChatError(
        f"The image {name} is over the limit of 64 megapixels.\nScale it down and use that."
    )


def _normalise(picture: "Picture") -> "Picture":
    picture.draft(None, (MAX_SIDE, MAX_SIDE))  # a large JPEG then decodes at a fraction of its size
    picture = small_and_upright(picture)
    if picture.mode == "RGBA":
        picture = _flatten(picture)
    picture.info.clear()
    return picture


def small_and_upright(picture: "Picture") -> "Picture":
    """A copy: the picture that it is given stays as it is."""
    from PIL import ImageOps

    picture = _eight_bit(picture)
    picture.thumbnail((MAX_SIDE, MAX_SIDE))
    ImageOps.exif_transpose(picture, in_place=True)
    return picture


def _eight_bit(picture: "Picture") -> "Picture":
    """The picture in L, RGB or RGBA mode."""
    if picture.mode == "F" or picture.mode.startswith("I"):
        # A plain conversion would turn every value over 255 white.
        picture = picture.convert("F")
        low, high = (value for value in picture.getextrema() if isinstance(value, float))
        scale = 255 / (high - low or 1)
        return picture.point(lambda value: value * scale - low * scale).convert("L")
    if picture.has_transparency_data:
        return picture.convert("RGBA")
    return picture.convert("L" if picture.mode in ("1", "L") else "RGB")


def _flatten(picture: "Picture") -> "Picture":
    """On white, unless all that is drawn is light, as in a plot made for a dark theme."""
    from PIL.Image import new

    alpha = picture.getchannel("A")
    shades = picture.convert("L").histogram(alpha)
    flat = new("RGB", picture.size, "white" if any(shades[:128]) else "black")
    flat.paste(picture, mask=alpha)
    return flat


def _encode(picture: "Picture", is_photo: bool) -> tuple[Literal["image/png", "image/jpeg"], bytes]:
    if not is_photo:
        picture.save(png := io.BytesIO(), "PNG")
        if png.tell() < MAX_SENT_BYTES:
            return "image/png", png.getvalue()
    # At this quality even pure noise of the largest size stays under the limit.
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=88)
    return "image/jpeg", jpeg.getvalue()
