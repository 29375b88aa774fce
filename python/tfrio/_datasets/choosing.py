"""Which rows a filter keeps, and which part of a split each row is in.

Users' splits rest on what this computes, so it must never change.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core, _rows
from .._arrays import Int64s, Ragged, objects
from .._keys import derive_key
from .._nulls import hides_missing

Numbered = Generator[tuple[Int64s, Any], None, None]  # Batches, with their rows' numbers.

_NO_ROWS = np.zeros(0, np.int64)


def unmasked(values: Any) -> NDArray[Any]:
    if hides_missing(values):
        raise ValueError("a masked value or a null says neither yes nor no; fill the array")
    return np.asarray(values)


def true_rows(mask: NDArray[Any], count: int, what: str) -> Int64s:
    if mask.dtype != bool or mask.shape != (count,):
        raise ValueError(
            f"{what} must have one bool for each of the {count} rows, "
            f"and has {mask.dtype} of the shape {list(mask.shape)}"
        )
    return mask.nonzero()[0]


def passing(batches: Numbered, test: Callable[[Any], Any], progress: bool) -> Int64s:
    kept = [_NO_ROWS]
    for rows, batch in _with_progress(batches) if progress else batches:
        answers = unmasked(test(batch))
        kept.append(rows.take(true_rows(answers, len(rows), "the result of where()'s function")))
    return np.concatenate(kept)


def _with_progress(batches: Numbered) -> Iterator[tuple[Int64s, Any]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = BarColumn(), "{task.completed:,} rows", TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)  # Counting could take a pass of its own.
        for rows, batch in batches:
            yield rows, batch
            bar.advance(task, len(rows))


def edges_of(fractions: Sequence[float]) -> list[float]:
    """Where each part but the last ends, from 0 to 1."""
    if np.ndim(fractions) != 1:
        raise TypeError(f"fractions is a list, such as [0.9, 0.1]; got {fractions!r}")
    numbers = [float(fraction) for fraction in fractions]
    if not all(number >= 0 for number in numbers) or not abs(math.fsum(numbers) - 1) < 1e-6:
        raise ValueError(f"fractions must not be negative, and must add up to 1; got {numbers}")
    return list(itertools.accumulate(numbers[:-1]))


def dealt_at_random(count: int, edges: list[float], seed: int) -> Iterator[Int64s]:
    permutation = _core.Permutation(count, derive_key(seed, "split")) if count else None
    ends = [0, *(min(round(edge * count), count) for edge in edges), count]
    for start, stop in itertools.pairwise(ends):
        yield np.sort(permutation.take(np.arange(start, stop))) if permutation else _NO_ROWS


def dealt_by_value(batches: Numbered, key: str, edges: list[float], seed: int) -> Iterator[Int64s]:
    parts = [[_NO_ROWS] for _ in range(len(edges) + 1)]
    salt = derive_key(seed, "split by")
    for rows, batch in batches:
        hashes = _core.hash_values(_one_each(_rows.column_at(batch, key), rows, key), salt)
        for part, where in _rows.by_label(np.searchsorted(edges, (hashes >> 11) / 2**53, "right")):
            parts[part].append(rows[where])
    return map(np.concatenate, parts)


def _one_each(column: Any, rows: Int64s, key: str) -> Any:
    """A row's value in the form that is hashed, which no spec's dtype or shape changes."""
    if isinstance(column, list):
        column = objects(column)
    column = column.reshape(len(rows), -1) if hasattr(column, "shape") else column
    lists = _rows.as_ragged(column, key)
    if isinstance(lists.values, Ragged) or lists.values.ndim > 1:
        raise ValueError(f"split(by=) needs one value in each row, and {key!r} has nested lists")
    if (wrong := lists.lengths != 1).any():
        row, count = rows[wrong][0], lists.lengths[wrong][0]
        raise ValueError(f"split(by=) needs one value of {key!r}, and row {row} has {count}")
    values = lists.values
    if values.dtype.kind in "OSUT":
        values = values.tolist()
        if not all(type(value) in (int, bool) for value in values):
            return values
        return np.array([value % 2**64 for value in values], np.uint64).view(np.int64)
    if values.dtype.kind not in "iub":
        raise TypeError(f"split(by=) needs integers, bytes or text, and {key!r} is {values.dtype}")
    return values.astype(np.int64)
