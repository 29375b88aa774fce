"""What a column of a text table can be."""

from __future__ import annotations

import enum
from typing import NamedTuple

import pyarrow as pa


class Kind(enum.IntEnum):
    """A column only ever moves down this list."""

    EMPTY = 0
    INTEGER = 1
    FLOAT = 2
    TEXT = 3


ARROW_TYPES = {
    Kind.EMPTY: pa.string(),
    Kind.INTEGER: pa.int64(),
    Kind.FLOAT: pa.float64(),
    Kind.TEXT: pa.string(),
}


class Typed(NamedTuple):
    values: pa.Array  # Null where a cell is empty.
    kind: Kind
    identifier: str | None = None  # The cell that keeps a column of digits as text.


class BadCell(Exception):
    def __init__(self, row: int, problem: str) -> None:
        self.row = row
        self.problem = problem
