import io
import random

from PIL import Image


def png(colour="red", size=(32, 32)):
    buffer = io.BytesIO()
    Image.new("RGB", size, colour).save(buffer, "PNG")
    return buffer.getvalue()


def noise():
    """A PNG of 1.6 MB."""
    picture = Image.frombytes("RGB", (900, 600), random.Random(1).randbytes(900 * 600 * 3))
    picture.save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()
