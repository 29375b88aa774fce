"""Arrow batches as the columns that `write_batch` takes."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .._arrays import Int64s, Sparse, splits_of, unchecked_ragged
from .._core import PackedBytes
from .._features import specs
from .._features.dtypes import is_bytes
from .._features.lowering import _blaming
from .._writing.writers import ExampleWriter
from ._buffers import to_numpy

_UNNAMED_INDEX = "__index_level_"
_SLICE_BYTES = 64 << 20


class _Level(NamedTuple):
    """One depth of lists. The first level says which records have a value: none or one each."""

    splits: Int64s
    size: int | None = None  # If the type fixes it.


def open_writer(path: Any, features: Mapping[str, Any] | None, **options: Any) -> ExampleWriter:
    """A writer for `write_batch` below, whose spec lets every null leave its key out."""
    if isinstance(features, Mapping):
        features = {key: _nullable(spec) for key, spec in features.items()}
    return ExampleWriter(path, features, **options)


def _nullable(spec: Any) -> Any:
    match spec:
        case specs.FixedLenFeature(shape, dtype, None):
            return specs.FixedLenFeature(
                shape, dtype, b"" if is_bytes(dtype) else np.zeros((), dtype)
            )
        case specs.FixedLenSequenceFeature(shape, dtype):
            return specs.FixedLenSequenceFeature(shape, dtype, allow_missing=True)
    return specs.RepeatedFeature(spec) if isinstance(spec, specs.Encoded) else spec


def _is_pandas(data: object) -> bool:
    return isinstance(data, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def batches_of(data: Any) -> Iterator[pa.RecordBatch]:
    if isinstance(data, Mapping):
        data = pa.table(data)
    if _is_pandas(data):
        # Left to itself, PyArrow drops even a named index if its numbers are a range.
        data = pa.Table.from_pandas(data, preserve_index=any(data.index.names))
    if isinstance(data, pa.RecordBatch):
        step = max(len(data) * _SLICE_BYTES // max(data.get_total_buffer_size(), 1), 1)
        yield from (data.slice(start, step) for start in range(0, len(data), step))
        return
    if hasattr(data, "to_batches"):
        parts = data.to_batches()
    elif hasattr(data, "__arrow_c_stream__") and not isinstance(data, pa.RecordBatchReader):
        parts = pa.RecordBatchReader.from_stream(data)
    elif hasattr(data, "__iter__") and not isinstance(data, str | bytes | np.ndarray):
        parts = data
    else:
        raise TypeError(
            "data must be an Arrow table, batch, reader or data set, a data frame, or an iterable "
            f"of those; got {type(data).__name__}"
        )
    for part in parts:
        yield from batches_of(part)


def write_batch(
    writer: ExampleWriter, batch: pa.RecordBatch, features: Mapping[str, Any] | None
) -> None:
    """`writer` and `features` are as given to and by `open_writer`."""
    columns: dict[str, Any] = {}
    for name, array in zip(batch.schema.names, batch.columns, strict=True):
        if name.startswith(_UNNAMED_INDEX) and batch.schema.pandas_metadata:
            continue
        is_number = pa.types.is_integer(array.type) or pa.types.is_floating(array.type)
        if is_number and not array.null_count and features is None and name not in columns:
            columns[name] = to_numpy(array)  # The usual column, which needs no splits.
            continue
        for key, levels, leaf in _leaves(name, array, [], features or {}):
            with _blaming(key):
                if key in columns:
                    raise ValueError("two columns have this name")
                columns[key] = _column(levels, leaf, (features or {}).get(key))
    if len(batch):
        writer.write_batch(columns)


def _leaves(
    key: str, array: pa.Array, levels: list[_Level], features: Mapping[str, Any]
) -> Iterator[tuple[str, list[_Level], pa.Array]]:
    """Takes off the lists. A struct that has no spec of its own is a key for each field."""
    kind, types = array.type, pa.types
    if isinstance(array, pa.ExtensionArray):
        shape = tuple(getattr(kind, "shape", None) or ())
        for key, inner, leaf in _leaves(key, array.storage, levels, features):  # noqa: B020
            if shape and None not in shape and len(inner) == max(len(levels), 1) + 1:
                if getattr(kind, "permutation", None) not in (None, sorted(range(len(shape)))):
                    raise TypeError(f"cannot write '{key}': its tensors have permuted axes")
                inner = inner[:-1] + _fixed_levels(len(inner[-1].splits) - 1, shape)
            yield key, inner, leaf
        return
    if types.is_dictionary(kind):
        yield from _leaves(key, array.dictionary_decode(), levels, features)
        return
    if types.is_struct(kind) and key not in features:
        for field, child in zip(kind, array.flatten(), strict=True):
            yield from _leaves(f"{key}/{field.name}", child, levels, features)
        return
    if "_view" in str(kind) and not kind.num_fields:  # PyArrow cannot filter these.
        array = array.cast(pa.large_binary())
    if not levels:
        present = to_numpy(array.is_valid()) if array.null_count else np.ones(len(array), bool)
        levels = [_Level(splits_of(present))]
    elif array.null_count:
        raise ValueError(f"cannot write '{key}': a list holds a null, which an Example cannot")
    if types.is_fixed_size_list(kind):
        inner = _fixed_levels(len(array) - array.null_count, (kind.list_size,))
    elif hasattr(array, "value_lengths") and not types.is_map(kind):
        inner = [_Level(splits_of(to_numpy(array.value_lengths().drop_null())))]
    else:
        yield key, levels, array.drop_null()
        return
    yield from _leaves(key, array.flatten(), levels + inner, features)  # This skips null lists.


def _fixed_levels(rows: int, shape: tuple[int, ...]) -> list[_Level]:
    counts = [rows * math.prod(shape[:axis]) for axis in range(len(shape))]
    return [_Level(np.arange(n + 1) * size, size) for n, size in zip(counts, shape, strict=True)]


def _column(levels: list[_Level], leaf: pa.Array, spec: Any) -> Any:
    records, *levels = levels
    present = np.diff(records.splits).astype(bool)
    if isinstance(spec, specs.SparseFeature):
        return _sparse(leaf, np.flatnonzero(present), len(present), spec)
    if not present.any() and not isinstance(spec, specs.RaggedFeature):
        return [None] * len(present)
    if pa.types.is_null(leaf.type):  # Lists that are all empty.
        if not hasattr(spec, "dtype"):
            raise TypeError("its lists are all empty and have no type; cast it, or give a spec")
        leaf = leaf.cast(pa.binary() if is_bytes(spec.dtype) else pa.from_numpy_dtype(spec.dtype))
    if isinstance(spec, specs.Encoded):
        spec, levels = specs.RepeatedFeature(spec), [records, *levels]
    elif levels:
        levels[0] = levels[0]._replace(splits=levels[0].splits[records.splits])
    elif spec is None and present.all():
        return to_numpy(leaf)
    else:
        levels = [records]
    column = _rows(levels, leaf, spec)
    column._present = None if present.all() else present
    return column


def _rows(levels: list[_Level], leaf: pa.Array, spec: Any) -> Any:
    """A `Ragged` with a row for each list of `levels[0]`, nested as deeply as `spec` takes it."""
    if spec is None:
        varying = [depth for depth, level in enumerate(levels) if level.size is None]
        if varying[-1:] > [1]:
            raise TypeError("lists nested three deep need a RaggedFeature with partitions")
        has_steps = 1 in varying
    else:
        has_steps = isinstance(spec, specs.FeatureList)
    outer, *inner = levels
    if isinstance(spec, specs.RepeatedFeature) or (
        has_steps and isinstance(getattr(spec, "spec", None), specs.Encoded)
    ):
        return unchecked_ragged(_tensors(inner, leaf), outer.splits)
    if has_steps:
        inner = inner or _fixed_levels(len(leaf), (1,))
        return unchecked_ragged(_rows(inner, leaf, spec and spec.spec), outer.splits)
    if isinstance(spec, specs.RaggedFeature):
        return unchecked_ragged(_rows(inner, leaf, spec) if inner else to_numpy(leaf), outer.splits)
    if isinstance(spec, specs.FixedLenFeature | specs.FixedLenSequenceFeature) and inner:
        wanted = spec.shape[isinstance(spec, specs.FixedLenFeature) :]
        if len(wanted) != len(inner) or any(
            (np.diff(level.splits) != size).any() for level, size in zip(inner, wanted, strict=True)
        ):
            raise ValueError(f"its inner lists do not have the spec's shape, {list(spec.shape)}")
    elif any(level.size is None for level in inner):
        raise TypeError("nested lists need a RaggedFeature with partitions, or a FeatureList")
    splits = outer.splits
    for level in inner:
        splits = level.splits[splits]
    return unchecked_ragged(to_numpy(leaf), splits)


def _tensors(levels: list[_Level], leaf: pa.Array) -> Any:
    """The arrays, or encoded images, that are each stored as one bytes value."""
    if pa.types.is_struct(leaf.type):
        if levels or {field.name for field in leaf.type} != {"data", "shape"}:
            raise TypeError(f"a tensor as a struct has `data` and `shape`, not {leaf.type}")
        pairs = zip(leaf.field("data"), leaf.field("shape").to_pylist(), strict=True)
        return _objects([_unpacked(data.values).reshape(shape) for data, shape in pairs])
    if not levels:
        return to_numpy(leaf)
    values = _unpacked(leaf)
    while levels and len(sizes := set(np.diff(levels[-1].splits).tolist())) < 2:
        if sizes:
            values = values.reshape(len(levels[-1].splits) - 1, *sizes, *values.shape[1:])
        levels = levels[:-1]
    for level in reversed(levels):
        values = unchecked_ragged(values, level.splits)
    return values


def _unpacked(array: pa.Array) -> Any:
    values = to_numpy(array)
    return _objects(array.to_pylist()) if isinstance(values, PackedBytes) else values


def _objects(items: list[Any]) -> Any:
    return np.fromiter(items, object, len(items))


def _sparse(leaf: pa.Array, rows: Int64s, count: int, spec: specs.SparseFeature) -> Sparse:
    if not pa.types.is_struct(leaf.type) or {f.name for f in leaf.type} != {"indices", "values"}:
        raise TypeError(
            f"a SparseFeature needs a struct of `indices` and `values`, not {leaf.type}"
        )
    ((_, (_, entries, *_), indices),) = _leaves("indices", leaf.field("indices"), [], {})
    ((_, (_, counted, *_), values),) = _leaves("values", leaf.field("values"), [], {})
    if len(entries.splits) != len(rows) + 1 or not np.array_equal(entries.splits, counted.splits):
        raise ValueError("a row has other numbers of indices and of values")
    inner = to_numpy(indices).reshape(len(values), len(spec.size))
    records = np.repeat(rows, np.diff(entries.splits))
    return Sparse(np.column_stack([records, inner]), _unpacked(values), (count, *spec.size))
