"""Pixels as PNG files, and the shape that a file declares. `tfrio.images` does the decoding."""

from __future__ import annotations

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays import as_values
from .._extras import require
from ..images._decoder import Decoder

_MOST_PNG_CHANNELS = {"uint8": 4, "uint16": 1}
_PLAIN_MODES = {"1": "L", "CMYK": "RGB", "YCbCr": "RGB", "P": "RGB", "PA": "RGBA"}


def declared_shape(data: bytes) -> tuple[int, ...] | None:
    """The shape that the header gives, or `None` for what is no image."""
    require("PIL.Image")  # Without it, a spec for images might not read them all.
    decoder = Decoder([data])
    decoder.refuse_too_large()
    return None if decoder.faults() else tuple(decoder.layouts()[0, :3].tolist())


def pixels_for_png(image: Any, as_indices: bool) -> NDArray[Any]:
    mode = getattr(image, "mode", None)
    if mode in _PLAIN_MODES and not as_indices:  # Its array is not its colours.
        is_clear = mode == "P" and "transparency" in image.info
        image = image.convert("RGBA" if is_clear else _PLAIN_MODES[mode])
    pixels = as_values(image)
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
    if as_indices and (channels != 1 or pixels.dtype != np.uint8):
        raise TypeError(f"mode 'P' takes one channel of uint8; got {channels} of {pixels.dtype}")
    return pixels


def encode_png(pixels: NDArray[Any]) -> bytes:
    file, pillow = io.BytesIO(), require("PIL.Image")
    pillow.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, "PNG")
    return file.getvalue()
