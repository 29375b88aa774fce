"""The specs that a list of keys stands for, worked out from records."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from .._errors import ParseError
from .._wording import advice
from . import specs
from .describe import absent_key, describe
from .specs import AsStored

_SAMPLE_RECORDS = 10_000


def spec_for_keys(
    keys: Sequence[str], payloads: Iterable[Any], path: str | None = None
) -> dict[str, Any]:
    """Finds each key's kind in the first payloads that have it, so that all batches get one dtype.

    It reads on for as long as a key has not appeared, and refuses one that no payload has.
    """
    found: dict[str, Any] = {}
    seen: set[str] = set()
    unsettled = {key: key.encode() for key in keys}
    records, has_foreign = 0, False
    for records, payload in enumerate(payloads if keys else (), 1):
        if records > _SAMPLE_RECORDS:
            if has_foreign or found.keys() >= unsettled.keys():
                break
            if not any(map(bytes(payload).__contains__, unsettled.values())):
                continue  # This is many times quicker than parsing it.
        try:
            features = describe(payload)
        except ParseError:
            has_foreign = True  # The decoder reports it, with its place.
            continue
        if records <= _SAMPLE_RECORDS:
            seen.update(stored.key for stored in features)
        for stored in features:
            if stored.key in unsettled and stored.kind is None:
                found[stored.key] = AsStored(stored.in_lists)
            elif stored.key in unsettled:
                del unsettled[stored.key]
                spec = specs.VarLenFeature(stored.dtype)
                found[stored.key] = specs.FeatureList(spec) if stored.in_lists else spec
        if not unsettled:
            break
    for key in keys:
        if records and not has_foreign and key not in found:
            hint = advice(" To allow that, give a VarLenFeature.")
            message = f"none of the {records} records has this key. {absent_key(key, seen)}{hint}"
            raise ParseError(message, path=path, key=key)
    return {key: found.get(key, AsStored()) for key in keys}
