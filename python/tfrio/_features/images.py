"""JPEG and PNG, through Pillow, which releases the GIL while it decodes."""

from __future__ import annotations

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import LimitError
from .._extras import require
from .forms import BadRow

# Pillow's modes that have a uint8 for each channel.
IMAGE_CHANNELS = {"L": 1, "LA": 2, "RGB": 3, "RGBA": 4, "CMYK": 4, "YCbCr": 3, "HSV": 3}
_FORMATS = ("JPEG", "PNG")
_DAMAGE = (OSError, SyntaxError, ValueError, EOFError)
_MOST_PNG_CHANNELS = {"uint8": 4, "uint16": 1}
_PLAIN_MODES = {"1": "L", "CMYK": "RGB", "YCbCr": "RGB", "PA": "RGBA"}
# Pillow keeps one byte of a 16-bit colour sample. By PNG colour type: the unpackers that together
# give both, and the channels.
_UNPACKERS = {
    2: (("RGB;16B", "RGB;16L"), 3),
    4: (("RGBA",), 2),
    6: (("RGBA;16B", "RGBA;16L"), 4),
}
_PNG_DEPTH, _PNG_COLOUR_TYPE = 24, 25  # Offsets in a file.


def decode(data: bytes, mode: str | None) -> NDArray[Any]:
    """`[H, W, C]`. Raises `BadRow`."""
    pillow = require("PIL.Image", "image")
    try:
        image = pillow.open(io.BytesIO(data), formats=_FORMATS)
        if image.width * image.height > (pillow.MAX_IMAGE_PIXELS or float("inf")):
            raise pillow.DecompressionBombError(f"it has {image.width} by {image.height} pixels")
        image.load()
    except pillow.DecompressionBombError as error:
        message = f"the image is larger than PIL.Image.MAX_IMAGE_PIXELS allows: {error}"
        raise BadRow(message, kind=LimitError) from None
    except _DAMAGE as error:
        unknown = isinstance(error, pillow.UnidentifiedImageError)
        cause = f"they start with {data[:8]!r}" if unknown else error
        message = (
            f"the {len(data)} bytes are not a whole JPEG or PNG image: {cause}. "
            "tfrio.FixedLenFeature([], bytes) would read them as they are"
        )
        raise BadRow(message) from None
    return np.atleast_3d(_pixels(pillow, image, mode))


def _pixels(pillow: Any, image: Any, mode: str | None) -> NDArray[Any]:
    if image.mode.startswith("I"):  # 16-bit gray, which Pillow would clip to 255, not scale
        deep = np.array(image).astype(np.uint16, copy=False)
        if mode is None:
            return deep
        image = pillow.fromarray((deep >> 8).astype(np.uint8))
    mode = mode or _plain_mode(image)
    return np.array(image if image.mode == mode else image.convert(mode))


def _plain_mode(image: Any) -> str:
    """The mode that an image is read in when the spec names none."""
    if image.mode == "P":
        return "RGBA" if "transparency" in image.info else "RGB"
    return str(_PLAIN_MODES.get(image.mode, image.mode))


def decode_deep(data: bytes, mode: str | None) -> NDArray[np.uint16]:
    """With 16 bits a sample. An image of 8 bits is scaled up, as TensorFlow does."""
    is_deep = data.startswith(b"\x89PNG") and data[_PNG_DEPTH:_PNG_COLOUR_TYPE] == b"\x10"
    pixels = decode(data, None if is_deep else mode)  # This also checks the file.
    if not is_deep:
        return pixels.astype(np.uint16) * np.uint16(257)
    if data[_PNG_COLOUR_TYPE] in _UNPACKERS:
        unpackers, channels = _UNPACKERS[data[_PNG_COLOUR_TYPE]]
        halves = np.stack([_unpack(data, unpacker) for unpacker in unpackers], axis=-1)
        pixels = halves.reshape(*pixels.shape[:2], channels, 2).view(">u2")[..., 0]
    if pixels.shape[2] == 1 and mode == "RGB":
        pixels = pixels.repeat(3, axis=2)
    if (pixels.shape[2], mode) in ((2, "L"), (4, "RGB")):
        pixels = pixels[..., :-1]
    return np.ascontiguousarray(pixels, np.uint16)


def _unpack(data: bytes, unpacker: str) -> NDArray[np.uint8]:
    image = require("PIL.Image", "tfds").open(io.BytesIO(data), formats=["PNG"])
    image.tile = [(*tile[:3], unpacker) for tile in image.tile]
    return np.asarray(image)


def declared_shape(data: bytes) -> tuple[int, int, int] | None:
    """The shape that the header gives, or `None` for what is no image."""
    pillow = require("PIL.Image", "image")
    try:
        image = pillow.open(io.BytesIO(data), formats=_FORMATS)
    except (*_DAMAGE, pillow.DecompressionBombError):
        return None
    return image.height, image.width, IMAGE_CHANNELS.get(_plain_mode(image), 1)


def pixels_for_png(image: Any) -> NDArray[Any]:
    if getattr(image, "mode", None) in ("P", *_PLAIN_MODES):  # Its array is not its colours.
        image = image.convert(_plain_mode(image))
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3):
        raise TypeError(
            f"an image is encoded bytes or an [H, W, C] array, not {type(image).__name__}"
        )
    pixels = np.atleast_3d(pixels)
    channels = pixels.shape[2]
    if not 1 <= channels <= _MOST_PNG_CHANNELS.get(pixels.dtype.name, 0):
        raise TypeError(
            f"a PNG holds 1 to 4 channels of uint8, or one of uint16; got {channels} of "
            f"{pixels.dtype}. TensorFeature stores any array"
        )
    return pixels


def encode_png(pixels: NDArray[Any]) -> bytes:
    file, pillow = io.BytesIO(), require("PIL.Image", "image")
    pillow.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, "PNG")
    return file.getvalue()
