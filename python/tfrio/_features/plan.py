"""Compiles a spec into the plan that the core decodes by."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._arrays import unchecked_ragged, unchecked_sparse
from .._errors import ParseError
from . import images, specs
from .describe import absent_key, describe
from .dtypes import OBJECT, in_memory, is_bytes

_ANY_SIZE = -1
_INT64 = np.dtype(np.int64)


class Field(NamedTuple):
    """See `Field` in cpp/example/plan.h."""

    key: str
    dtype: np.dtype[Any] | None
    size: int = _ANY_SIZE
    required: bool = False
    fill: Sequence[bytes] = ()
    text: bool = False
    in_lists: bool = False


class Described(NamedTuple):
    """See `Feature` in cpp/example/plan.h."""

    form: str
    fields: Sequence[Field]
    bytes_as: str = "bytes"
    shape: Sequence[int] | None = None
    partitions: Sequence[tuple[str, int]] = ()
    already_sorted: bool = False
    pad_steps: bool = False
    dtype: np.dtype[Any] | None = None
    swap_size: int = 0
    divisor: float = 0.0


class AsStored(NamedTuple):
    """The spec of a key whose kind no sample has shown."""

    in_lists: bool = False


class PaddedSteps(NamedTuple):
    """A feature list as `parse_sequence_example` gives it: padded, with its lengths."""

    spec: specs.FixedLenSequenceFeature


class Keyed(NamedTuple):
    """A spec whose result goes by another name than its key."""

    key: str
    spec: Any


class Plan:
    """`features` is a dict of specs, or `None` for every key. `packed` is the form for Arrow."""

    def __init__(
        self, features: Mapping[Any, Any] | None, *, packed: bool = False, views: bool = True
    ) -> None:
        described = {}
        self.images: dict[Any, tuple[str, specs.ImageFeature]] = {}
        for name, spec in (features or {}).items():
            key, spec = spec if isinstance(spec, Keyed) else (name, spec)
            feature = _describe(key, spec)
            while isinstance(spec, specs.FeatureList | specs.RepeatedFeature):
                spec = spec.spec
            if isinstance(spec, specs.ImageFeature):
                self.images[name] = key, spec
            elif packed and not isinstance(spec, specs.TensorFeature):  # It would lose its shape.
                feature = feature._replace(bytes_as="packed")
            elif feature.bytes_as == "memoryview" and not views:
                feature = feature._replace(bytes_as="bytes")
            described[name] = feature
        discovered = None if features is not None else "packed" if packed else "bytes"
        self.core = _core.Plan(described, discovered, unchecked_ragged, unchecked_sparse)

    def decode_images(self, columns: dict[Any, Any]) -> dict[Any, Any]:
        """Raises `images.BadImage`."""
        for name, (key, spec) in self.images.items():
            columns[name] = images.decode(key, spec, columns[name])
        return columns


def _fill(value: Any, dtype: Any, count: int) -> list[bytes]:
    if value is None:
        value = np.array(b"", object) if is_bytes(dtype) else np.zeros((), dtype)
    values = np.broadcast_to(value.ravel(), count)
    if is_bytes(dtype):
        return [item.encode() if isinstance(item, str) else bytes(item) for item in values]
    return [values.tobytes()]


def _of_list(form: str, key: str, dtype: Any, *others: str, **field: Any) -> Described:
    """A feature whose values are one stored list, and whose `others` are int64 lists."""
    values = Field(key, in_memory(dtype), text=dtype is str, **field)
    bytes_as = dtype.__name__ if is_bytes(dtype) else "bytes"
    return Described(form, [values, *(Field(other, _INT64) for other in others)], bytes_as)


def _in_lists(feature: Described, required: bool) -> Described:
    fields = [field._replace(in_lists=True, required=required) for field in feature.fields]
    return feature._replace(fields=fields)


def _describe(key: str, spec: Any) -> Described:
    match spec:
        case specs.FixedLenFeature(shape, dtype, default):
            size = math.prod(shape)
            fill = () if default is None else _fill(default, dtype, size)
            required = default is None and size > 0
            fixed = _of_list("fixed", key, dtype, size=size, required=required, fill=fill)
            return fixed._replace(shape=shape)
        case specs.VarLenFeature(dtype):
            return _of_list("ragged", key, dtype)
        case specs.FixedLenSequenceFeature(shape, dtype, allow_missing, default):
            fill = _fill(default, dtype, 1)
            padded = _of_list("sequence", key, dtype, required=not allow_missing, fill=fill)
            return padded._replace(shape=shape)
        case specs.RaggedFeature():
            stored = [p.key for p in spec.partitions if isinstance(p, specs.StoredPartition)]
            partitions = [(type(p).__name__, getattr(p, "length", 0)) for p in spec.partitions]
            key = key if spec.value_key is None else spec.value_key
            return _of_list("ragged", key, spec.dtype, *stored)._replace(partitions=partitions)
        case specs.SparseFeature(index_keys, value_key, dtype, size, already_sorted):
            sparse = _of_list("sparse", value_key, dtype, *index_keys)
            return sparse._replace(shape=size, already_sorted=bool(already_sorted))
        case specs.TensorFeature(dtype, shape):
            return Described(
                "tensor",
                [Field(key, OBJECT, 1, required=True)],
                dtype.__name__ if is_bytes(dtype) else "bytes",
                shape=None if shape is None else [-1 if size is None else size for size in shape],
                dtype=None if dtype is None else in_memory(dtype),
            )
        case specs.RawFeature(dtype, shape, divisor):
            swapped = not dtype.isnative and not dtype.names
            return Described(
                "raw",
                [Field(key, OBJECT, 1, required=True)],
                shape=shape,
                dtype=dtype.newbyteorder("=") if swapped else dtype,
                swap_size=dtype.itemsize // (2 if dtype.kind == "c" else 1) if swapped else 0,
                divisor=divisor or 0.0,
            )
        case specs.ImageFeature():
            return _describe(key, specs.FixedLenFeature((), bytes))
        case specs.RepeatedFeature(specs.ImageFeature()):
            return _of_list("ragged", key, bytes)
        case specs.RepeatedFeature(item):
            return _describe(key, item)._replace(fields=[Field(key, OBJECT)])
        case specs.FeatureList(step, allow_missing):
            feature = _describe(key, step)
            return _in_lists(feature, feature.fields[0].required and not allow_missing)
        case PaddedSteps(steps):
            fill = _fill(steps.default_value, steps.dtype, 1)
            feature = _of_list("fixed", key, steps.dtype, size=math.prod(steps.shape), fill=fill)
            feature = feature._replace(shape=steps.shape, pad_steps=True)
            return _in_lists(feature, not steps.allow_missing)
    return Described("ragged", [Field(key, None, in_lists=spec.in_lists)])


def spec_for_keys(keys: Sequence[str], sample: Iterable[Any]) -> dict[str, Any]:
    """Finds each key's kind in a sample of payloads, so that all batches get one dtype."""
    found: dict[str, Any] = {}
    seen: set[str] = set()
    unsettled = set(keys)
    records = 0
    for payload in sample if keys else ():
        try:
            features = describe(payload)
        except ParseError:
            records = 0  # The decoder reports it, with its place.
            break
        records += 1
        for stored in features:
            seen.add(stored.key)
            if stored.key in unsettled and stored.kind is None:
                found[stored.key] = AsStored(stored.in_lists)
            elif stored.key in unsettled:
                unsettled.remove(stored.key)
                spec = specs.VarLenFeature(stored.dtype)
                found[stored.key] = specs.FeatureList(spec) if stored.in_lists else spec
        if not unsettled:
            break
    for key in keys:
        if records and key not in found:
            raise ParseError(
                f"none of the first {records} records has this key. {absent_key(key, seen)} "
                "For a rare key, give a VarLenFeature.",
                key=key,
            )
    return {key: found.get(key, AsStored()) for key in keys}
