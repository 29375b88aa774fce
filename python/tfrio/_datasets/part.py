"""The records that a slice of a reader stands for."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

import numpy as np

from .._arrays import Int64s, splits_of


class Part:
    """Ranges of record numbers, one after another."""

    def __init__(self, ranges: Iterable[range]) -> None:
        self.ranges = [part for part in ranges if part]
        self._splits = splits_of([len(part) for part in self.ranges])
        self._starts = np.array([part.start for part in self.ranges], np.int64)
        self._steps = np.array(
            [part.step if len(part) > 1 else 1 for part in self.ranges], np.int64
        )

    def __len__(self) -> int:
        return int(self._splits[-1])

    def records(self, places: Int64s) -> Int64s:
        outside = (places < -len(self)) | (places >= len(self))
        if outside.any():
            raise IndexError(f"record {places[outside][0]} is out of range: there are {len(self)}")
        places = np.where(places < 0, places + len(self), places)
        which = np.searchsorted(self._splits, places, "right") - 1
        records: Int64s = self._starts[which] + (places - self._splits[which]) * self._steps[which]
        return records

    def places(self, records: list[int]) -> list[int]:
        """Where these records are in the part, in ascending order."""
        pairs = zip(self._splits.tolist(), self.ranges, strict=False)
        return sorted(first + part.index(n) for first, part in pairs for n in records if n in part)

    def within(self, places: range) -> list[range]:
        """The ranges of record numbers at these places."""
        pieces = []
        for first, part in zip(self._splits.tolist(), self.ranges, strict=False):
            if inside := overlap(places, first, first + len(part)):
                start, step = part[inside[0] - first], part.step * inside.step
                pieces.append(range(start, start + step * len(inside), step))
        return pieces if places.step > 0 else pieces[::-1]

    def runs(self, file_counts: list[int]) -> list[int]:
        """The lengths of the stretches of the part that lie in one file each."""
        bounds = splits_of(file_counts).tolist()
        lengths: list[int] = []
        for part in self.ranges:
            inside = [len(overlap(part, low, high)) for low, high in itertools.pairwise(bounds)]
            lengths += filter(None, inside if part.step > 0 else inside[::-1])
        return lengths


def overlap(numbers: range, low: int, high: int) -> range:
    """Those of `numbers` from `low` up to, but without, `high`."""
    if numbers.step < 0:
        return overlap(numbers[::-1], low, high)[::-1]
    before_low, before_high = (len(range(numbers.start, end, numbers.step)) for end in (low, high))
    return numbers[before_low:before_high]
