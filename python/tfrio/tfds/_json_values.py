"""Checked access to protobuf JSON, where a name has two spellings and an int64 is a string."""

from __future__ import annotations

import re
from typing import Any, TypeVar

T = TypeVar("T")

_JSON_NAMES = {dict: "an object", list: "a list", str: "a string", bool: "true or false"}


class Malformed(Exception):
    """JSON that TFDS would not have written. Whoever catches it adds the file's name."""


def member(node: Any, name: str, default: T) -> T:
    """`node[name]`, which must be of the type of `default`."""
    value: T | None = untyped_member(node, name)
    if value is None:
        return default
    if not isinstance(value, type(default)):
        raise Malformed(f"{name} should be {_JSON_NAMES[type(default)]}, but is {value!r:.60}")
    return value


def untyped_member(node: Any, name: str) -> Any:
    if not isinstance(node, dict):
        raise Malformed(f"expected an object that holds {name}, but found {node!r:.60}")
    return node.get(name, node.get(re.sub("[A-Z]", lambda m: "_" + m[0].lower(), name)))


def integer(value: Any, what: str, least: int = 0) -> int:
    is_whole = type(value) in (int, str) and re.fullmatch(r"-?[0-9]{1,18}", str(value))
    if not is_whole or int(value) < least:
        raise Malformed(f"{what} should be an integer of {least} or more, but is {value!r:.60}")
    return int(value)
