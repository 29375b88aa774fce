"""Missing values in others' containers, which `np.asarray` would turn into data.

It drops masks, and makes NaN of the nulls of Arrow, Polars and pandas. None of those is imported
here. A NaN among plain floats is a value.
"""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np

_PLAIN = {int, float, bool, complex, bytes, str, type(None)}


def refuse_missing(value: Any) -> None:
    if hides_missing(value):
        raise TypeError(
            "a mask or a null cannot be stored; fill it, or give None for a whole missing row"
        )


def hides_missing(value: Any) -> bool:
    """Whether there is a mask or a null at any depth. The core asks this too, by its name."""
    if isinstance(value, np.ndarray):
        if hasattr(value, "filled") and _is_masked(value):
            return True
        return value.dtype == object and hides_missing(value.ravel().tolist())
    if isinstance(value, list | tuple | deque):
        return not _PLAIN.issuperset(map(type, value)) and any(map(hides_missing, value))
    if isinstance(value, dict):
        return hides_missing([*value.values()])
    if hasattr(type(value), "columns"):
        return hides_missing(_columns_of(value))
    if not hasattr(value, "null_count") and not hasattr(value, "isna"):
        return False
    if isinstance(getattr(value, "dtype", None), np.dtype):  # A Series that only wraps an array.
        return hides_missing(np.asarray(value))
    # Only Python's own values tell a null in a nested list from a NaN, and they are slow to make.
    return has_null_rows(value) or (_has_nan(np.asarray(value)) and has_none(python_rows(value)))


def has_null_rows(column: Any) -> bool:
    if hasattr(getattr(column, "dtype", None), "na_value"):
        return bool(column.isna().any())
    count = 0 if hasattr(type(column), "columns") else getattr(column, "null_count", 0)
    return bool(count() if callable(count) else count)


def python_rows(column: Any) -> list[Any]:
    """The rows of an Arrow, Polars or pandas column, with `None` for each null."""
    if hasattr(column, "isna"):
        pairs = zip(column.tolist(), column.isna().tolist(), strict=True)
        return [None if is_null else row for row, is_null in pairs]
    return list(column.to_pylist() if hasattr(column, "to_pylist") else column.to_list())


def has_none(value: Any) -> bool:
    if isinstance(value, dict):
        return has_none([*value.values()])
    return value is None or (isinstance(value, list | tuple) and any(map(has_none, value)))


def _columns_of(table: Any) -> list[Any]:
    if hasattr(type(table), "isna"):
        return [column for _, column in table.items()]
    return list(table.get_columns() if hasattr(table, "get_columns") else table.columns)


def _is_masked(array: Any) -> bool:
    return bool(np.frombuffer(np.ma.getmask(array).tobytes(), bool).any())  # Fields have one each.


def _has_nan(value: Any) -> bool:
    if not isinstance(value, np.ndarray):
        return False
    if value.dtype == object:
        return any(map(_has_nan, value.flat))
    return value.dtype.kind == "f" and bool(np.isnan(value).any())
