"""Specs that are worked out from records: for every key, or for a list of keys."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._errors import ParseError
from . import specs
from .describe import Stored, absent_key, describe, fitting_spec, recognise, values_of
from .specs import AsStored

_UNSEEN = object()


def spec_for_keys(
    keys: Sequence[str], sample: Iterable[Any], path: str | None = None
) -> dict[str, Any]:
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
                path=path,
                key=key,
            )
    return {key: found.get(key, AsStored()) for key in keys}


def inferred(payloads: Iterable[bytes], origin: str) -> specs.InferredFeatures:
    """The narrowest specs that fit all `payloads`. `origin` names them in an error."""
    surveys: dict[str, _KeySurvey] = {}
    records = 0
    for payload in payloads:
        try:
            for stored in describe(payload):
                if stored.key not in surveys:
                    surveys[stored.key] = _KeySurvey(stored.in_lists)
                surveys[stored.key].add(stored, payload)
        except ParseError as error:
            message = f"cannot infer features from record {records} of {origin}: {error}"
            raise ParseError(message, record=records, key=error.key) from None
        records += 1
    features = specs.InferredFeatures((key, surveys[key].spec(records)) for key in sorted(surveys))
    features._sampled = records
    return features


class _KeySurvey:
    """What one key has held so far."""

    def __init__(self, in_lists: bool) -> None:
        self.in_lists = in_lists
        self.kind: str | None = None
        self.dtype: Any = np.float32
        self.records = 0
        self.counts: set[int] = set()
        self.content: Any = _UNSEEN  # the spec that fits every bytes value, or None for plain bytes

    def add(self, stored: Stored, payload: bytes) -> None:
        if stored.in_lists != self.in_lists:
            raise _no_spec_fits(stored.key, "is both a context feature and a feature list")
        if self.kind and stored.kind and stored.kind != self.kind:
            raise _no_spec_fits(stored.key, f"holds {stored.kind} here and {self.kind} before")
        if stored.kind:
            self.kind, self.dtype = stored.kind, stored.dtype
        self.records += 1
        self.counts.update(stored.counts)
        if stored.kind == "bytes" and self.content is not None:
            for value in values_of(stored, payload):
                content = recognise(value)
                self.content = (
                    content if self.content is _UNSEEN else _merged(self.content, content)
                )

    def spec(self, records: int) -> Any:
        always = self.records == records
        content = None if self.content is _UNSEEN else self.content
        # A feature list that is missing has no steps, so those that it has may still be fixed.
        counts = self.counts if always or self.in_lists else {0, *self.counts}
        spec = fitting_spec(self.dtype, counts, content)
        return specs.FeatureList(spec, allow_missing=not always) if self.in_lists else spec


def _no_spec_fits(key: str, why: str) -> ParseError:
    error = ParseError(f"{key!r} {why}, so no one spec fits it; write a spec without that key")
    error.key = key
    return error


def _merged(first: Any, second: Any) -> Any:
    """The narrowest spec that reads what both do."""
    return first._widened(second) if first and type(first) is type(second) else None
