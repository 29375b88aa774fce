"""A decoded column as an Arrow array."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._arrays import Int64s, Ragged, Sparse, splits_of
from .._core import PackedBytes
from .._features import specs
from ._buffers import to_arrow, validity


class Misfit(Exception):
    """Its arguments are a row of the batch, and what is wrong with it."""


def is_nullable_fixed(spec: Any) -> bool:
    return isinstance(spec, specs.FixedLenFeature) and spec.default_value is None


def stored_spec(spec: Any) -> Any:
    """What to decode `spec` by, so that a missing key shows and nothing is padded."""
    if is_nullable_fixed(spec):
        return specs.VarLenFeature(spec.dtype)
    return _unpadded(spec)


def _unpadded(spec: Any) -> Any:
    if isinstance(spec, specs.FeatureList):
        return specs.FeatureList(_unpadded(spec.spec), spec.allow_missing)
    if isinstance(spec, specs.FixedLenSequenceFeature):
        partitions = [specs.RaggedFeature.UniformRowLength(size) for size in spec.shape]
        return specs.RaggedFeature(spec.dtype, partitions=partitions)
    return spec


def to_array(column: Any, spec: Any, rows: int) -> pa.Array:
    """`column` was decoded by `stored_spec(spec)`; `spec` is `None` if the data gave the type."""
    if spec is None:
        return _as_stored(column)
    if is_nullable_fixed(spec):
        return _nullable_fixed(column, spec)
    if isinstance(column, Sparse):
        return _sparse(column, spec)
    return _nested(column, spec, rows)


def lists(items: pa.Array, splits: Int64s, present: NDArray[np.bool_] | None = None) -> pa.Array:
    buffers = [validity(present), pa.py_buffer(splits)]
    kind = pa.large_list(items.type)
    return pa.Array.from_buffers(kind, len(splits) - 1, buffers, -1, 0, [items])


def _as_stored(column: Ragged) -> pa.Array:
    values, present = column.values, column._present
    if isinstance(values, Ragged):
        return lists(_as_stored(values), column.row_splits, present)
    # The decoder gives floats where no record has said what kind the key has.
    is_blank = not len(values) and getattr(values, "dtype", None) == np.float32
    has_kind = not is_blank or (present is not None and present.any())
    return lists(to_arrow(values) if has_kind else pa.nulls(0), column.row_splits, present)


def _nested(column: Any, spec: Any, rows: int) -> pa.Array:
    if isinstance(column, Ragged):
        items = _nested(column.values, spec, int(column.row_splits[-1]))
        return lists(items, column.row_splits, column._present)
    while isinstance(spec, specs.FeatureList | specs.RepeatedFeature):
        spec = spec.spec
    text = getattr(spec, "dtype", None) is str
    if _varies_in_shape(spec, column):
        return _tensors(column, text)
    shape = _item_shape(spec) if isinstance(column, PackedBytes) else column.shape[1:]
    return _shaped(to_arrow(column, text), rows, shape)


def _varies_in_shape(spec: Any, column: Any) -> bool:
    if isinstance(spec, specs.TensorFeature | specs.ImageFeature):
        return spec.shape is None or None in spec.shape
    return isinstance(column, list)


def _item_shape(spec: Any) -> Sequence[int]:
    """Packed bytes are flat, so their shape is taken from the spec."""
    partitions = reversed(getattr(spec, "partitions", ()))
    uniform = itertools.takewhile(lambda partition: hasattr(partition, "length"), partitions)
    return getattr(spec, "shape", None) or [partition.length for partition in uniform][::-1]


def _shaped(
    flat: pa.Array, rows: int, shape: Sequence[int], valid: pa.Buffer | None = None
) -> pa.Array:
    for axis in reversed(range(len(shape))):
        kind, count = pa.list_(flat.type, shape[axis]), rows * math.prod(shape[:axis])
        flat = pa.Array.from_buffers(kind, count, [None if axis else valid], children=[flat])
    return flat


@functools.lru_cache(16)
def _even_splits(rows: int, size: int) -> bytes:
    """As bytes, which compare in a fraction of the time that short arrays do."""
    return (np.arange(rows + 1, dtype=np.int64) * size).tobytes()


def _nullable_fixed(column: Ragged, spec: specs.FixedLenFeature) -> pa.Array:
    size, present, values = math.prod(spec.shape), column._present, column.values
    assert present is not None
    rows, valid = len(present), validity(present)
    is_even = valid is None and column.row_splits.tobytes() == _even_splits(rows, size)
    if not is_even and (wrong := column.lengths != present * size).any():
        row = int(wrong.argmax())
        raise Misfit(
            row,
            f"found {column.lengths[row]} values where the spec's shape has {size}. "
            f"{specs.VarLenFeature(spec.dtype)} would fit",
        )
    if valid is not None:  # Arrow keeps room for a null's values.
        filled = np.repeat(present, size)
        if isinstance(values, PackedBytes):
            values = PackedBytes(values.data, values.offsets[splits_of(filled)])
        else:
            values = np.zeros(rows * size, values.dtype)
            values[filled] = column.values
    flat = to_arrow(values, spec.dtype is str, None if spec.shape else valid)
    return _shaped(flat, rows, spec.shape, valid)


def _sparse(column: Sparse, spec: specs.SparseFeature) -> pa.Array:
    splits = np.searchsorted(column.indices[:, 0], np.arange(column.dense_shape[0] + 1))
    indices = np.ascontiguousarray(column.indices[:, 1:])
    parts = {
        "indices": _shaped(to_arrow(indices), len(indices), indices.shape[1:]),
        "values": to_arrow(column.values, spec.dtype is str),
    }
    return pa.StructArray.from_arrays([lists(p, splits) for p in parts.values()], list(parts))


def _tensors(tensors: Any, text: bool) -> pa.Array:
    """Arrays of many shapes, as the `data` and the `shape` of each."""
    tensors = [np.array(t, object) if isinstance(t, bytes | str) else t for t in tensors]
    if len(dtypes := {str(tensor.dtype) for tensor in tensors}) > 1:
        row = next(i for i, tensor in enumerate(tensors) if tensor.dtype != tensors[0].dtype)
        raise Misfit(row, f"a column has one type, but these arrays have {sorted(dtypes)}")
    data = to_arrow(np.concatenate([t.ravel() for t in tensors]), text) if tensors else pa.nulls(0)
    sizes = np.array([size for tensor in tensors for size in tensor.shape], np.int64)
    parts = [
        lists(data, splits_of([tensor.size for tensor in tensors])),
        lists(to_arrow(sizes), splits_of([tensor.ndim for tensor in tensors])),
    ]
    return pa.StructArray.from_arrays(parts, ["data", "shape"])


def is_settled(kind: pa.DataType) -> bool:
    """Whether a type is known to its leaves. Where there were no values it ends in null."""
    return is_settled(kind.field(0).type) if kind.num_fields else kind != pa.null()
