"""Features that hold image files. The work on pixels is in `images`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ... import _core
from .. import images
from ..dtypes import shape_allows, shape_of
from ..forms import BadRow
from ..images import IMAGE_CHANNELS
from .encoded import Compressed


@dataclass(frozen=True, eq=False, repr=False)
class ImageFeature(Compressed):
    """A JPEG or PNG file, read as `[H, W, C]`, converted to Pillow's `mode` if one is given.

    A batch is stacked if `shape` is fully known, else a list. Arrays are written as PNG.

    >>> spec = {"image": tfrio.ImageFeature(mode="RGB")}
    >>> record = tfrio.serialize_example({"image": np.zeros((4, 6, 3), np.uint8)}, spec)
    >>> tfrio.parse_example(record, spec)["image"].shape
    (4, 6, 3)
    """

    shape: Any = None
    mode: str | None = None

    _has_open_dtype = True
    _usual_dtype: ClassVar[type] = np.uint8

    def __post_init__(self) -> None:
        if self.mode is not None and self.mode not in IMAGE_CHANNELS:
            raise ValueError(f"mode must be one of {', '.join(IMAGE_CHANNELS)}; got {self.mode!r}")
        if self.shape is None:
            return
        self._set(shape=shape_of(self.shape, unknown=True))
        if len(self.shape) != 3:
            raise ValueError(f"an image's shape is [H, W, C], got {list(self.shape)}")
        if self.mode and self.shape[2] not in (None, IMAGE_CHANNELS[self.mode]):
            raise ValueError(f"mode {self.mode!r} does not have {self.shape[2]} channels")

    def _decode(self, values: Sequence[bytes]) -> NDArray[Any]:
        shape = self._fixed_shape
        column = (
            np.empty((0, *shape), self._usual_dtype) if shape else np.empty(len(values), object)
        )
        for row, data in enumerate(values):
            try:
                pixels = self._decode_one(data)
            except BadRow as bad:
                bad.row = row
                raise
            if shape and row == 0:
                column = np.empty((len(values), *shape), pixels.dtype)
            if shape and pixels.dtype != column.dtype:
                why = f"an image of {pixels.dtype} follows one of {column.dtype}; give a mode"
                raise BadRow(why, row)
            column[row] = pixels
        return column

    def _decode_one(self, value: bytes) -> NDArray[Any]:
        pixels = self._pixels(value)
        if not shape_allows(self.shape, pixels.shape):
            raise BadRow(
                f"found an image of shape {list(pixels.shape)} where {list(self.shape)} was "
                f"expected. {ImageFeature(pixels.shape, self.mode)} would fit; leave out sizes "
                "that vary, and give a mode to convert channels"
            )
        return pixels

    def _pixels(self, value: bytes) -> NDArray[Any]:
        return images.decode(value, self.mode)

    def _encode_each(self, column: Any) -> Any:
        return column if isinstance(column, _core.PackedBytes) else super()._encode_each(column)

    def _encode(self, value: Any) -> Any:
        """Encoded bytes stay as they are; pixels become a PNG file."""
        if isinstance(value, bytes | bytearray | memoryview):
            return value
        pixels = images.pixels_for_png(value)
        converted = self.shape and self.mode and (*self.shape[:2], None)
        if not shape_allows(converted or self.shape, pixels.shape):
            wanted, given = list(self.shape), list(pixels.shape)
            raise ValueError(f"the spec has the shape {wanted}, and got {given}")
        if self.mode in ("CMYK", "YCbCr", "HSV"):
            raise ValueError(f"a PNG cannot hold {self.mode} pixels; give encoded bytes")
        return images.encode_png(pixels)


class DeepImage(ImageFeature):
    """An image of TFDS with 16 bits a sample."""

    _usual_dtype = np.uint16

    def _pixels(self, value: bytes) -> NDArray[Any]:
        return images.decode_deep(value, self.mode)


class FloatImage(ImageFeature):
    """An image of TFDS whose one float32 channel is stored as the four bytes of RGBA."""

    _usual_dtype = np.float32

    def _pixels(self, value: bytes) -> NDArray[Any]:
        return images.decode(value, "RGBA").view(np.float32)
