"""The specs that a list of keys stands for, worked out from records."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from .._errors import ParseError
from . import specs
from .describe import absent_key, describe
from .specs import AsStored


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
