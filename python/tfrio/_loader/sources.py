"""One interface over readers, dicts of arrays, and whatever else has `len` and `read`."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .. import _rows as rows
from .._arrays import Int64s, Ragged, Sparse
from .._threads import ReadAhead
from .order import Order, Shuffle, derive_key, make_order

_SAMPLED_ROWS = 16


class Source:
    """An object with `len` and `read(indices)`. It need not have the readers' private methods."""

    def __init__(self, data: Any) -> None:
        self.data = data
        getattr(data, "_expect_random_access", bool)()
        self.records = len(data)
        self.features = getattr(data, "_features", None)

    def __len__(self) -> int:
        return self.records

    def read(self, indices: Int64s) -> Any:
        return self.data.read(indices)

    def read_ahead(self, batches: Iterator[Int64s], threads: int, prefetch: int) -> Any:
        """An iterator with `close()`, of one batch for each array of indices."""
        if native := getattr(self.data, "_read_ahead", None):
            return native(batches, threads, prefetch)
        return ReadAhead(batches, self.read, threads=threads, depth=prefetch)

    def check(self, settings: Shuffle) -> None:
        """Raise if this source cannot be read in that order."""
        check = getattr(self.data, "_check_full_shuffle", None)
        if check and settings.shuffle and not settings.goes_by_files:
            check()

    def order(self, settings: Shuffle, stream: str = "source") -> Order:
        return make_order(self._counts(settings), settings, stream)

    def _counts(self, settings: Shuffle) -> list[int]:
        if settings.goes_by_files and hasattr(self.data, "_file_counts"):
            return [int(count) for count in self.data._file_counts()]
        return [self.records]

    def layout(self, settings: Shuffle) -> str:
        """A digest of what the order depends on, beside the settings."""
        return digest(*(count for count in self._counts(settings) if count))

    def fingerprint(self) -> str | None:
        """A digest of the content, if that is known."""
        fingerprint = getattr(self.data, "_fingerprint", None)  # Hugging Face has a str there.
        return fingerprint() if callable(fingerprint) else None

    def with_copies(self) -> Source:
        """The same records, never as views of a mapped file."""
        copying = copy.copy(self)
        if hasattr(self.data, "_with_copies"):
            copying.data = self.data._with_copies()
        return copying


def digest(*parts: int | str) -> str:
    return f"{derive_key(*parts):016x}"


class Table:
    """A dict of columns of one length, which may be nested."""

    def __init__(self, columns: Mapping[Any, Any]) -> None:
        self._columns = _prepare(columns)
        leaves = dict(_leaves(self._columns))
        if not leaves:
            raise ValueError("the dict has no columns")
        lengths = {key: rows.row_count(column) for key, column in leaves.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"the columns differ in length: {lengths}")
        self._length = next(iter(lengths.values()))
        self._features = {key: _describe(column) for key, column in leaves.items()}

    def __len__(self) -> int:
        return self._length

    def read(self, indices: Int64s) -> Any:
        return rows.take(self._columns, indices)

    def _fingerprint(self) -> str:
        sampled = np.arange(_SAMPLED_ROWS) * (self._length - 1) // (_SAMPLED_ROWS - 1)
        sample = dict(_leaves(self.read(sampled)))
        return digest(*(f"{key}={_content(sample[key])}" for key in sorted(sample)))


def _prepare(column: Any, key: Any = None) -> Any:
    if isinstance(column, Mapping):
        return {name: _prepare(value, name) for name, value in column.items()}
    if isinstance(column, Sparse):
        by_row = np.argsort(column.indices[:, 0], kind="stable")
        # Column-major, so that searching the row numbers does not copy them.
        indices = np.asfortranarray(column.indices[by_row])
        return Sparse(indices, column.values[by_row], column.dense_shape)
    if isinstance(column, list | tuple):
        return list(column)
    if isinstance(column, Ragged):
        return column
    array = np.asarray(column)
    if not array.ndim:
        raise TypeError(f"column {key!r} must have a row for each record, got {column!r}")
    return array


def _leaves(columns: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, column in columns.items():
        if isinstance(column, Mapping):
            yield from _leaves(column, f"{prefix}{key}/")
        else:
            yield f"{prefix}{key}", column


def _describe(column: Any) -> str:
    if isinstance(column, Ragged):
        return f"Ragged of {_describe(column.values)}"
    if isinstance(column, Sparse):
        return f"Sparse {column.values.dtype}{list(column.dense_shape[1:])}"
    return "list" if isinstance(column, list) else f"{column.dtype}{list(column.shape[1:])}"


def _content(value: Any) -> str:
    """A digest that is the same in every process, so it leaves out objects of unknown kinds."""
    if isinstance(value, Ragged | Sparse):
        return _content(value.values)
    if isinstance(value, np.ndarray | np.generic):
        return _content(value.tolist()) if value.dtype == object else digest(value.tobytes().hex())
    if isinstance(value, list):
        return digest(*map(_content, value))
    return digest(ascii(value)) if isinstance(value, bytes | str | int | float) else ""


def as_source(data: Any) -> Source:
    if isinstance(data, Source):
        return data
    if isinstance(data, Mapping):
        return Source(Table(data))
    if hasattr(data, "_as_source"):
        return as_source(data._as_source())
    if not (hasattr(data, "__len__") and hasattr(data, "read")):
        raise TypeError(
            "a source must be a reader such as tfrio.ExampleReader(paths, features), a dict of "
            f"arrays, a mix, or an object with len() and read(indices); got {type(data).__name__}"
        )
    return Source(data)
