"""What to say when a record does not fit its spec."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from .._errors import ParseError
from . import specs
from .describe import Stored, absent_key, describe, fitting_spec, recognise, values_of
from .plan import Keyed


def advice(key: str, payload: bytes, message: str, features: Any) -> str:
    """What `payload` has under `key`, and a spec that would read it."""
    try:
        present = describe(payload)
        asked = _spec_that_reads(key, features)
        matches = [stored for stored in present if stored.key == key]
        if not matches:
            others = absent_key(key, {stored.key for stored in present})
            return f"{others} {_if_optional(asked, 'list' in message)}".rstrip()
        misplaced = "missing" in message
        if not misplaced and (parts := _advice_for_parts(asked, present, payload)):
            return parts
        return " ".join(_advice_for(stored, payload, asked, misplaced) for stored in matches)
    except ParseError:
        return ""


def _stored_keys(key: str, spec: Any) -> list[str]:
    """The values' key first."""
    if isinstance(spec, specs.SparseFeature):
        return [spec.value_key, *spec.index_key]
    if isinstance(spec, specs.RaggedFeature):
        partitions = [p.key for p in spec.partitions if isinstance(p, specs.StoredPartition)]
        return [key if spec.value_key is None else spec.value_key, *partitions]
    return [key]


def _spec_that_reads(key: str, features: Any) -> Any:
    for name, spec in features.items() if isinstance(features, Mapping) else ():
        name, spec = spec if isinstance(spec, Keyed) else (name, spec)
        while isinstance(spec, specs.FeatureList | specs.RepeatedFeature):
            spec = spec.spec
        if key in _stored_keys(name, spec):
            return spec
    return None


def _if_optional(asked: Any, in_lists: bool) -> str:
    if in_lists or isinstance(asked, specs.FixedLenSequenceFeature):
        return "If it is optional, use allow_missing=True."
    if isinstance(asked, specs.Encoded):
        return f"If it is optional, use {specs.RepeatedFeature(asked)}, which may be empty."
    if isinstance(asked, specs.FixedLenFeature):
        return "If it is optional, use a default_value or VarLenFeature."
    return ""


def _advice_for_parts(asked: Any, present: list[Stored], payload: bytes) -> str:
    """For a feature that is stored under several keys."""
    keys = _stored_keys("", asked)
    parts = {stored.key: stored for stored in present if stored.key in keys}
    if len(keys) == 1:
        return ""
    stores = "The record stores " + ", ".join(f"{_amount(s)} in '{k}'" for k, s in parts.items())
    whole = len(parts) == len(keys) and len({sum(s.counts) for s in parts.values()}) == 1
    if isinstance(asked, specs.SparseFeature) and whole:
        axes = [values_of(parts[key], payload) for key in asked.index_key]
        if all(axis.dtype.kind == "i" and axis.min(initial=0) >= 0 for axis in axes):
            needed = (int(axis.max(initial=-1)) + 1 for axis in axes)
            size = tuple(map(max, asked.size, needed))
            if size == asked.size:
                return ""  # The parts agree, so the fault is in the values.
            return f"{stores}: {dataclasses.replace(asked, size=size)} would fit."
    return f"{stores}. To see the parts as they are, give each key a VarLenFeature."


def _amount(stored: Stored) -> str:
    low, high = min(stored.counts, default=0), max(stored.counts, default=0)
    count = f"{low}" if low == high else f"{low} to {high}"
    return f"{count} {stored.kind or 'untyped'} value{'' if count == '1' else 's'}"


def _content(values: Any, asked: Any) -> specs.Encoded | None:
    if isinstance(asked, specs.RawFeature):
        sizes = set(map(len, values))
        if all(size % asked.dtype.itemsize == 0 for size in sizes):
            count = min(sizes) // asked.dtype.itemsize if len(sizes) == 1 else -1
            return dataclasses.replace(asked, shape=(count,))
    found = set(map(recognise, values))
    if len(found) == 1:
        return found.pop()
    kinds = set(map(type, found))
    return kinds.pop()() if len(kinds) == 1 else None


def _advice_for(stored: Stored, payload: bytes, asked: Any, misplaced: bool) -> str:
    has_bytes = stored.kind == "bytes" and any(stored.counts)
    content = _content(values_of(stored, payload), asked) if has_bytes else None
    spec = fitting_spec(stored.kind, set(stored.counts), content)
    if stored.in_lists:
        where = f"It is a feature list of {len(stored.counts)} steps with {_amount(stored)} each"
        return f"{where}: {specs.FeatureList(spec)} would fit."
    where = "It is a context feature with" if misplaced else "The record stores"
    varying = ", or VarLenFeature if counts vary" if isinstance(spec, specs.FixedLenFeature) else ""
    return f"{where} {_amount(stored)}: {spec} would fit{varying}."
