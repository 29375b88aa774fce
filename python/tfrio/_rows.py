"""Picking rows from batches and joining batches, for every kind of column."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._arrays import Int64s, Ragged, Sparse, splits_of, unchecked_ragged, unchecked_sparse
from ._features.specs import FixedLenSequenceFeature
from ._loader.order import runs


def row_count(batch: Any) -> int:
    if isinstance(batch, Mapping):
        return row_count(next(iter(batch.values()), ()))
    if isinstance(batch, tuple) and batch:
        return row_count(batch[0])
    return int(batch.dense_shape[0]) if isinstance(batch, Sparse) else len(batch)


def rebuild(like: tuple[Any, ...], items: list[Any]) -> Any:
    """A tuple, or named tuple, of the same kind."""
    return type(like)(*items) if hasattr(like, "_fields") else tuple(items)


def take(batch: Any, rows: Int64s) -> Any:
    """A copy of those rows. The entries of a `Sparse` must be in the order of their rows."""
    if isinstance(batch, np.ndarray):
        return batch[rows]
    if isinstance(batch, Mapping):
        return {key: take(column, rows) for key, column in batch.items()}
    if isinstance(batch, Ragged):
        return batch._take(rows)
    if isinstance(batch, Sparse):
        starts = np.searchsorted(batch.indices[:, 0], rows)
        lengths = np.searchsorted(batch.indices[:, 0], rows, "right") - starts
        entries = runs(starts, lengths)
        indices = batch.indices[entries]
        indices[:, 0] = np.repeat(np.arange(len(rows)), lengths)
        return unchecked_sparse(indices, batch.values[entries], (len(rows), *batch.dense_shape[1:]))
    if isinstance(batch, tuple):
        return rebuild(batch, [take(column, rows) for column in batch])
    if isinstance(batch, list):
        return type(batch)(batch[row] for row in rows.tolist())
    return batch[rows]


def join(batches: Sequence[Any], spec: Any = None) -> Any:
    """The rows of all `batches`, in order. `spec` says how to pad sequences."""
    first = batches[0]
    if kinds := {type(batch).__name__ for batch in batches if type(batch) is not type(first)}:
        raise TypeError(f"cannot join a {type(first).__name__} and a {kinds.pop()} in one batch")
    if isinstance(first, Mapping):
        return _join_columns(batches, spec if isinstance(spec, Mapping) else {})
    if isinstance(first, Ragged):
        splits = splits_of(np.concatenate([batch.lengths for batch in batches]))
        # A key that holds nothing in one batch has no dtype of its own there.
        values = [batch.values for batch in batches if len(batch.values)] or [first.values]
        return unchecked_ragged(join(values), splits)
    if isinstance(first, Sparse):
        indices = np.concatenate([batch.indices for batch in batches])
        starts = splits_of([row_count(batch) for batch in batches])
        indices[:, 0] += np.repeat(starts[:-1], [len(batch.values) for batch in batches])
        shape = np.max([batch.dense_shape for batch in batches], axis=0).tolist()
        values = [batch.values for batch in batches]
        return unchecked_sparse(indices, np.concatenate(values), (int(starts[-1]), *shape[1:]))
    if isinstance(first, tuple):
        return rebuild(first, [join(columns) for columns in zip(*batches, strict=True)])
    if isinstance(first, list):
        return type(first)(row for batch in batches for row in batch)
    if len({batch.dtype for batch in batches}) > 1:
        dtypes = " and ".join(sorted({str(batch.dtype) for batch in batches}))
        raise TypeError(f"cannot join {dtypes} values in one batch")
    if isinstance(spec, FixedLenSequenceFeature):
        return _join_padded(batches, spec)
    return np.concatenate(batches)


def _join_columns(batches: Sequence[Mapping[Any, Any]], specs: Mapping[Any, Any]) -> dict[Any, Any]:
    joined = {}
    for key, example in {key: value for batch in batches for key, value in batch.items()}.items():
        columns = [batch[key] if key in batch else _absent(example, batch) for batch in batches]
        try:
            joined[key] = join(columns, specs.get(key))
        except (TypeError, ValueError) as error:
            raise ValueError(f"the values of {key!r} do not match: {error}") from None
    return joined


def _absent(example: Any, batch: Mapping[Any, Any]) -> Ragged | None:
    """Empty rows, for a key that a batch read with no spec did not meet."""
    if not isinstance(example, Ragged):
        return None
    return Ragged(example.values[:0], np.zeros(row_count(batch) + 1, np.int64))


def _join_padded(batches: Sequence[Any], spec: FixedLenSequenceFeature) -> Any:
    first = batches[0]
    fill = spec.default_value
    if fill is None:
        fill = 0 if first.dtype != object else "" if spec.dtype is str else b""
    shape = (sum(map(len, batches)), max(batch.shape[1] for batch in batches), *first.shape[2:])
    joined = np.empty(shape, first.dtype)
    joined[...] = np.array(fill, first.dtype)
    for start, batch in zip(splits_of([len(batch) for batch in batches]), batches, strict=False):
        joined[start : start + len(batch), : batch.shape[1]] = batch
    return joined
