"""Weighted mixtures of sources."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from .. import _rows as rows
from .._arrays import Int64s, splits_of
from .._reading.readers import RecordReader
from .._threads import ReadAhead
from .order import Order, Shuffle, by_label
from .sources import Source, as_source, digest
from .steps import integer

# Weights become whole shares of about this total, so that the order needs no floating point.
_TOTAL_SHARES = 2**30


def mix(sources: Iterable[Any], weights: Iterable[float], *, length: int) -> Mixture:
    """A source for `Loader` whose epochs take `length` records from `sources`, by `weights`.

    The position alone decides the source, so every batch is close to the weights. Each source
    keeps its own order and place from one epoch to the next, and begins again, reshuffled, only
    when all its records have been drawn. The sources must have the same spec.

    >>> small, large = {"n": np.array([-1, -2])}, {"n": np.arange(100)}
    >>> loader = tfrio.Loader(tfrio.mix([small, large], [1, 3], length=4), 4)
    >>> [batch["n"].tolist() for _ in range(3) for batch in loader]
    [[0, -1, 1, 2], [3, -2, 4, 5], [6, -1, 7, 8]]
    """
    if isinstance(sources, Mapping) or hasattr(sources, "read"):
        raise TypeError(f"sources must be a list of sources, got {type(sources).__name__}")
    parts, numbers = [as_source(source) for source in sources], [float(w) for w in weights]
    if len(parts) != len(numbers):
        raise ValueError(f"got {len(parts)} sources but {len(numbers)} weights")
    if not all(0 <= number < math.inf for number in numbers) or not any(numbers):
        raise ValueError(f"weights must be finite, not negative and not all zero, got {numbers}")
    for number, part in enumerate(parts):
        if isinstance(part, Mixture):
            raise TypeError(f"source {number} is a mix: list its sources in this one instead")
        if type(part) is not type(parts[0]):
            raise TypeError("PyTorch datasets can be mixed with each other, but not with readers")
        if numbers[number] and not part.records:
            raise ValueError(f"source {number} has no records, but a weight of {numbers[number]}")
    _refuse_different_specs(parts)
    total = math.fsum(numbers)
    shares = [max(round(n / total * _TOTAL_SHARES), 1) if n else 0 for n in numbers]
    return Mixture(parts, shares, integer("length", length, 1))


def _refuse_different_specs(parts: list[Source]) -> None:
    known = [(n, part) for n, part in enumerate(parts) if hasattr(part.data, "_features")]
    for number, part in known[1:]:
        first_number, first = known[0]
        if difference := _difference(_spec_by_key(first), _spec_by_key(part)):
            raise ValueError(
                f"sources {first_number} and {number} have different specs: {difference}"
            )


def _spec_by_key(part: Source) -> Mapping[Any, Any] | None:
    if isinstance(part.data, RecordReader):
        return {"the raw payload": "read"}
    if part.features is None or isinstance(part.features, Mapping):
        return part.features
    return dict.fromkeys(part.features, "a key with no spec")


def _difference(first: Mapping[Any, Any] | None, second: Mapping[Any, Any] | None) -> str | None:
    if first is None or second is None:
        return None if first is second else "only one of them has features"
    for key in {**first, **second}:
        left, right = first.get(key, "absent"), second.get(key, "absent")
        if left != right:
            return f"{key!r} is {left} in one and {right} in the other"
    return None


class Mixture(Source):
    """What `mix` returns. Its record numbers run through its sources, end to end."""

    def __init__(self, parts: list[Source], shares: list[int], length: int) -> None:
        self.parts = parts
        self.records = length
        self.features = parts[0].features
        self._shares = shares
        self._edges = splits_of([part.records for part in parts])

    def __repr__(self) -> str:
        return f"<mix of {len(self.parts)} sources, {self.records} records an epoch>"

    def read(self, indices: Int64s) -> Any:
        groups = list(by_label(np.searchsorted(self._edges, indices, "right") - 1))
        if not groups:
            return self.parts[0].read(indices)
        batches = [self.parts[n].read(indices[where] - self._edges[n]) for n, where in groups]
        if len(batches) == 1:
            return batches[0]
        joined = rows.join(batches, self.features)
        if rows.row_count(joined) != len(indices):
            return joined  # Damaged records were skipped, and a source does not say which.
        return rows.take(joined, np.argsort(np.concatenate([where for _, where in groups])))

    def read_ahead(self, batches: Iterator[Int64s], threads: int, prefetch: int) -> Any:
        return ReadAhead(batches, self.read, threads=threads, depth=prefetch)

    def check(self, settings: Shuffle) -> None:
        if settings.groups > 1:
            raise ValueError("groups cuts the files of one source, so it cannot be used with a mix")
        for part, share in zip(self.parts, self._shares, strict=True):
            if share:
                part.check(settings)

    def order(self, settings: Shuffle, stream: str = "source") -> Order:
        orders = [part.order(settings, f"{stream}{n}") for n, part in enumerate(self.parts)]
        return _MixedOrder(self.records, orders, self._shares, self._edges)

    def layout(self, settings: Shuffle) -> str:
        return digest("mix", *self._shares, *(part.layout(settings) for part in self.parts))

    def fingerprint(self) -> str | None:
        return digest(*(part.fingerprint() or "" for part in self.parts))

    def with_copies(self) -> Mixture:
        copying = copy.copy(self)
        copying.parts = [part.with_copies() for part in self.parts]
        return copying


class _MixedOrder(Order):
    def __init__(self, length: int, orders: list[Order], shares: list[int], edges: Int64s) -> None:
        super().__init__(length)
        self._orders, self._shares, self._edges = orders, shares, edges

    def take(self, epoch: int, places: Int64s) -> Int64s:
        if (epoch + 1) * self._records >= 2**63:
            raise OverflowError(f"epoch {epoch} of this mix lies beyond 2**63 records")
        return self._draw(epoch * self._records + places, 0, len(self._orders))

    def _draw(self, draws: Int64s, first: int, last: int) -> Int64s:
        """The records of draws, which are numbered among those from sources `first:last`."""
        records = np.empty_like(draws)
        if not len(draws):
            return records
        if last - first == 1:
            start, stop = self._edges[first : first + 2]
            passes, places = np.divmod(draws, stop - start)
            for number, where in by_label(passes):
                records[where] = start + self._orders[first].take(number, places[where])
            return records
        # Of the first n draws, the left half of the sources gets n * share / total, rounded.
        middle = (first + last) // 2
        share, total = sum(self._shares[first:middle]), sum(self._shares[first:last])
        periods, rest = np.divmod(draws, total)
        in_period, excess = np.divmod(rest * share + total // 2, total)
        went_left = periods * share + in_period
        left = excess + share >= total
        records[left] = self._draw(went_left[left], first, middle)
        records[~left] = self._draw((draws - went_left)[~left], middle, last)
        return records
