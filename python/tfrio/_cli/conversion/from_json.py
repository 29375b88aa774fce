"""JSON Lines to records. `_cli.jsonl` describes the form that keeps every value."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ... import _core
from ..._arrays import as_values
from ..._errors import ParseError
from ..._features.parse import serialize_tensor
from ..._storage.inputs import Retyped
from ..._storage.sources import Source
from ..._writing.writers import ExampleWriter
from ...text._blocks import blocks
from ...text._groups import check_groups
from ...text._options import Options, fault
from .. import jsonl
from .request import FLOAT32_LIMIT, Request, too_large

_FLOATS_CHECKED_AT_ONCE = 4096


class JsonLines:
    """A key has one kind in all records: if it has a float anywhere, its integers are floats."""

    def __init__(self, request: Request, sources: list[Source]) -> None:
        self._request, self._sources = request, sources
        self._kinds: dict[tuple[str, bool], type] = {}
        self._seen: dict[str, None] = {}
        self._has_widened = False
        self._unchecked: dict[str, list[float]] = {}

    def features(self) -> None:
        return None

    def write(self, writer: ExampleWriter) -> int:
        request, records = self._request, 0
        self._has_widened = False
        for path, number, line in self._lines():
            try:
                self._write_one(writer, _parsed(line))
            except (ValueError, TypeError, OverflowError, RecursionError, ParseError) as error:
                raise fault(path, number, str(error)) from None
            records += 1
            if records % 1000 == 0:
                request.advance(1000)
        if self._has_widened:
            request.advance(-(records // 1000) * 1000)
            raise Retyped
        for key in list(self._unchecked):
            self._check_rounding(key)
        request.check_keys(self._seen)
        check_groups(request.groups, self._seen)
        return records

    def _lines(self) -> Iterator[tuple[str, int, bytes]]:
        for source in self._sources:
            for block in blocks(source, Options(as_flags=True)):
                for number, line in enumerate(block.data.split(b"\n"), block.line):
                    if line.strip():
                        yield source.name, number, line

    def _write_one(self, writer: ExampleWriter, record: dict[str, Any]) -> None:
        if len(record) == 1 and jsonl.RECORD in record:
            payload = jsonl.decode_base64(record[jsonl.RECORD])
            return writer._write_frames([_core.frame_all([payload])])
        lists = record.pop(jsonl.FEATURE_LISTS, {})
        if not isinstance(lists, dict) or not all(isinstance(s, list) for s in lists.values()):
            raise ValueError(f"{jsonl.FEATURE_LISTS} must have a list of steps for each key")
        flat = list(jsonl.flattened(record))
        features = dict(flat)
        if len(features) < len(flat):
            raise ValueError("a nested key has the same name as a key with a slash")
        request = self._request
        if request.keys or request.groups:
            self._seen.update(dict.fromkeys([*features, *lists]))
            features = self._grouped({k: v for k, v in features.items() if request.wants(k)})
            lists = {key: steps for key, steps in lists.items() if request.wants(key)}
        values = {key: self._values(key, value, False) for key, value in features.items()}
        steps = {key: self._steps(key, value) for key, value in lists.items()}
        if not self._has_widened:
            writer.write(values, steps)

    def _grouped(self, features: dict[str, Any]) -> dict[str, Any]:
        groups, joined = self._request.groups, {}
        for group, members in groups.items():
            absent = [member for member in members if member not in features]
            if absent and len(absent) < len(members):
                raise ValueError(f"the group {group!r} needs {absent[0]!r}, which has no value")
            if not absent:
                joined[group] = [item for member in members for item in _items(features[member])]
        used = {member for members in groups.values() for member in members}
        return {key: value for key, value in features.items() if key not in used} | joined

    def _steps(self, key: str, steps: list[Any]) -> list[Any]:
        values = [self._values(key, step, True) for step in steps]
        like = next((step for step in values if step is not None), [b""])
        empty = as_values(like)[:0] if np.ndim(like) else np.array([], object)
        return [empty if step is None else step for step in values]

    def _values(self, key: str, value: Any, in_lists: bool) -> Any:
        """As the writer takes them. An empty list has no kind, and so is left out."""
        if jsonl.is_tagged(value):
            return jsonl.untagged(value)
        items = _items(value)
        if not items:
            return None
        kind = self._kind(key, in_lists, set(map(type, items)))
        if kind is not float:
            return items
        if self._request.float64:
            array = np.array(items, np.float64)
            return serialize_tensor(array.reshape(np.shape(value)))
        floats = list(map(float, items))
        for item in floats:
            if FLOAT32_LIMIT <= abs(item) < math.inf:
                raise too_large(key, item)
        if "rounding" not in self._request.notes:
            unchecked = self._unchecked.setdefault(key, [])
            unchecked += floats
            if len(unchecked) >= _FLOATS_CHECKED_AT_ONCE:
                self._check_rounding(key)
        return floats

    def _kind(self, key: str, in_lists: bool, types: set[type]) -> type:
        if types != {str} and not types <= {int, bool, float}:
            what = "objects" if dict in types else "null" if type(None) in types else "mixed kinds"
            raise ValueError(f"{key!r} is a list with {what}, which no feature can hold")
        kind: type = str if str in types else float if float in types else int
        before = self._kinds.setdefault((key, in_lists), kind)
        if (kind is str) != (before is str):
            raise ValueError(f"{key!r} holds text on some lines, and numbers on others")
        if kind is float and before is int:
            self._kinds[key, in_lists], self._has_widened = float, True
        return self._kinds[key, in_lists]

    def _check_rounding(self, key: str) -> None:
        """Digits that only name a float32, as `cat` prints them, lose nothing."""
        values = np.array(self._unchecked.pop(key))
        changed = values[(jsonl.shortest(values.astype(np.float32)) != values) & (values == values)]
        changed = changed[changed.astype(np.float32) != changed]
        if changed.size:
            self._request.note_rounding(key, float(changed[0]))


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        problem = f"this is not valid JSON ({error.msg}, at column {error.colno})"
    else:
        if isinstance(record, dict):
            return record
        problem = "this is not a JSON object"
    raise ValueError(f"{problem}; JSON Lines has one whole object on each line")


def _items(value: Any) -> list[Any]:
    """The values in nested lists, row by row."""
    items = value if isinstance(value, list) else [value]
    while items and isinstance(items[0], list):
        if not all(isinstance(row, list) and len(row) == len(items[0]) for row in items):
            raise ValueError(
                f"nested lists are uneven; a list of rows goes under {jsonl.FEATURE_LISTS}"
            )
        items = [item for row in items for item in row]
    return items
