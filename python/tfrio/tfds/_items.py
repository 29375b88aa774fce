"""Arrays that TFDS stores in ways that no feature spec covers. Libraries do the work on bytes."""

from __future__ import annotations

import io
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import LimitError
from .._extras import require
from .._features.dtypes import shape_allows
from .._features.forms import BadRow
from .._features.specs import ImageFeature
from ._schema import Shape

MODES = {None: None, 1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
# Pillow keeps one byte of a 16-bit colour sample. By PNG colour type: the unpackers that together
# give both, and the channels.
_UNPACKERS = {
    2: (("RGB;16B", "RGB;16L"), 3),
    4: (("RGBA",), 2),
    6: (("RGBA;16B", "RGBA;16L"), 4),
}
_PNG_DEPTH, _PNG_COLOUR_TYPE = 24, 25  # Offsets in a file.


BadItem = BadRow


def shaped(values: NDArray[Any], shape: Shape) -> NDArray[Any]:
    try:
        return values.reshape([-1 if size is None else size for size in shape])
    except ValueError:
        raise BadItem(f"{values.size} values do not fill the shape {list(shape)}") from None


def from_bytes(data: bytes, dtype: np.dtype[Any], shape: Shape) -> NDArray[Any]:
    if len(data) % dtype.itemsize:
        raise BadItem(f"{len(data)} bytes do not fill the shape {list(shape)} with {dtype}")
    return shaped(np.frombuffer(data, dtype), shape)


def stored_shape(sizes: list[int], described: Shape) -> Shape:
    if min(sizes) < 0 or not shape_allows(described, tuple(sizes)):
        raise BadItem(f"the stored shape {sizes} does not fit {list(described)}")
    return tuple(sizes)


def inflate(data: bytes, dtype: np.dtype[Any], shape: Shape, limit: int) -> bytes:
    """Never makes more than the shape holds, or than `limit` bytes."""
    from zlib_ng import zlib_ng

    sizes = [size for size in shape if size is not None]
    needed = math.prod(sizes) * dtype.itemsize if len(sizes) == len(shape) else math.inf
    stream = zlib_ng.decompressobj()
    try:
        inflated = stream.decompress(data, int(min(needed, limit, 2**62)) + 1)
    except zlib_ng.error as error:  # type: ignore[misc]
        raise BadItem(f"the value is not a sound zlib stream: {error}") from None
    if len(inflated) > needed:
        raise BadItem(f"the value inflates to more than the shape {list(shape)} holds")
    if len(inflated) > limit:
        raise BadItem("the value inflates to more than max_record_bytes allows", kind=LimitError)
    if not stream.eof:
        raise BadItem("the value's zlib stream is cut short")
    return inflated


def deep_image(data: bytes, shape: Shape) -> NDArray[np.uint16]:
    """An image with 16 bits a sample. One of 8 bits is scaled up, as TensorFlow does."""
    is_deep = data.startswith(b"\x89PNG") and data[_PNG_DEPTH:_PNG_COLOUR_TYPE] == b"\x10"
    spec = ImageFeature((*shape[:2], None), None if is_deep else MODES[shape[2]])
    pixels: NDArray[Any] = spec._decode_one(data)  # This also checks the file.
    if not is_deep:
        return pixels.astype(np.uint16) * np.uint16(257)
    if data[_PNG_COLOUR_TYPE] in _UNPACKERS:
        unpackers, channels = _UNPACKERS[data[_PNG_COLOUR_TYPE]]
        halves = np.stack([_unpack(data, unpacker) for unpacker in unpackers], axis=-1)
        pixels = halves.reshape(*pixels.shape[:2], channels, 2).view(">u2")[..., 0]
    if pixels.shape[2] == 1 and shape[2] == 3:
        pixels = pixels.repeat(3, axis=2)
    if pixels.shape[2] - 1 == shape[2] and shape[2] in (1, 3):
        pixels = pixels[..., :-1]
    if not shape_allows(shape, pixels.shape):
        raise BadItem(f"found an image of shape {list(pixels.shape)}, not {list(shape)}")
    return np.ascontiguousarray(pixels, np.uint16)


def _unpack(data: bytes, unpacker: str) -> NDArray[np.uint8]:
    image = require("PIL.Image", "tfds").open(io.BytesIO(data), formats=["PNG"])
    image.tile = [(*tile[:3], unpacker) for tile in image.tile]
    return np.asarray(image)
