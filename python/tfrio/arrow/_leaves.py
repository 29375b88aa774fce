"""Takes an Arrow column apart: into a key for each field, its levels of lists, and flat values."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._arrays import Int64s, splits_of
from ._buffers import to_numpy

# Their bytes mean something only to the library that made them.
_OPAQUE_TYPES = ("ray.data.arrow_pickled_object",)


class Level(NamedTuple):
    """One depth of lists. The first level says which records have a value: none or one each."""

    splits: Int64s
    size: int | None = None  # If the type fixes it.


class Leaf(NamedTuple):
    key: str
    levels: list[Level]  # None at all if each record has one value.
    values: pa.Array  # With no nulls.


def leaves(
    key: str, array: pa.Array, whole: Container[str] = (), levels: Sequence[Level] = ()
) -> Iterator[Leaf]:
    """A struct is a key for each field, unless its key is among `whole`."""
    kind, types, levels = array.type, pa.types, list(levels)
    if isinstance(array, pa.ExtensionArray):
        yield from _of_extension(key, array, whole, levels)
    elif types.is_dictionary(kind):
        yield from leaves(key, _without_views(array.dictionary).take(array.indices), whole, levels)
    elif types.is_map(kind):
        entry = pa.struct([("key", kind.key_type), ("value", kind.item_type)])
        entries = pa.StructArray.from_arrays(array.values.flatten(), fields=list(entry))
        buffers, lists = array.buffers()[:2], pa.list_(entry)
        array = pa.Array.from_buffers(lists, len(array), buffers, -1, array.offset, [entries])
        yield from leaves(key, array, whole, levels)
    elif types.is_struct(kind) and key not in whole:
        for field, child in zip(kind, array.flatten(), strict=True):
            inner, child = _without_unused(levels, child)
            yield from leaves(f"{key}/{field.name}", child, whole, inner)
    elif levels and array.null_count:
        raise ValueError(f"cannot write {key!r}: a list holds a null, which an Example cannot")
    elif not kind.num_fields and not array.null_count:
        yield Leaf(key, levels, _without_views(array))
    else:
        levels = levels or [Level(splits_of(_valid(array)))]
        if types.is_fixed_size_list(kind):
            levels += fixed_levels(len(array) - array.null_count, (kind.list_size,))
        elif hasattr(array, "value_lengths"):
            levels += [Level(splits_of(to_numpy(array.value_lengths().drop_null())))]
        else:
            yield Leaf(key, levels, _without_views(array).drop_null())
            return
        yield from leaves(key, array.flatten(), whole, levels)  # This skips null lists.


def fixed_levels(rows: int, shape: tuple[int, ...]) -> list[Level]:
    counts = [rows * math.prod(shape[:axis]) for axis in range(len(shape))]
    return [Level(np.arange(n + 1) * size, size) for n, size in zip(counts, shape, strict=True)]


def _valid(array: pa.Array) -> NDArray[np.bool_]:
    return to_numpy(array.is_valid()) if array.null_count else np.ones(len(array), bool)


def _without_views(array: pa.Array) -> pa.Array:
    """PyArrow can neither filter views nor take from them."""
    is_view = pa.types.is_string_view(array.type) or pa.types.is_binary_view(array.type)
    return array.cast(pa.large_binary()) if is_view else array


def _without_unused(levels: list[Level], field: pa.Array) -> tuple[list[Level], pa.Array]:
    """A record whose list of structs has this field in none of them lacks its key."""
    if len(levels) != 2 or not field.null_count:
        return levels, field
    records, lists = levels
    lengths, filled = np.diff(lists.splits), np.diff(splits_of(_valid(field))[lists.splits])
    if (filled[filled > 0] != lengths[filled > 0]).any():
        return levels, field  # Refused: its list would no longer run beside the others.
    is_kept = filled == lengths
    kept = [
        Level(splits_of(is_kept)[records.splits]),
        Level(splits_of(lengths[is_kept]), lists.size),
    ]
    return kept, _without_views(field).drop_null()


def _of_extension(
    key: str, array: pa.ExtensionArray, whole: Container[str], levels: list[Level]
) -> Iterator[Leaf]:
    kind = array.type
    if kind.extension_name in _OPAQUE_TYPES:
        raise TypeError(f"cannot write {key!r}: it holds Python objects that Arrow has no type for")
    shape = tuple(getattr(kind, "shape", None) or ())  # Arrow's tensors have one, and Ray's.
    for leaf in leaves(key, array.storage, whole, levels):
        if shape and None not in shape and len(leaf.levels) == max(len(levels), 1) + 1:
            if getattr(kind, "permutation", None) not in (None, sorted(range(len(shape)))):
                raise TypeError(f"cannot write {key!r}: its tensors have permuted axes")
            *outer, flat = leaf.levels
            leaf = leaf._replace(levels=outer + fixed_levels(len(flat.splits) - 1, shape))
        yield leaf
