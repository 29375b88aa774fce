"""Encoded images, and what Pillow makes of them."""

import io
import struct
import zlib

import numpy as np
from PIL import Image


def picture(rng, height, width, mode="RGB"):
    """Noise over gradients: hard for a resize, and with colour that differs from pixel to pixel."""
    channels = Image.getmodebands(mode)
    ramps = np.add.outer(np.arange(height) * 3, np.arange(width) * 2)[..., None]
    pixels = ramps * np.arange(1, channels + 1) + rng.integers(128, size=(height, width, channels))
    return Image.frombytes(mode, (width, height), pixels.astype(np.uint8).tobytes())


def encoded(image, kind="JPEG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def photo(height=48, width=64, kind="JPEG", mode="RGB", **options):
    return encoded(picture(np.random.default_rng(0), height, width, mode), kind, **options)


def by_pillow(data, size=None, crop=None, flip=False, mode="RGB", resample="bilinear"):
    image = Image.open(io.BytesIO(data)).convert(mode)
    if crop is not None:
        top, left, height, width = crop
        image = image.crop((left, top, left + width, top + height))
    if size is not None:
        image = image.resize(size[::-1], Image.Resampling[resample.upper()])
    return np.atleast_3d(image)[:, :: -1 if flip else 1]


def chunk(kind, body, damage=0):
    checksum = zlib.crc32(kind + body) ^ damage
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", checksum)


def deep_png(pixels):
    """Pillow cannot write 16-bit colour."""
    height, width, channels = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    chunks = chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def claiming(data, height, width):
    """A JPEG or PNG file whose header gives another size."""
    if data.startswith(b"\x89PNG"):
        return (
            data[:8] + chunk(b"IHDR", struct.pack(">II", width, height) + data[24:29]) + data[33:]
        )
    at = data.index(b"\xff\xc0") + 5
    return data[:at] + struct.pack(">HH", height, width) + data[at + 4 :]
