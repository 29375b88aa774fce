"""Turns values, by their spec, into the flat lists that the core encodes.

A "column" is one key's values for many rows: an array, a `Ragged`, a `Sparse`, or a list with one
item a row. One record is a column of one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._arrays import Int64s, Ragged, Sparse, as_values, is_byte_string, splits_of
from . import images, specs
from .describe import absent_key
from .dtypes import OBJECT, cast, in_memory, shape_allows
from .partitions import ragged_lists, sparse_lists

_BYTES = _core.Rule(OBJECT, optional=False)
_Flat = specs.FixedLenFeature | specs.VarLenFeature | specs.FixedLenSequenceFeature


class Lowered(NamedTuple):
    """See `SourceColumn` in cpp/example/encoder.h."""

    key: str
    rule: _core.Rule | None
    values: Any  # Flat if there are `splits`; else an array or a list, with a row an item.
    splits: Int64s | None = None
    present: Any = None
    steps: Int64s | None = None


class Encoder:
    """Encodes by one spec. `append` is for one thread at a time."""

    def __init__(self, features: Mapping[str, Any] | None) -> None:
        self._features: dict[str, Any] | None = specs.checked(features)
        if isinstance(self._features, list):
            raise TypeError("writing needs a dict of specs, or no spec; got a list of keys")
        for key, spec in (self._features or {}).items():
            _refuse_float64(key, spec)
        # Takes the plainest records with no step in Python; gives 0 for any other.
        self.append_quickly: Callable[..., int] = lambda values, frames, *lock: 0
        if self._features is None:
            self.append_quickly = _core.dict_encoder(None, Ragged)
        elif all(isinstance(spec, _Flat) for spec in self._features.values()):
            rules = {key: _rule(spec) for key, spec in self._features.items()}
            self.append_quickly = _core.dict_encoder(rules, Ragged)

    def append(
        self,
        values: Mapping[str, Any],
        feature_lists: Mapping[str, Any] | None,
        frames: _core.Frames,
    ) -> None:
        if not feature_lists and self.append_quickly(values, frames):
            return
        lists = dict(feature_lists or {})
        record = dict(_checked_mapping(values))
        if self._features is None:
            lists |= {
                key: record.pop(key) for key in list(record) if isinstance(record[key], Ragged)
            }
        else:
            for key in lists:
                if key in record or not isinstance(self._features.get(key), specs.FeatureList):
                    why = "it needs a FeatureList spec, and one value"
                    raise ValueError(f"cannot write '{key}': {why}")
        record, lists = ({key: [value] for key, value in part.items()} for part in (record, lists))
        frames.append_frames(self._columns(record, lists, 1).encode(0, 1))

    def columns(self, batch: Mapping[str, Any]) -> tuple[_core.Columns, int]:
        """A checked batch, ready to encode, and its number of records."""
        columns: dict[str, Any] = {}
        lists: dict[str, Any] = {}
        records = None
        for key, column in _checked_mapping(batch).items():
            if column is None:
                continue
            with _blaming(key):
                column = _as_column(column)
                if isinstance(column, np.ndarray) and _varies((self._features or {}).get(key)):
                    raise TypeError(
                        "a feature of varying length takes a Ragged or a list of rows, since an "
                        "array's padding would be stored as data"
                    )
            nested = isinstance(column, Ragged) and isinstance(column.values, Ragged)
            (lists if nested and self._features is None else columns)[key] = column
            records = _length(column) if records is None else records
        if records is None:
            raise ValueError("a batch needs at least one column")
        return self._columns(columns, lists, records), records

    def _columns(
        self, columns: dict[str, Any], lists: dict[str, Any], records: int
    ) -> _core.Columns:
        items: list[tuple[str, Any, Any]]
        if self._features is None:
            items = [(key, None, column) for key, column in columns.items()]
            items += [(key, _ANY_STEPS, column) for key, column in lists.items()]
        else:
            given = columns | lists
            for key in given.keys() - self._features.keys():
                known = absent_key(str(key), self._features)
                raise ValueError(f"cannot write {key!r}: the spec does not have it. {known}")
            items = [
                (key, spec, given[key] if key in given else [None] * records)
                for key, spec in self._features.items()
            ]
        ready = _core.Columns(records)
        added: dict[tuple[str, bool], Lowered] = {}
        for name, spec, column in items:
            with _blaming(name):
                parts = _lower(name, spec, column)
            for part in parts:
                earlier = added.setdefault((part.key, part.steps is None), part)
                if earlier is part:
                    ready.add(part)
                elif _encoded_alone(earlier, records) != _encoded_alone(part, records):
                    raise ValueError(
                        f"cannot write '{part.key}': two features give it other values"
                    )
        return ready


_ANY_STEPS: Any = object()  # Stands for the spec of a feature list that has none.


def _checked_mapping(values: Any) -> Mapping[str, Any]:
    if not hasattr(values, "items"):
        raise TypeError(f"expected a dict of keys and values, got {type(values).__name__}")
    return dict(values.items())


@contextmanager
def _blaming(key: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"cannot write '{key}': {error}") from None


def _encoded_alone(part: Lowered, records: int) -> memoryview:
    alone = _core.Columns(records)
    alone.add(part)
    return alone.encode(0, records)


def _refuse_float64(key: str, spec: Any) -> None:
    if isinstance(spec, specs.FeatureList):
        spec = spec.spec
    if (
        isinstance(spec, _Flat | specs.RaggedFeature | specs.SparseFeature)
        and spec.dtype == np.float64
    ):
        raise ValueError(
            f"cannot write '{key}': a float list holds float32, and would round float64. "
            "Say np.float32 to accept that, or keep every bit with TensorFeature(np.float64)"
        )


def _varies(spec: Any) -> bool:
    return isinstance(
        spec, specs.VarLenFeature | specs.FixedLenSequenceFeature | specs.RaggedFeature
    )


def _rule(spec: _Flat) -> _core.Rule:
    dtype = in_memory(spec.dtype)
    if isinstance(spec, specs.FixedLenFeature):
        return _core.Rule(dtype, spec.shape, optional=spec.default_value is not None)
    if isinstance(spec, specs.FixedLenSequenceFeature):
        return _core.Rule(dtype, spec.shape, repeats=True, optional=bool(spec.allow_missing))
    return _core.Rule(dtype)


def _as_column(column: Any) -> Any:
    if isinstance(column, Ragged | Sparse | list | _core.PackedBytes) or hasattr(column, "tocoo"):
        return column
    if isinstance(column, tuple | range):
        return list(column)
    # NumPy would turn the missing values of these into NaN, and their integers into floats.
    if getattr(column, "null_count", 0) and hasattr(column, "to_pylist"):
        return column.to_pylist()
    if hasattr(getattr(column, "dtype", None), "na_value") and column.isna().any():
        return column.to_numpy(object, na_value=None).tolist()
    array = as_values(column)
    if array.ndim == 0:
        raise TypeError(
            f"expected an item for each record or step, got one {type(column).__name__}"
        )
    return array.tolist() if array.dtype == object else array


def _length(column: Any) -> int:
    shape = column.dense_shape if isinstance(column, Sparse) else getattr(column, "shape", None)
    return int(shape[0]) if shape else len(column)


def _unnest(column: Any, optional: bool) -> tuple[Any, Int64s, Any]:
    """From a column of sequences: a column of all their items, the splits, and which are there."""
    if isinstance(column, Ragged):
        return _as_column(column.values), column.row_splits, column._present
    if isinstance(column, np.ndarray):
        if column.ndim < 2:
            raise ValueError("each record needs a sequence, and got a scalar")
        rows, steps = column.shape[:2]
        return column.reshape(rows * steps, *column.shape[2:]), np.arange(rows + 1) * steps, None
    present = np.array([row is not None for row in column], bool)
    if not optional and not present.all():
        raise ValueError("there is no value, and the spec needs one")
    parts: list[Any] = [[] if row is None else _as_column(row) for row in column]
    items = parts[0] if len(parts) == 1 else [item for part in parts for item in part]
    return items, splits_of([len(part) for part in parts]), present


def _lower(key: str, spec: Any, column: Any) -> list[Lowered]:
    if spec is None or isinstance(spec, _Flat):
        return [_lower_flat(key, spec, column)]
    if spec is _ANY_STEPS or isinstance(spec, specs.FeatureList):
        step = None if spec is _ANY_STEPS else spec.spec
        varies = isinstance(step, specs.VarLenFeature | specs.RaggedFeature | specs.RepeatedFeature)
        items, steps, present = _unnest(column, step is None or varies or spec.allow_missing)
        if isinstance(items, list) and any(item is None for item in items):
            raise ValueError("a step of a feature list cannot be None")
        return [part._replace(steps=steps, present=present) for part in _lower(key, step, items)]
    if isinstance(spec, specs.RepeatedFeature):
        items, splits, present = _unnest(column, True)
        return [Lowered(key, _core.Rule(OBJECT), _encode_each(spec.spec, items), splits, present)]
    if isinstance(spec, specs.RaggedFeature | specs.SparseFeature):
        if isinstance(spec, specs.SparseFeature):
            lists = sparse_lists(spec, column)
        else:
            lists = ragged_lists(key, spec, column)
        present = getattr(column, "_present", None)
        return [Lowered(name, _core.Rule(t), values, at, present) for name, t, values, at in lists]
    return [Lowered(key, _BYTES, _encode_each(spec, column))]


def _lower_flat(key: str, spec: _Flat | None, column: Any) -> Lowered:
    rule = None if spec is None else _rule(spec)
    if isinstance(column, Sparse) or hasattr(column, "tocoo"):
        raise TypeError("a sparse array needs a SparseFeature")
    if not isinstance(column, Ragged):
        return Lowered(key, rule, column)
    if isinstance(column.values, Ragged):
        raise TypeError("nested rows need a RaggedFeature with partitions, or a FeatureList")
    inner = getattr(column.values, "shape", ())[1:]
    if inner and isinstance(spec, specs.FixedLenSequenceFeature) and inner != spec.shape:
        raise ValueError(
            f"the spec has elements of the shape {list(spec.shape)}, and got {list(inner)}"
        )
    return Lowered(key, rule, column.values, column.row_splits * math.prod(inner), column._present)


def _encode_each(spec: specs.Encoded, column: Any) -> Any:
    """One bytes value for each row."""
    if isinstance(column, _core.PackedBytes):
        if not isinstance(spec, specs.ImageFeature):
            raise TypeError("expected arrays, and got bytes")
        return column
    if isinstance(column, np.ndarray) and not isinstance(spec, specs.ImageFeature):
        return _pack(spec, column)
    if any(row is None for row in column):
        raise ValueError("there is no value, and the spec needs one")
    if isinstance(spec, specs.ImageFeature):
        return [images.encode(spec, image) for image in column]
    return [tensor_bytes(spec, row) for row in column]


def tensor_bytes(spec: specs.TensorFeature | specs.RawFeature, value: Any) -> bytes:
    if isinstance(value, Ragged):  # A raw feature whose unknown axis is not its first.
        dense = value.to_dense()
        if dense.size != value.to_sparse().values.size:
            raise ValueError("its rows are uneven")
        value = dense
    if isinstance(spec, specs.RawFeature) and is_byte_string(value):  # Stored as they are.
        stored = specs.RawFeature(spec.dtype, spec.shape)
        return _pack(stored, np.frombuffer(value, spec.dtype)[None]).data.tobytes()
    exact = spec.dtype is None or getattr(spec, "divisor", None)
    array = as_values(value) if exact else cast(value, spec.dtype)
    return _pack(spec, array[None]).data.tobytes()


def _pack(spec: specs.TensorFeature | specs.RawFeature, rows: Any) -> _core.PackedBytes:
    shape = rows.shape[1:]
    if isinstance(spec, specs.TensorFeature):
        fits = shape_allows(spec.shape, shape)
    else:
        unit, count = abs(math.prod(spec.shape)), math.prod(shape)
        flat_fits = count % unit == 0 if -1 in spec.shape else count == unit
        fits = shape_allows(spec.shape, shape) or (flat_fits and len(shape) <= 1)
    if not fits:
        raise ValueError(f"the spec has the shape {list(spec.shape)}, and got {list(shape)}")
    if isinstance(spec, specs.TensorFeature):
        rows = rows if spec.dtype is None else cast(rows, spec.dtype)
        native = rows.dtype if rows.dtype.isnative else rows.dtype.newbyteorder("=")
        return _core.serialize_tensors(np.ascontiguousarray(rows, native))
    if spec.divisor:
        floats = cast(rows, np.dtype(np.float64))
        rows = _core.to_fixed_point(floats, spec.divisor, spec.dtype.newbyteorder("="))
    data = np.ascontiguousarray(cast(rows, spec.dtype)).reshape(-1).view(np.uint8)
    row_bytes = math.prod(shape) * spec.dtype.itemsize
    return _core.PackedBytes(data, np.arange(len(rows) + 1) * row_bytes)
