"""Splits ragged and sparse columns into the lists that store them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._arrays import Int64s, Ragged, Sparse, splits_of
from .dtypes import in_memory
from .specs import RaggedFeature, SparseFeature

_INT64 = np.dtype(np.int64)

# A key, its dtype, the values of all rows, and where each row's start.
StoredList = tuple[str, np.dtype[Any], Any, Int64s]


def _joined(pieces: list[Any]) -> Any:
    pieces = [piece for piece in pieces if len(piece)]
    if len(pieces) == 1:
        return pieces[0]
    if len({getattr(piece, "dtype", None) for piece in pieces}) == 1 and hasattr(
        pieces[0], "dtype"
    ):
        return np.concatenate(pieces)
    return [value for piece in pieces for value in piece]


def _flatten(rows: Any, lengths: list[list[Any]], values: list[Any]) -> None:
    """Adds the lengths of `rows` to `lengths[0]`, and so on down to their values."""
    if not lengths:
        if isinstance(rows, Ragged) or getattr(rows, "ndim", 1) != 1:
            raise ValueError("it is nested more deeply than the spec's partitions say")
        if isinstance(rows, list) and rows and isinstance(rows[0], list | tuple):
            raise ValueError("it is nested more deeply than the spec's partitions say")
        values.append(rows)
    elif isinstance(rows, Ragged):
        lengths[0].append(rows.lengths)
        _flatten(rows.values, lengths[1:], values)
    elif isinstance(rows, np.ndarray) and rows.ndim > 1:
        lengths[0].append(np.full(len(rows), rows.shape[1]))
        _flatten(rows.reshape(math.prod(rows.shape[:2]), *rows.shape[2:]), lengths[1:], values)
    else:
        if not all(isinstance(row, list | tuple | np.ndarray | Ragged) for row in rows):
            raise ValueError("it is nested less deeply than the spec's partitions say")
        lengths[0].append(np.array([len(row) for row in rows], np.int64))
        for row in rows:
            _flatten(row, lengths[1:], values)


def ragged_lists(key: str, spec: RaggedFeature, column: Any) -> list[StoredList]:
    if isinstance(column, list):
        column = [[] if row is None else row for row in column]
    pieces: list[list[Any]] = [[np.zeros(0, np.int64)] for _ in range(len(spec.partitions) + 1)]
    values: list[Any] = []
    _flatten(column, pieces, values)
    starts = splits_of(np.concatenate(pieces[0]))  # Of each record, in the rows of the next level.
    lists = []
    for partition, level in zip(spec.partitions, pieces[1:], strict=True):
        lengths = np.concatenate(level)
        if isinstance(partition, RaggedFeature.UniformRowLength):
            if (lengths != partition.length).any():
                raise ValueError(f"a row does not have the uniform length {partition.length}")
        else:
            lists.append((partition.key, _INT64, *_partition(partition, lengths, starts)))
        starts = splits_of(lengths)[starts]
    value_key = key if spec.value_key is None else spec.value_key
    return [(value_key, in_memory(spec.dtype), _joined(values), starts), *lists]


def _partition(kind: Any, lengths: Int64s, starts: Int64s) -> tuple[Int64s, Int64s]:
    """The stored form of rows with these lengths, of which record `i` has `starts[i:i + 2]`."""
    splits = splits_of(lengths)
    first_row = np.repeat(starts[:-1], np.diff(starts))
    limits = splits[1:] - splits[first_row]
    if isinstance(kind, RaggedFeature.RowLengths):
        return lengths, starts
    if isinstance(kind, RaggedFeature.RowLimits):
        return limits, starts
    if isinstance(kind, RaggedFeature.RowStarts):
        return limits - lengths, starts
    if isinstance(kind, RaggedFeature.RowSplits):
        return np.insert(limits, starts[:-1], 0), starts + np.arange(len(starts))
    if (lengths[starts[1:][np.diff(starts) > 0] - 1] == 0).any():
        raise ValueError("ValueRowIds would lose the empty rows at the end; use RowLengths")
    return np.repeat(np.arange(len(lengths)) - first_row, lengths), splits[starts]


def _as_sparse(value: Any, shape: tuple[int, ...]) -> Sparse:
    """`value` as a checked `Sparse` of `shape`. Axes of size one may come and go."""
    if hasattr(value, "tocoo"):
        value = value.tocoo()
        axes = value.coords if hasattr(value, "coords") else (value.row, value.col)
        sparse = Sparse(np.stack(axes, axis=1), value.data, value.shape)
    elif isinstance(value, Sparse):
        sparse = Sparse(value.indices, value.values, value.dense_shape)
    else:
        raise TypeError(f"expected a Sparse or a SciPy sparse array, got {type(value).__name__}")
    if sparse.dense_shape == shape:
        return sparse
    given, wanted = np.array(sparse.dense_shape), np.array(shape)
    if given[given != 1].tolist() != wanted[wanted != 1].tolist():
        raise ValueError(f"the spec asks for the shape {list(shape)}, and got {given.tolist()}")
    indices = np.zeros((len(sparse.values), len(shape)), np.int64)
    indices[:, wanted != 1] = sparse.indices[:, given != 1]
    return Sparse(indices, sparse.values, shape)


def sparse_lists(spec: SparseFeature, column: Any) -> list[StoredList]:
    if isinstance(column, list):
        empty = Sparse([], [], spec.size)
        parts = [empty if row is None else _as_sparse(row, spec.size) for row in column]
        counts: Any = [len(part.values) for part in parts]
        records = np.repeat(np.arange(len(parts)), counts)
        indices = np.concatenate([part.indices for part in (empty, *parts)])
        values = _joined([part.values for part in parts])
    else:
        rows = column.dense_shape[0] if isinstance(column, Sparse) else np.shape(column)[0]
        batch = _as_sparse(column, (rows, *spec.size))
        records, indices, values = batch.indices[:, 0], batch.indices[:, 1:], batch.values
        counts = np.bincount(records, minlength=rows)
    # Readers that are told `already_sorted` rely on it.
    order = np.lexsort([*indices.T[::-1], records] if spec.already_sorted else [records])
    values = values[order] if isinstance(values, np.ndarray) else [values[i] for i in order]
    splits = splits_of(counts)
    axes = [(key, _INT64, indices[order, i], splits) for i, key in enumerate(spec.index_key)]
    return [(spec.value_key, in_memory(spec.dtype), values, splits), *axes]
