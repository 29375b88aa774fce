"""JPEG and PNG, through Pillow, which releases the GIL while it decodes."""

from __future__ import annotations

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays import Ragged, unchecked_ragged
from .._errors import LimitError, ParseError, TFRecordError
from .._extras import require
from .dtypes import shape_allows
from .specs import IMAGE_CHANNELS, ImageFeature

_FORMATS = ("JPEG", "PNG")
_DAMAGE = (OSError, SyntaxError, ValueError, EOFError)
_MOST_PNG_CHANNELS = {"uint8": 4, "uint16": 1}
_PLAIN_MODES = {"1": "L", "CMYK": "RGB", "YCbCr": "RGB", "PA": "RGBA"}


class BadImage(Exception):
    """An image that cannot be read. The caller knows which record its `row` is."""

    def __init__(self, kind: type[TFRecordError], message: str, key: str) -> None:
        super().__init__(message)
        self.kind, self.key, self.row = kind, key, 0

    def at(self, path: str | None, record: int | None, offset: int | None) -> TFRecordError:
        return self.kind(str(self), path=path, record=record, offset=offset, key=self.key)


def decode(key: str, spec: ImageFeature, encoded: Any) -> Any:
    """Replaces the bytes in a result of any form with their pixels."""
    if isinstance(encoded, bytes):
        return _decode_one(key, spec, encoded)
    images = _decode_all(key, spec, encoded)
    return list(images) if isinstance(images, np.ndarray) and images.dtype == object else images


def _decode_all(key: str, spec: ImageFeature, encoded: Any) -> Any:
    if isinstance(encoded, Ragged):
        try:
            return unchecked_ragged(_decode_all(key, spec, encoded.values), encoded.row_splits)
        except BadImage as bad:
            bad.row = int(np.searchsorted(encoded.row_splits, bad.row, "right")) - 1
            raise
    stacked = spec.shape is not None and None not in spec.shape
    images = np.empty((0, *spec.shape), np.uint8) if stacked else np.empty(len(encoded), object)
    for row, data in enumerate(encoded):
        try:
            pixels = _decode_one(key, spec, data)
            if stacked and row == 0:
                images = np.empty((len(encoded), *spec.shape), pixels.dtype)
            if stacked and pixels.dtype != images.dtype:
                message = f"an image of {pixels.dtype} follows one of {images.dtype}; give a mode"
                raise BadImage(ParseError, message, key)
        except BadImage as bad:
            bad.row = row
            raise
        images[row] = pixels
    return images


def _decode_one(key: str, spec: ImageFeature, data: bytes) -> NDArray[Any]:
    pillow = require("PIL.Image", "image")
    try:
        image = pillow.open(io.BytesIO(data), formats=_FORMATS)
        if image.width * image.height > (pillow.MAX_IMAGE_PIXELS or float("inf")):
            raise pillow.DecompressionBombError(f"it has {image.width} by {image.height} pixels")
        image.load()
    except pillow.DecompressionBombError as error:
        message = f"the image is larger than PIL.Image.MAX_IMAGE_PIXELS allows: {error}"
        raise BadImage(LimitError, message, key) from None
    except _DAMAGE as error:
        unknown = isinstance(error, pillow.UnidentifiedImageError)
        cause = f"they start with {data[:8]!r}" if unknown else error
        message = (
            f"the {len(data)} bytes are not a whole JPEG or PNG image: {cause}. "
            "tfrio.FixedLenFeature([], bytes) would read them as they are"
        )
        raise BadImage(ParseError, message, key) from None
    pixels = np.atleast_3d(_pixels(pillow, image, spec.mode))
    if not shape_allows(spec.shape, pixels.shape):
        message = (
            f"found an image of shape {list(pixels.shape)} where {list(spec.shape)} was expected. "
            f"{ImageFeature(pixels.shape, spec.mode)} would fit; leave out sizes that vary, and "
            "give a mode to convert channels"
        )
        raise BadImage(ParseError, message, key)
    return pixels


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


def recognise(data: bytes) -> ImageFeature | None:
    """The spec that the image's header calls for."""
    pillow = require("PIL.Image", "image")
    try:
        image = pillow.open(io.BytesIO(data), formats=_FORMATS)
    except (*_DAMAGE, pillow.DecompressionBombError):
        return None
    return ImageFeature((image.height, image.width, IMAGE_CHANNELS.get(_plain_mode(image), 1)))


def encode(spec: ImageFeature, image: Any) -> Any:
    """Encoded bytes stay as they are; pixels become a PNG file."""
    if isinstance(image, bytes | bytearray | memoryview):
        return image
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
    converted = spec.shape and spec.mode and (*spec.shape[:2], None)
    if not shape_allows(converted or spec.shape, pixels.shape):
        raise ValueError(f"the spec has the shape {list(spec.shape)}, and got {list(pixels.shape)}")
    if spec.mode in ("CMYK", "YCbCr", "HSV"):
        raise ValueError(f"a PNG cannot hold {spec.mode} pixels; give encoded bytes")
    file, pillow = io.BytesIO(), require("PIL.Image", "image")
    pillow.fromarray(pixels[..., 0] if channels == 1 else pixels).save(file, "PNG")
    return file.getvalue()
