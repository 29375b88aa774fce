"""Finding records by the value of a feature."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _core
from .._errors import StaleIndexError
from .._features.plan import AsStored, Plan
from .._storage.sources import Source
from .index import blaming
from .jobs import job_of
from .shards import Shards
from .tables import Table, build_tables

_ARRAYS = np.ndarray, np.generic
_STRINGS = str, bytes, bytearray, memoryview


def _stored_forms(value: Any) -> tuple[Any, list[bytes]]:
    """What a matching value equals, and the bytes that a key table may know it by."""
    if isinstance(value, _ARRAYS) and value.size == 1:
        value = value.item()
    if isinstance(value, _STRINGS):
        value = value.encode() if isinstance(value, str) else bytes(value)
        return value, [value]
    if isinstance(value, int) and -(2**63) <= value < 2**64:
        value -= 2**64 if value >= 2**63 else 0
    elif isinstance(value, float):
        value = float(np.float32(value))
    else:
        raise TypeError(f"a key's value is bytes, text, a 64-bit integer or a float; got {value!r}")
    forms = [struct.pack("<f", value)] + ([struct.pack("<f", -0.0), bytes(4)] if value == 0 else [])
    if -(2**63) <= value < 2**63 and value == int(value):
        forms.append(struct.pack("<q", int(value)))
    return value, forms


class Finder:
    """Looks up one key in all of a reader's files."""

    def __init__(self, shards: Shards, key: str, check_key: Callable[[], object]) -> None:
        """`check_key` runs before the first scan, and raises if no record has the key."""
        self._shards, self._key, self._check_key = shards, key, functools.cache(check_key)
        self._plan = Plan({key: AsStored()}).core
        self._search, first = _core.KeySearch(), 0
        for source, count in zip(shards.files.sources, shards.counts(), strict=True):
            self._search.add(self._table(source, count), first)
            first += count
        self._options = shards.files.options_with("raise")

    def _table(self, source: Source, records: int) -> Any:
        table, files = Table("key", self._key), self._shards.files
        if saved := table.saved(files, source):
            return saved
        self._check_key()
        return blaming(
            source, build_tables, files.only(source, on_error="raise"), [table], records
        )[table]

    def find(self, value: Any) -> list[int]:
        """The records that hold `value`, in ascending order. Raises `_core.Fault`."""
        value, forms = _stored_forms(value)
        candidates = self._search.candidates(forms[0])
        for form in forms[1:]:
            candidates = sorted({*candidates, *self._search.candidates(form)})
        if not candidates:
            return []
        wanted = candidates[0] if len(candidates) == 1 else np.array(candidates, np.int64)
        try:
            selection = self._shards.select(wanted)
        except IndexError:
            raise StaleIndexError(
                "a key table lists records that are not there", key=self._key
            ) from None
        job = job_of(selection, None, self._options)
        hits, checked = [], 0
        while checked < len(candidates):
            for example in job.examples(self._plan, checked, False):
                if value in example[self._key].tolist():
                    hits.append(candidates[checked])
                checked += 1
        return hits
