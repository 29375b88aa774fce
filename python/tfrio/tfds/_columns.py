"""Compiles a field into ordinary specs, and finishes what those cannot say."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays import Ragged, splits_of, unchecked_ragged
from .._extras import require
from .._features import specs
from .._features.dtypes import any_dtype, is_float
from .._features.forms import BadRow
from . import _items as items
from ._items import BadItem
from ._schema import Field, Shape

Columns = Mapping[str, Any]
_FLAT_VALUES = "/ragged_flat_values"


class Column:
    """A field that `features` decode in full. Subclasses have work left for `from_batch`."""

    def __init__(self, field: Field, features: dict[str, Any]) -> None:
        self.field, self.features, self.key = field, features, field.key

    def from_batch(self, batch: Columns) -> Any:
        return batch[self.key]

    def from_record(self, record: Columns) -> Any:
        return record[self.key]


class _Finished(Column):
    def from_record(self, record: Columns) -> Any:
        batch = {key: _as_batch(record[key], spec) for key, spec in self.features.items()}
        value = self.from_batch(batch)[0]
        holds_arrays = self.field.encoding != "none" and getattr(value, "dtype", None) == "O"
        return list(value) if holds_arrays else value


def _as_batch(value: Any, spec: Any) -> Any:
    if isinstance(spec, specs.FixedLenFeature | specs.ImageFeature):
        is_stacked = isinstance(value, np.ndarray) and None not in spec.shape
        return value[None] if is_stacked else _objects([value])
    values = _objects(value) if isinstance(value, list) else value
    return unchecked_ragged(values, np.array([0, len(values)]))


def compile_field(field: Field, decode_images: bool, byte_limit: int) -> Column:
    if field.encoding == "image" and not decode_images:
        field = replace(field, dtype="string", shape=(), encoding="none")
    if field.encoding == "none":
        return _plain(field)
    item = _item_spec(field)
    is_whole = item is not None and (field.encoding, field.dtype) != ("image", "float32")
    if is_whole and field.lengths in ((), (None,)):
        return Column(field, {field.key: specs.RepeatedFeature(item) if field.lengths else item})
    return _Encoded(field, item, byte_limit)


def _plain(field: Field) -> Column:
    """Values that lie in one of an Example's lists."""
    key, dtype, shape = field.key, any_dtype(field.dtype), field.lengths + field.shape
    if len(field.lengths) > 1:
        depths = range(len(field.lengths) - 1)
        rows = [specs.RaggedFeature.RowLengths(f"{key}/ragged_row_lengths_{n}") for n in depths]
        partitions = [*rows, *_uniform(field.shape)]
        return Column(field, {key: specs.RaggedFeature(dtype, key + _FLAT_VALUES, partitions)})
    if None not in shape:
        default = _lowest(dtype) if field.optional else None
        return Column(field, {key: specs.FixedLenFeature(shape, dtype, default)})
    if shape == (None,):
        return Column(field, {key: specs.VarLenFeature(dtype)})
    if shape[0] is None:
        return Column(field, {key: specs.RaggedFeature(dtype, None, _uniform(shape[1:]))})
    return _Reshaped(field, {key: specs.VarLenFeature(dtype)})


def _uniform(shape: Any) -> list[Any]:
    return list(map(specs.RaggedFeature.UniformRowLength, shape))


def _lowest(dtype: Any) -> Any:
    """What TFDS gives for an optional value that is missing."""
    if dtype is bytes:
        return b""
    if is_float(dtype):
        return (np if dtype.kind == "f" else require("ml_dtypes", "bfloat16")).finfo(dtype).min
    return np.iinfo(dtype).min if dtype.kind in "iu" else False


def _item_spec(field: Field) -> Any:
    """The spec that decodes one of the field's bytes values, if there is one."""
    if field.encoding == "image" and field.dtype == "float32":
        return specs.ImageFeature((*field.shape[:2], 4), "RGBA")
    if field.encoding == "image" and field.dtype == "uint8":
        return specs.ImageFeature(field.shape, items.MODES[field.shape[2]])
    if field.encoding == "bytes" and not field.optional and None not in field.shape[1:]:
        return specs.RawFeature(any_dtype(field.dtype), field.shape)
    return None


class _Reshaped(_Finished):
    """An unknown dimension that is not the first."""

    def from_batch(self, batch: Columns) -> Any:
        shape = self.field.lengths + self.field.shape
        return _each(lambda values: items.shaped(values, shape), batch[self.key])


class _Encoded(_Finished):
    """Items that are one bytes value each, inside any number of sequences."""

    def __init__(self, field: Field, item: Any, byte_limit: int) -> None:
        self._item, self._byte_limit = item, byte_limit
        self._dtype = any_dtype(field.dtype)
        self._has_shapes = field.encoding != "image" and field.shape.count(None) > 1
        path = (*field.path, "value") if self._has_shapes else field.path
        # With no fixed length, a sequence of bytes is always a Ragged.
        outline = Field(path, (None,) * len(field.lengths), dtype="string", optional=field.optional)
        super().__init__(field, _plain(outline).features)
        self._values_key = self._items_key = outline.key
        if item is not None:
            self._items_key += _FLAT_VALUES if len(field.lengths) > 1 else ""
            self.features[self._items_key] = specs.RepeatedFeature(item) if field.lengths else item
        if self._has_shapes:
            sizes = replace(outline, dtype="int64", shape=(len(field.shape),))
            self.features |= _plain(replace(sizes, path=(*field.path, "shape"))).features

    def from_batch(self, batch: Columns) -> Any:
        depth = len(self.field.lengths)
        values, levels = _peel(batch[self._values_key], depth)
        if self._items_key != self._values_key:
            values = batch[self._items_key].values
        shapes = self._shapes(batch, levels, len(values))
        try:
            values = self._decode(values, shapes)
        except BadRow as bad:
            bad.row = _outer_row(bad.row, levels)
            raise
        if depth == 1 and (length := self.field.lengths[0]) is not None:
            _require_lengths(np.diff(levels[0]), length, "the sequence's length is")
            if None not in self.field.shape:
                return values.reshape(len(levels[0]) - 1, length, *values.shape[1:])
        if isinstance(values, list) and levels:
            values = _objects(values)
        for splits in reversed(levels):
            values = unchecked_ragged(values, splits)
        return values

    def _shapes(self, batch: Columns, levels: list[Any], count: int) -> list[Any]:
        if not self._has_shapes:
            return [self.field.shape] * count
        sizes, their_levels = _peel(batch[f"{self.key}/shape"], len(levels))
        for depth, (ours, theirs) in enumerate(zip(levels, their_levels, strict=True)):
            try:
                _require_lengths(np.diff(ours), np.diff(theirs), "the number of shapes is")
            except BadItem as bad:
                bad.row = _outer_row(bad.row, levels[:depth])
                raise
        return list(sizes.tolist())

    def _decode(self, values: Any, shapes: list[Any]) -> Any:
        field = self.field
        if field.encoding == "image" and field.dtype == "float32":
            if None in field.shape:
                return [pixels.view(np.float32) for pixels in values]
            return values.view(np.float32)
        if self._item is not None:
            return values
        decode = items.deep_image if field.encoding == "image" else self._tensor
        arrays = _each(decode, values, shapes)
        if None not in field.shape:
            return np.array(arrays, self._dtype).reshape(len(arrays), *field.shape)
        if None in field.shape[1:] or field.encoding == "image":
            return [array if array.flags.writeable else array.copy() for array in arrays]
        empty = np.empty([size or 0 for size in field.shape], self._dtype)
        return unchecked_ragged(np.concatenate([empty, *arrays]), splits_of([*map(len, arrays)]))

    def _tensor(self, data: bytes, shape: Any) -> NDArray[Any]:
        field = self.field
        if field.optional and not data:
            return np.full([size or 0 for size in field.shape], _lowest(self._dtype), self._dtype)
        known: Shape = items.stored_shape(shape, field.shape) if self._has_shapes else shape
        if field.encoding == "zlib":
            data = items.inflate(data, self._dtype, known, self._byte_limit)
        return items.from_bytes(data, self._dtype, known)


def _peel(column: Any, depth: int) -> tuple[Any, list[Any]]:
    levels = []
    for _ in range(depth):
        levels.append(column.row_splits)
        column = column.values
    return column, levels


def _outer_row(item: int, levels: list[Any]) -> int:
    for splits in reversed(levels):
        item = int(np.searchsorted(splits, item, "right")) - 1
    return item


def _objects(values: list[Any]) -> NDArray[Any]:
    return np.fromiter(values, object, len(values))


def _each(function: Callable[..., Any], *columns: Any) -> list[Any]:
    results: list[Any] = []
    try:
        for row in zip(*columns, strict=True):
            results.append(function(*row))
    except BadRow as bad:
        bad.row = len(results)
        raise
    return results


def _require_lengths(found: NDArray[Any], expected: Any, reason: str) -> None:
    if (wrong := found != expected).any():
        row = int(wrong.argmax())
        wanted = np.broadcast_to(expected, found.shape)[row]
        raise BadItem(f"found {found[row]} items, but {reason} {wanted}", row)


class Tree:
    """The chosen fields: one spec for all, and the way from its results to nested dicts."""

    def __init__(self, columns: list[Column]) -> None:
        self._columns = columns
        self.features = {key: spec for c in columns for key, spec in c.features.items()}
        # Whether finishing a batch is work enough for threads.
        self.is_slow = any(isinstance(column, _Encoded) for column in columns)

    def nest(self, flat: Columns, is_batch: bool) -> dict[str, Any]:
        """Raises `BadRow`."""
        root: dict[str, Any] = {}
        first_steps: dict[str, tuple[str, Any]] = {}
        for column in self._columns:
            field = column.field
            try:
                value = column.from_batch(flat) if is_batch else column.from_record(flat)
                if field.steps is not None and field.lengths[0] is None:
                    other, theirs = first_steps.setdefault(field.steps, (column.key, value))
                    _require_same_steps(value, theirs, other, is_batch)
            except BadRow as bad:
                bad.key = column.key
                raise
            node = root
            for name in field.path[:-1]:
                node = node.setdefault(name, {})
            node[field.path[-1]] = value
        return root


def _require_same_steps(ours: Any, theirs: Ragged, other: str, is_batch: bool) -> None:
    if is_batch and ours.row_splits.tobytes() != theirs.row_splits.tobytes():
        _require_lengths(ours.lengths, theirs.lengths, f"the steps of '{other}' number")
    if len(ours) != len(theirs):
        raise BadItem(f"found {len(ours)} items, but the steps of '{other}' number {len(theirs)}")
