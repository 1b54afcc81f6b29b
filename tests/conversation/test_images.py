import hashlib
import io
import math
import random
import struct
import zlib

import pytest
from matplotlib.figure import Figure
from PIL import Image

from notebook_chat.conversation.images import prepare_image
from notebook_chat.errors import ChatError
from tests.support.pictures import png


def saved(picture, kind="PNG", **options):
    picture.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def prepared(data):
    return Image.open(io.BytesIO(prepare_image(data, "a")[1]))


def test_a_large_image_is_scaled_and_described():
    source = saved(Image.new("RGB", (3136, 200), "red"))
    image, data = prepare_image(source, "wide.png")
    assert (image.name, image.media_type) == ("wide.png", "image/png")
    assert (image.width, image.height) == prepared(source).size == (1568, 100)
    assert (image.hash, image.size) == (hashlib.sha256(data).hexdigest(), len(data))
    assert prepare_image(source, "wide.png") == (image, data)


def test_noise_becomes_a_jpeg_under_the_limit():
    noise = Image.frombytes("RGB", (1568, 1568), random.Random(0).randbytes(1568 * 1568 * 3))
    image, data = prepare_image(saved(noise, "BMP"), "noise")
    assert image.media_type == "image/jpeg"
    assert len(data) < 3_500_000


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_orientation_is_applied_and_metadata_dropped(kind):
    exif = Image.Exif()
    exif[0x0112], exif[0x010E] = 6, "my address"
    source = saved(Image.new("RGB", (40, 20)), kind, exif=exif, comment="my address")
    image, data = prepare_image(source, "photo")
    assert (image.width, image.height) == (20, 40)
    assert b"my address" not in data


@pytest.mark.parametrize(("ink", "paper"), [("black", (255, 255, 255)), ("white", (0, 0, 0))])
def test_transparency_gets_a_background_that_shows_the_drawing(ink, paper):
    picture = Image.new("RGBA", (4, 4))
    picture.paste(ink, (0, 0, 2, 2))
    assert prepared(saved(picture)).getpixel((3, 3)) == paper


@pytest.mark.parametrize("dpi", [72, 300])
@pytest.mark.parametrize(
    ("labels", "title", "face", "paper"),
    [
        ("white", "white", "none", 0),
        ("white", "white", "#222222", 128),
        ("white", "black", "none", 128),
        ("black", "black", "none", 255),
        ("black", "black", "white", 255),
        ("black", "black", "#eaeaf2", 255),
    ],
)
def test_the_labels_of_a_transparent_figure_show(labels, title, face, paper, dpi):
    figure = Figure((3, 2), facecolor="none")
    axes = figure.add_subplot(facecolor=face)
    axes.bar([1, 2], [3, 4], color="tab:blue")
    axes.scatter([0, 0.2, 0.4] * 3, range(9), edgecolor="white")
    axes.grid(color="white")
    axes.spines[:].set_visible(False)
    axes.tick_params(colors=labels)
    axes.set_title("Sales by year", color=title)
    figure.savefig(file := io.BytesIO(), dpi=dpi)
    assert prepared(file.getvalue()).getpixel((0, 0)) == (paper,) * 3


@pytest.mark.parametrize("gap", [math.nan, -math.inf, -3.4e38])
def test_gaps_in_a_float_image_leave_its_shades(gap):
    picture = Image.frombytes("F", (4, 1), struct.pack("4f", gap, 1000, 1256, 2020))
    assert list(prepared(saved(picture, "TIFF")).tobytes()) == [0, 0, 64, 255]


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "CMYK"])
def test_odd_modes_keep_their_shades(mode):
    picture = Image.new("RGB", (2, 1))
    picture.putpixel((1, 0), (255, 255, 255))
    assert prepared(saved(picture.convert(mode), "TIFF")).convert("L").tobytes() == b"\0\xff"


@pytest.mark.parametrize("mode", ["I;16", "I;16B", "I", "F"])
def test_deep_images_are_stretched(mode):
    picture = Image.new(mode, (3, 1))
    for x, value in enumerate([1000, 1256, 2020]):
        picture.putpixel((x, 0), value)
    assert list(prepared(saved(picture, "TIFF")).tobytes()) == [0, 64, 255]


@pytest.mark.parametrize("side", [8001, 10_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side, recwarn):
    data = saved(Image.new("L", (1, 1)))
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    with pytest.raises(ChatError, match="64 megapixels"):
        prepare_image(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:], "a")
    assert not recwarn


def test_too_many_bytes_are_refused():
    with pytest.raises(ChatError, match=r"26\.0 MB"):
        prepare_image(bytes(26_000_000), "a")


@pytest.mark.parametrize("data", [b"", b"<svg/>", saved(Image.linear_gradient("L"))[:100]])
def test_damage_is_named(data):
    with pytest.raises(ChatError, match="broken is damaged"):
        prepare_image(data, "broken")


def test_a_very_long_thin_image_is_refused():
    with pytest.raises(ChatError, match="million pixels long"):
        prepare_image(png(size=(1, 1_000_001)), "strip")
