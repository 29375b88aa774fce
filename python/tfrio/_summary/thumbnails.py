"""Small pictures of encoded images, to embed in a page."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import images
from .._errors import TFRecordError
from .._extras import require

_SIDE = 128
_FRAMES = 8


class Thumbnail(NamedTuple):
    place: int  # Among the values of its key.
    caption: str
    url: str | None  # `None` if it cannot be shown; the caption then says why.


def are_images(values: Sequence[bytes]) -> bool:
    return len(values) > 0 and bool(images.sizes(values[:1], errors="zero").all())


def strip_of(values: Sequence[bytes]) -> list[Thumbnail]:
    """Of many frames, some that are evenly spread, with the first and the last."""
    places = np.linspace(0, len(values) - 1, min(len(values), _FRAMES)).round().astype(int)
    return [Thumbnail(place, *_thumbnail(values[place])) for place in places.tolist()]


def _thumbnail(value: bytes) -> tuple[str, str | None]:
    try:
        size = images.sizes(value)
        small = np.maximum(size * _SIDE // max(*size, _SIDE), 1)
        pixels = images.decode(value, tuple(small))
        file = io.BytesIO()
        require("PIL.Image").fromarray(pixels).save(file, "JPEG", quality=80)
    except TFRecordError:
        return "does not decode", None
    except ModuleNotFoundError:
        return "needs Pillow", None
    url = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
    return f"{size[0]}\N{MULTIPLICATION SIGN}{size[1]}", url
