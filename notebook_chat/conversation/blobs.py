"""The images of a log, stored beside it by hash."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from notebook_chat.conversation.files import DRAFT, replace_file
from notebook_chat.conversation.images import prepare_image
from notebook_chat.conversation.messages import Image, Message
from notebook_chat.errors import ChatError


def images_in(message: Message) -> list[Image]:
    images = (*(each.image for each in message.attachments), *message.images)
    return [image for image in images if image and not image.missing]


def blob_folder(log: Path) -> Path:
    return log.with_suffix(".images")


def _file_name(image: Image) -> str:
    return f"{image.hash}.{image.media_type.removeprefix('image/')}"


class Blobs:
    """An image is held in memory until a logged message refers to it and the log is written."""

    def __init__(self, log: Path) -> None:
        self._folder = blob_folder(log)
        self._staged: dict[str, bytes] = {}
        self._unwritten: dict[str, bytes] = {}

    def add(self, data: bytes, name: str) -> Image:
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
        """Of those that are waiting to be written."""
        kept = set(map(_file_name, images))
        self._unwritten = {name: data for name, data in self._unwritten.items() if name in kept}

    def erase_all_but(self, images: Iterable[Image]) -> None:
        kept = set(map(_file_name, images))
        for path in self._folder.glob("*"):
            if path.name.startswith(DRAFT) or (path.name not in kept and len(path.stem) == 64):
                path.unlink()
