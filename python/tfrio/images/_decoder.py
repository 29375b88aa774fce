"""The one way from encoded images to pixels, for `tfrio.images` and for specs."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core, _threads
from .._arrays import Int64s
from .._errors import BadRow, LimitError, ParseError, TFRecordError
from . import _pillow

CHANNELS = {"L": 1, "LA": 2, "RGB": 3, "RGBA": 4, "CMYK": 4, "YCbCr": 3, "HSV": 3, "P": 1}
_RATIO = 256  # Of pixels to encoded bytes: few sound files are beyond it.
_MOST_PIXELS = 89_478_485  # Pillow's own limit.
# Pillow holds the GIL for most of its time on a smaller image, so more threads would not help.
_PIXELS_WORTH_THREADS = 128 * 128
_IMAGES_BETWEEN_HIRINGS = 8


def checked_mode(mode: str) -> str:
    if mode not in CHANNELS:
        raise ValueError(f"mode must be one of {', '.join(CHANNELS)}; got {mode!r}")
    return mode


def checked_size(name: str, size: Any) -> tuple[int, int] | None:
    if size is None:
        return None
    array = np.asarray(size)
    if array.shape != (2,) or array.dtype.kind not in "iu" or min(size) < 1 or max(size) >> 16:
        raise ValueError(f"{name} must be a height and a width, from 1 to 65,535; got {size!r}")
    return int(array[0]), int(array[1])


def _most_pixels() -> float:
    pillow = sys.modules.get("PIL.Image")  # Whoever changed its limit has imported it.
    return getattr(pillow, "MAX_IMAGE_PIXELS", _MOST_PIXELS) or float("inf")


class Decoder:
    """Some encoded images. A bad one gets an entry in `faults`, and the rest go on.

    `stored` has each one's height, width, channels and bytes a sample, from its header.
    """

    def __init__(self, values: Sequence[Any]) -> None:
        self._values, self._core = values, _core.Images(values)
        self.faults: dict[int, BadRow] = {}
        self.stored, faults = self._core.headers()
        self._note(faults)

    def first_fault(self) -> BadRow | None:
        return self.faults[min(self.faults)] if self.faults else None

    def sound(self) -> NDArray[np.bool_]:
        sound = np.ones(len(self.stored), bool)
        sound[list(self.faults)] = False
        return sound

    def shapes(self, size: Any, mode: str | None) -> Int64s:
        """`stored`, as it is with this size (one, or one for each) and mode."""
        shapes = self.stored.copy()
        if size is not None:
            shapes[:, :2] = size
        if mode is not None:
            shapes[:, 2:] = CHANNELS[mode], 1
        return shapes

    def refuse_too_large(self) -> None:
        most = _most_pixels()
        for row in np.flatnonzero(self.stored[:, 0] * self.stored[:, 1] > most).tolist():
            self.faults[row] = BadRow(
                f"it has {self.stored[row, 1]} by {self.stored[row, 0]} pixels, and "
                f"PIL.Image.MAX_IMAGE_PIXELS allows {most} in all",
                row,
                LimitError,
            )

    def decode(
        self,
        size: tuple[int, int] | None,
        mode: str | None,
        stacked: bool,
        crops: Int64s | None = None,
        flips: NDArray[np.bool_] | None = None,
        nearest: bool = False,
        threads: int | None = None,
        most_threads: int | None = None,
        most_bytes: int = 2**31,
    ) -> Any:
        """A list, or a stack if all shapes agree. A bad image's place is left as it comes."""
        count, nearest = len(self.stored), nearest or mode == "P"
        if not count:
            return np.empty((0, *size, CHANNELS[mode]), np.uint8) if size and mode else []
        self.refuse_too_large()
        sound = self.sound()
        if crops is None:
            crops = np.zeros((count, 4), np.int64)
            crops[:, 2:] = self.stored[:, :2]
        flips = np.zeros(count, bool) if flips is None else flips
        shapes = self.shapes(size or np.where(sound[:, None], crops[:, 2:], 1), mode)
        if size is None and not stacked:
            self._check_total(shapes.prod(axis=1).cumsum(), most_bytes)

        def with_pillow(row: int) -> None:
            try:
                whole = _pillow.read(self._values[row], self.stored[row].tolist(), mode)
            except _pillow.DAMAGE as error:
                self._refuse(row, ParseError, str(error))
            else:
                _pillow.fit(whole, mode, crops[row].tolist(), flips[row], nearest, pixels[row])

        with _threads.team(threads) as team:
            most = team.size if most_threads is None else min(team.size, max(most_threads, 1))
            native = mode in (None, "L", "RGB")
            pixels, left, faults = self._core.decode(
                shapes, stacked, crops, flips, nearest, sound, native, team, most
            )
            self._note(faults)
            step = _IMAGES_BETWEEN_HIRINGS * most
            for rows in (left[start : start + step] for start in range(0, len(left), step)):
                are_large = self.stored[rows, :2].prod(axis=1).mean() >= _PIXELS_WORTH_THREADS
                helpers = team.hire(min(most, len(rows)) - 1 if are_large else 0)
                try:
                    _threads.map_on_threads(with_pillow, rows, 1 + helpers)
                finally:
                    team.leave(helpers)
        return pixels

    def _check_total(self, totals: Int64s, most: int) -> None:
        """A few bytes can declare a huge image, and a batch can hold many."""
        if totals[-1] > most and totals[-1] > (most := most + _RATIO * sum(map(len, self._values))):
            why = f"the batch's images decode to {totals[-1]:,} bytes, and the limit is {most:,}"
            row = int((totals > most).argmax())
            raise BadRow(f"{why}; resize them, or take fewer at once", row, LimitError)

    def _note(self, faults: list[_core.Fault]) -> None:
        for fault in faults:
            kind = LimitError if fault.cause == "limit" else ParseError
            self._refuse(fault.record or 0, kind, str(fault))

    def _refuse(self, row: int, kind: type[TFRecordError], cause: str) -> None:
        data = bytes(self._values[row])
        message = f"the {len(data)} bytes, which start with {data[:8]!r}, do not decode: {cause}"
        self.faults[row] = BadRow(message, row, kind)
