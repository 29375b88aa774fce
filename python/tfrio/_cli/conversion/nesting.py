"""JSON's nested objects and lists, as the flat keys and lists that a record has."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from .. import jsonl
from .request import unique


class Parallel(list[Any]):
    """The values that the objects of one list have in one field."""

    is_whole = False  # Whether each object has one.


def flattened(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    """The fields of objects, also in lists, join their key with a slash. Nulls are left out."""
    if _is_object(value):
        for name, item in value.items():
            yield from flattened(item, f"{key}/{name}")
    elif isinstance(value, list) and value and _is_object(value[0]):
        fields = defaultdict[str, Parallel](Parallel)
        for item in value:
            for name, part in unique(list(flattened(item, key))).items():
                fields[name].append(part)
        for name, field in fields.items():
            inner = (part.is_whole for part in field if isinstance(part, Parallel))
            field.is_whole = len(field) == len(value) and all(inner)
            yield name, field
    elif value is not None:
        yield key, value


def _is_object(value: Any) -> bool:
    return isinstance(value, dict) and not jsonl.is_tagged(value)


def items_of(value: Any) -> list[Any]:
    """The values in nested lists, row by row."""
    items = value if isinstance(value, list) else [value]
    while items and isinstance(items[0], list):
        if not all(isinstance(row, list) and len(row) == len(items[0]) for row in items):
            raise ValueError(
                f"nested lists are uneven; a list of rows goes under {jsonl.FEATURE_LISTS}"
            )
        items = [item for row in items for item in row]
    return items
