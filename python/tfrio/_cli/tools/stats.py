"""Statistics of each feature, in one pass and constant memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from ..._arrays import Ragged
from ..._core import PackedBytes
from ..._errors import ParseError
from ..._features.plan import Plan
from ..._records.sampling import sampled_spec
from ..._storage.files import Files, Settings
from ..._storage.sources import Source
from .passes import batch_size_for, sound_jobs

_BINS = 16
_SMALLEST_EXPONENT = -160  # Below that of any float32.
_PRECISION_BITS = 24


class Histogram:
    """Exact counts in bins whose width is a power of two, so that they merge as the range grows."""

    def __init__(self) -> None:
        self.exponent = _SMALLEST_EXPONENT
        self.counts: dict[int, int] = {}  # Bin `i` starts at `i * 2**exponent`.

    def add(self, values: npt.NDArray[Any], low: float, high: float) -> None:
        """`low` and `high` are the extremes of all values so far, these included."""
        is_integer = values.dtype.kind == "i"
        finest = 0 if is_integer else math.frexp(max(-low, high, 1e-45))[1] - _PRECISION_BITS
        exponent = max(self.exponent, finest)
        while _bin(high, exponent) - _bin(low, exponent) >= _BINS:
            exponent += 1
        first = _bin(low, exponent)
        merged = dict.fromkeys(range(first, _bin(high, exponent) + 1), 0)
        for number, count in self.counts.items():
            merged[number >> (exponent - self.exponent)] += count
        bins = values >> exponent if is_integer else np.floor(np.ldexp(values, -exponent))
        for place, count in enumerate(np.bincount((bins - first).astype(np.intp)).tolist()):
            merged[first + place] += count
        self.exponent, self.counts = exponent, merged

    def report(self) -> dict[str, list[float]]:
        numbers = [*self.counts, max(self.counts) + 1] if self.counts else []
        edges = [number * 2**self.exponent for number in numbers]
        return {"edges": edges, "counts": list(self.counts.values())}


def _bin(value: float, exponent: int) -> int:
    return value >> exponent if isinstance(value, int) else math.floor(math.ldexp(value, -exponent))


class Distribution:
    """The range, mean and spread are those of the finite values."""

    def __init__(self) -> None:
        self.finite = self.nans = self.infinities = 0
        self.low, self.high = math.inf, -math.inf
        self.mean = self._squares = 0.0
        self.histogram = Histogram()

    def add(self, values: npt.NDArray[Any]) -> None:
        if values.dtype.kind == "f":
            is_finite = np.isfinite(values)
            if not is_finite.all():
                nans = int(np.isnan(values).sum())
                self.nans += nans
                self.infinities += int((~is_finite).sum()) - nans
                values = values[is_finite]
            values = values.astype(np.float64)
        if not len(values):
            return
        self.low = min(self.low, values.min().item())
        self.high = max(self.high, values.max().item())
        self.histogram.add(values, self.low, self.high)
        mean, total = float(values.mean()), self.finite + len(values)
        shift = mean - self.mean
        self._squares += float(np.square(values - mean).sum())
        self._squares += shift**2 * self.finite * len(values) / total
        self.mean += shift * len(values) / total
        self.finite = total

    def report(self) -> dict[str, Any]:
        spread = math.sqrt(self._squares / max(self.finite, 1))
        moments = {"min": self.low, "max": self.high, "mean": self.mean, "std": spread}
        return {
            "values": self.finite + self.nans + self.infinities,
            **(moments if self.finite else dict.fromkeys(moments)),
            "nans": self.nans,
            "infinities": self.infinities,
            "histogram": self.histogram.report(),
        }


class Feature:
    """What one key holds. The lengths are those of the records, or steps, that have values."""

    def __init__(self, with_values: bool) -> None:
        self.kind: str | None = None
        self.in_lists = False
        self.records = 0  # Those that have values.
        self.has_empty_lists = False
        self.is_text = True  # Whether its bytes values are all UTF-8.
        self.lengths: tuple[int, int] | None = None
        self.distribution = Distribution() if with_values else None

    def add(self, key: str, column: Ragged) -> None:
        self.records += int(np.count_nonzero(column.lengths))
        if column._present is not None:
            self.has_empty_lists |= bool((column._present & (column.lengths == 0)).any())
        if isinstance(column.values, Ragged):
            self.in_lists, column = True, column.values
        values, lengths = column.values, column.lengths
        if not len(values):
            return
        is_bytes = isinstance(values, PackedBytes)
        kind = "bytes" if is_bytes else "float" if values.dtype.kind == "f" else "int64"
        if self.kind not in (None, kind):
            raise ParseError(
                f"the key holds {self.kind} in some records, {kind} in others", key=key
            )
        self.kind = kind
        seen = (int(lengths[lengths > 0].min()), int(lengths.max()), *(self.lengths or ()))
        self.lengths = min(seen), max(seen)
        if self.distribution is not None:
            self.distribution.add(np.diff(values.offsets) if is_bytes else values)
        elif is_bytes:
            self.is_text = self.is_text and _is_utf8(values)


def _is_utf8(values: PackedBytes) -> bool:
    try:
        str(values.data.data, "utf-8")
    except UnicodeDecodeError:
        return False
    starts = values.offsets[values.offsets < len(values.data)]
    return not (values.data[starts] & 0xC0 == 0x80).any()  # No value starts inside a character.


def survey(
    sources: list[Source],
    keys: Sequence[str] | None,
    advance: Callable[[int], None],
    with_values: bool = True,
) -> tuple[int, dict[str, Feature]]:
    """The number of records, and their features by key. Bytes values count as their sizes."""
    features: dict[str, Feature] = {}
    records = 0
    files = Files(sources, Settings())
    plan = Plan(None if keys is None else sampled_spec(files, list(keys)), packed=True).core
    for job in sound_jobs(files, plan, batch_size_for(sources)):
        for key, column in job.take_batch(plan).items():
            if key not in features:
                features[key] = Feature(with_values)
            features[key].add(key, column)
        records += len(job)
        advance(len(job))
    return records, {key: features[key] for key in keys or sorted(features) if key in features}


def statistics(
    sources: list[Source], keys: Sequence[str] | None, advance: Callable[[int], None]
) -> dict[str, Any]:
    records, features = survey(sources, keys, advance)
    return {
        "records": records,
        "features": {
            key: {
                "kind": feature.kind,
                "feature_list": feature.in_lists,
                "missing": records - feature.records,
                **(feature.distribution or Distribution()).report(),
            }
            for key, feature in features.items()
        },
    }
