"""A log's images: put in the one form that every provider accepts, and stored beside it by hash."""

import hashlib
import io
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from notebook_chat.conversation.files import DRAFT, replace_file
from notebook_chat.conversation.messages import Image, Message
from notebook_chat.errors import ChatError

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

MAX_IMAGE_BYTES = 25_000_000
MAX_PIXELS = 64_000_000
MAX_SIDE = 1568
_LONGEST_SIDE = 1_000_000
MAX_SENT_BYTES = 3_500_000
_NO_DATA = 1e30  # past it a float marks a gap, as NaN does
_LIGHT = 208  # of 255
_LEAST_LABEL = 20  # pixels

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
    """Makes an image upright, opaque, small enough and free of metadata.

    The same input gives the same bytes.
    """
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
    """A scaled-down, upright copy of the picture."""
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
        if not (abs(low) < _NO_DATA and abs(high) < _NO_DATA):
            pixels = memoryview(picture.tobytes()).cast("f")
            sample = pixels[:: len(pixels) // 1_000_000 | 1]
            values = [value for value in sample if abs(value) < _NO_DATA] or [0]
            low, high = min(values), max(values)
        scale = 255 / (high - low or 1)
        return picture.point(lambda value: value * scale - low * scale).convert("L")
    if picture.has_transparency_data:
        return picture.convert("RGBA")
    return picture.convert("L" if picture.mode in ("1", "L") else "RGB")


def _flatten(picture: "Picture") -> "Picture":
    from PIL.Image import new

    alpha = picture.getchannel("A")
    flat = new("RGB", picture.size, _background(picture.convert("L"), alpha))
    flat.paste(picture, mask=alpha)
    return flat


def _background(shades: "Picture", alpha: "Picture") -> str:
    """White, unless that would hide what is drawn, as it does the labels of a dark theme's plot."""
    from PIL import ImageChops, ImageFilter

    counts = shades.histogram(alpha)
    if not any(counts[:128]):
        return "black"
    # Labels are among the small marks, which are no part of an area or of a grid line.
    marks = drawn = alpha.point(lambda value: 255 * (value > 64))
    for reach in ((30, 0), (0, 30)):
        along = drawn.filter(ImageFilter.BoxBlur(reach))
        marks = ImageChops.darker(marks, along.point(lambda value: 255 * (value < 100)))
    # A light mark right beside a darker one is only its outline.
    darker = ImageChops.darker(drawn, shades.point(lambda value: 255 * (value < _LIGHT)))
    apart = darker.filter(ImageFilter.BoxBlur(3)).point(lambda value: 255 * (not value))
    light = ImageChops.darker(marks, apart).histogram()[255]
    if light < max(_LEAST_LABEL, marks.histogram()[255] / 8):
        return "white"
    return "gray" if any(counts[:48]) else "black"


def _encode(picture: "Picture", is_photo: bool) -> tuple[Literal["image/png", "image/jpeg"], bytes]:
    if not is_photo:
        picture.save(png := io.BytesIO(), "PNG")
        if png.tell() < MAX_SENT_BYTES:
            return "image/png", png.getvalue()
    # At this quality even pure noise of the largest size stays under the limit.
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=88)
    return "image/jpeg", jpeg.getvalue()


def images_in(message: Message) -> list[Image]:
    """The images of a message and of its attachments, less those that are missing."""
    images = (*(each.image for each in message.attachments), *message.images)
    return [image for image in images if image and not image.missing]


def blob_folder(log: Path) -> Path:
    return log.with_suffix(".images")


def _file_name(image: Image) -> str:
    return f"{image.hash}.{image.media_type.removeprefix('image/')}"


class Blobs:
    """The image files of one log.

    An image is held in memory until a logged message refers to it and the log is written.
    """

    def __init__(self, log: Path) -> None:
        self._folder = blob_folder(log)
        self._staged: dict[str, bytes] = {}
        self._unwritten: dict[str, bytes] = {}

    def add(self, data: bytes, name: str) -> Image:
        """Prepares an image and stages it, until `keep` or `drop_staged`."""
        image, prepared = prepare_image(data, name)
        self._staged[_file_name(image)] = prepared
        return image

    def restore(self, image: Image, data: bytes) -> bool:
        """Takes in the bytes of a known image, and tells whether they are that image's."""
        if hashlib.sha256(data).hexdigest() != image.hash:
            return False
        read, _ = prepare_image(data, image.name)  # refuses what is over the limits
        if (read.width, read.height, len(data)) != (image.width, image.height, image.size):
            return False
        self._unwritten[_file_name(image)] = data
        return True

    def keep(self, images: Iterable[Image]) -> None:
        """Marks staged images to be written with the log."""
        for name in map(_file_name, images):
            if name in self._staged:
                self._unwritten[name] = self._staged.pop(name)

    def drop_staged(self) -> None:
        self._staged.clear()

    def read(self, image: Image) -> bytes:
        name = _file_name(image)
        if data := self._unwritten.get(name) or self._staged.get(name):
            return data
        path = self._folder / name
        with suppress(OSError):
            if path.is_file() and not path.is_symlink():
                data = path.read_bytes()
                if hashlib.sha256(data).hexdigest() == image.hash:
                    return data
        raise ChatError(
            f"The image {image.name} is missing from {self._folder}, or is damaged.\n"
            "Restore that folder, run the image's cell with --fresh, or %chat forget its turn."
        )

    def write(self) -> None:
        for name, data in list(self._unwritten.items()):
            self._folder.mkdir(mode=0o700, exist_ok=True)
            replace_file(self._folder / name, data)
            del self._unwritten[name]

    def move(self, log: Path, images: Iterable[Image]) -> None:
        """Follows a log that forks, with a copy of its images."""
        for image in images:
            with suppress(ChatError):
                self._unwritten[_file_name(image)] = self.read(image)
        self._folder = blob_folder(log)

    def forget_all_but(self, images: Iterable[Image]) -> None:
        """Drops the other images from those that are waiting to be written."""
        kept = set(map(_file_name, images))
        self._unwritten = {name: data for name, data in self._unwritten.items() if name in kept}

    def erase_all_but(self, images: Iterable[Image]) -> None:
        """Deletes the files of the other images."""
        kept = set(map(_file_name, images))
        for path in self._folder.glob("*"):
            if path.name.startswith(DRAFT) or (path.name not in kept and len(path.stem) == 64):
                path.unlink()
