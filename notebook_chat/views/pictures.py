"""A log's images inside a page."""

import base64
import io
from collections.abc import Callable
from functools import lru_cache, partial

from notebook_chat.conversation.blobs import Blobs
from notebook_chat.conversation.images import prepare_image
from notebook_chat.conversation.messages import Image
from notebook_chat.errors import ChatError
from notebook_chat.views.parts import image_caption
from notebook_chat.views.safe import attribute, escape
from notebook_chat.views.style import AMBER, notes_html, quiet

_THUMBNAIL = 480


def picture_html(blobs: Blobs, image: Image) -> str:
    return _html(image, lambda: (image.media_type, blobs.read(image)))


def thumbnail_html(blobs: Blobs, image: Image) -> str:
    return _html(image, partial(_thumbnail, blobs, image))


def _html(image: Image, encode: Callable[[], tuple[str, bytes]]) -> str:
    """`encode` gives the media type and the bytes."""
    caption = image_caption(image)
    try:
        media_type, data = encode()
    except ChatError:
        return notes_html([f"{caption}: the image is missing or damaged."], AMBER)
    return (
        f'<img src="data:{media_type};base64,{base64.b64encode(data).decode()}" '
        f'alt="{attribute(image.name)}" style="display:block;max-width:100%;max-height:320px;'
        f'margin:6px 0 2px;border-radius:4px">{quiet(escape(caption))}'
    )


@lru_cache(maxsize=32)
def _thumbnail(blobs: Blobs, image: Image) -> tuple[str, bytes]:
    data = blobs.read(image)
    if len(data) <= 30_000:
        return image.media_type, data
    from PIL.Image import open as open_picture

    # Somebody's log can hold any bytes, and this reads them under the limits for an attachment.
    picture = open_picture(io.BytesIO(prepare_image(data, image.name)[1]))
    picture.thumbnail((_THUMBNAIL, _THUMBNAIL))
    picture.save(small := io.BytesIO(), "JPEG", quality=80)
    return "image/jpeg", small.getvalue()
