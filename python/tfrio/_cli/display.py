"""A record as people read it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import click
import numpy as np

from .._errors import TFRecordError
from .._features.describe import has_unknown_fields
from .._features.parse import parse_tensor
from .._signatures import IMAGES, kind_of
from .._summary.contents import Contents, Values, contents_of
from .._wording import byte_size, counted, plain
from .output import column_width

_VALUES = 8
_BYTES_VALUES = 3
_STEPS = 3
_CHARACTERS = 60
_RAW_BYTES = 16


def image_suffix(value: bytes) -> str | None:
    return kind if (kind := kind_of(value)) in IMAGES else None


class Display:
    """Unless `full`, long lists and texts are cut short, and say so."""

    def __init__(self, keys: list[str] | None, full: bool) -> None:
        self._keys = None if keys is None else set(keys)
        self._full = full

    def record(self, number: int, payload: bytes) -> str:
        title = click.style(f"record {number}", bold=True)
        if (contents := contents_of(payload, self._keys)) is None:
            return f"{title}\n  not an Example: {self._bytes(payload)}"
        rows = list(self._rows(contents))
        width = column_width(len(key) for key, _, _ in rows)
        lines = [
            f"  {click.style(key.ljust(width), fg='cyan')}  {click.style(kind.ljust(5), dim=True)}"
            f"  {text}"
            for key, kind, text in rows
        ]
        if self._keys is None and has_unknown_fields(payload):
            lines.append("  (and fields that are no part of an Example; --json keeps them)")
        return "\n".join([title, *lines])

    def _rows(self, contents: Contents) -> Iterator[tuple[str, str, str]]:
        for key, values in contents.features.items():
            yield plain(key), _kind(values), self._list(values)
        for key, steps in contents.lists.items():
            yield plain(key), _kind(steps[0] if steps else None), counted(len(steps), "step")
            shown = steps if self._full else steps[:_STEPS]
            for number, step in enumerate(shown):
                yield "", "", f"{number}: {self._list(step)}"
            if len(shown) < len(steps):
                yield "", "", "..."

    def _list(self, values: Values) -> str:
        if values is None:
            return "[]"
        is_bytes = values.dtype == object
        shown = values if self._full else values[: _BYTES_VALUES if is_bytes else _VALUES]
        text = ", ".join(map(self._bytes if is_bytes else str, shown))
        if len(shown) < len(values):
            return f"[{text}, ...] ({len(values):,} values)"
        return text if len(values) == 1 else f"[{text}]"

    def _bytes(self, value: bytes) -> str:
        size = byte_size(len(value))
        if suffix := image_suffix(value):
            return f"<{suffix} image, {size}>"
        if (tensor := _tensor(value)) is not None:
            kind = "bytes" if tensor.dtype == object else tensor.dtype.name
            return f"<{kind} tensor {list(tensor.shape)}> {self._list(tensor.ravel())}"
        if (text := _text(value)) is not None:
            shown = text if self._full else text[:_CHARACTERS]
            rest = f"... ({size})" if len(shown) < len(text) else ""
            return plain(json.dumps(shown, ensure_ascii=False)) + rest
        start = value if self._full else value[:_RAW_BYTES]
        return repr(start) + (f"... ({size})" if len(start) < len(value) else "")


def _kind(values: Values) -> str:
    return "" if values is None else {"f": "float", "i": "int64"}.get(values.dtype.kind, "bytes")


def _text(value: bytes) -> str | None:
    try:
        return None if 0 in value else value.decode()
    except UnicodeDecodeError:
        return None


def _tensor(value: bytes) -> np.ndarray[Any, Any] | None:
    if value[:1] != b"\x08" or value[2:3] != b"\x12":  # A TensorProto's dtype, then its shape.
        return None
    try:
        return np.asarray(parse_tensor(value))
    except (TFRecordError, ModuleNotFoundError):
        return None
