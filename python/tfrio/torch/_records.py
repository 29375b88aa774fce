"""Single records that remember their spec, and batches that pass for lists of them."""

from __future__ import annotations

from collections import UserList
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Ragged
from .._rows import holds_numbers, row_count, split

RAGGED, LIST = "ragged", "list"


class Padded(NamedTuple):
    fill: Any


class Record(dict[str, Any]):
    """A record. `layouts` says how to batch each value whose shape can vary.

    That is `RAGGED`, `LIST`, `Padded`, or a dict of those. Without it, rows that happen
    to be equally long would be stacked, and the type of a batch would depend on its data.
    """

    __slots__ = ("layouts",)
    layouts: Mapping[str, Any]


def make_record(values: Any, layouts: Mapping[str, Any]) -> Record:
    record = Record(values)
    record.layouts = layouts
    return record


def layouts_of(batch: Mapping[str, Any], paddings: Mapping[str, Any]) -> dict[str, Any]:
    """The layouts that make records into such a batch again."""
    layouts: dict[str, Any] = {}
    for key, column in batch.items():
        if isinstance(column, Mapping):
            layouts[key] = layouts_of(column, {})
        elif isinstance(column, Ragged | list):
            layouts[key] = RAGGED if isinstance(column, Ragged) else LIST
        elif key in paddings:
            layouts[key] = Padded(np.asarray(paddings[key], object).item())
    return layouts


class Records(UserList[Any]):
    """The list of a batch's records, made only if someone looks into it.

    Taking a batch apart only for a collate function to put it together again would cost far more
    than reading it. PyTorch's default looks at the first record, so that one comes separately.
    """

    def __init__(self, records: Iterable[Any] = ()) -> None:
        self._batch: Any = None
        self._layouts: Mapping[str, Any] = {}
        self._records = list(records)
        self._first: Record | None = None
        self._first_as_given: dict[str, Any] = {}

    @classmethod
    def of_batch(cls, batch: Any, layouts: Mapping[str, Any]) -> Records:
        records = cls()
        records._batch, records._layouts = batch, layouts
        return records

    @property
    def data(self) -> list[Any]:
        if self._batch is not None:
            self._records = [make_record(row, self._layouts) for row in split(self._batch)]
            if self._first is not None:
                self._records[0] = self._first
            self._batch = None
        return self._records

    @data.setter
    def data(self, records: list[Any]) -> None:
        self._batch, self._records = None, records

    def __len__(self) -> int:
        return len(self._records) if self._batch is None else row_count(self._batch)

    def __iter__(self) -> Any:
        return iter(self.data)

    def __copy__(self) -> Records:
        return Records(self.data)

    def __getitem__(self, index: Any) -> Any:
        if self._batch is None or index != 0 or not len(self) or self._has_copied_rows():
            return self.data[index]
        if self._first is None:
            self._first_as_given = {
                key: column[0, ...] if holds_numbers(column) else column[0]
                for key, column in self._batch.items()
            }
            self._first = make_record(self._first_as_given, self._layouts)
        return self._first

    def _has_copied_rows(self) -> bool:
        """Whether a change inside the first record could fail to show in the batch."""
        return not all(isinstance(column, np.ndarray | list) for column in self._batch.values())

    def untouched_batch(self) -> Any:
        """The batch, unless its records may have been changed."""
        first, given = self._first, self._first_as_given
        if first is not None and not (
            first.keys() == given.keys() and all(first[key] is given[key] for key in given)
        ):
            return None
        return self._batch
