"""What a record stores, and advice for a spec that does not fit it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from . import _core
from . import _specs as specs
from ._errors import ParseError

_MOST_KEYS_LISTED = 20
_IMAGE_STARTS = (b"\xff\xd8\xff", b"\x89PNG\r\n")


class Stored(NamedTuple):
    key: str
    in_lists: bool
    kind: str | None  # "bytes", "float" or "int64"
    counts: list[int]  # One, or one a step.

    @property
    def dtype(self) -> Any:
        return bytes if self.kind == "bytes" else np.int64 if self.kind == "int64" else np.float32


def describe(payload: Any) -> list[Stored]:
    try:
        return [Stored(*feature) for feature in _core.describe(payload)]
    except _core.Fault as fault:
        raise ParseError(str(fault)) from None


def absent_key(key: str, present: Iterable[str]) -> str:
    """A sentence that lists the keys that are there, the nearest first."""
    from difflib import SequenceMatcher

    def distance(other: str) -> tuple[float, str]:
        return -SequenceMatcher(None, key.lower(), other[:200].lower()).ratio(), other

    keys = sorted(present, key=distance)
    more = f" and {len(keys) - _MOST_KEYS_LISTED} more" if len(keys) > _MOST_KEYS_LISTED else ""
    listed = ", ".join(repr(other[:200]) for other in keys[:_MOST_KEYS_LISTED])
    return f"The keys are {listed}{more}." if keys else "There are no keys."


def advice(key: str, payload: bytes, message: str) -> str:
    """What `payload` has under `key`, and a spec that would read it."""
    try:
        features = describe(payload)
    except ParseError:
        return ""
    matches = [stored for stored in features if stored.key == key]
    if not matches:
        optional = "allow_missing=True" if "list" in message else "a default_value or VarLenFeature"
        return f"{absent_key(key, {f.key for f in features})} If it is optional, use {optional}."
    return " ".join(_advice_for(stored, payload, "missing" in message) for stored in matches)


def _advice_for(stored: Stored, payload: bytes, misplaced: bool) -> str:
    low, high = min(stored.counts, default=0), max(stored.counts, default=0)
    count = f"{low}" if low == high else f"{low} to {high}"
    what = f"{count} {stored.kind or 'untyped'} value{'' if count == '1' else 's'}"
    spec: Any = specs.VarLenFeature(stored.dtype)
    if low == high > 0:
        spec = specs.FixedLenFeature([low] if low > 1 else [], stored.dtype)
    if stored.kind == "bytes" and high and (encoded := _encoded_spec(stored, payload)):
        spec = encoded if low == high == 1 else specs.RepeatedFeature(encoded)
    if stored.in_lists:
        where = f"It is a feature list of {len(stored.counts)} steps with {what} each"
        return f"{where}: {specs.FeatureList(spec)} would fit."
    where = f"It is a context feature with {what}" if misplaced else f"The record stores {what}"
    varying = "" if isinstance(spec, specs.VarLenFeature) else ", or VarLenFeature if counts vary"
    return f"{where}: {spec} would fit{varying}."


def _encoded_spec(stored: Stored, payload: bytes) -> specs.Encoded | None:
    """The spec of an image or a tensor, if the first value is one."""
    from ._plan import AsStored, Plan

    with contextlib.suppress(_core.Fault, ModuleNotFoundError):
        values = Plan({stored.key: AsStored(stored.in_lists)}).core.parse([payload], True)[
            stored.key
        ]
        first = (values.values if stored.in_lists else values)[0]
        if first.startswith(_IMAGE_STARTS):
            return specs.ImageFeature()
        tensor = _core.parse_tensor(first, None)
        tensor = np.array(tensor, object) if isinstance(tensor, bytes) else tensor
        return specs.TensorFeature(tensor.dtype, tensor.shape)
    return None
