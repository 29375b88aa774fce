"""Flat arrays from NumPy to Arrow and back, over one memory.

PyArrow's own conversions are slower for short arrays, and import pandas.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._core import PackedBytes


def bitmap(flags: NDArray[np.bool_]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def validity(present: NDArray[np.bool_] | None) -> pa.Buffer | None:
    return None if present is None or b"\0" not in present.tobytes() else bitmap(present)


def offsets_of(texts: pa.StringArray) -> NDArray[np.int32]:
    return np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset)


@functools.cache
def _arrow_type(dtype: np.dtype[Any]) -> pa.DataType:
    if dtype.kind not in "iuf":
        raise TypeError(f"Arrow has no type for {dtype}")
    return pa.from_numpy_dtype(dtype)


def to_arrow(values: Any, text: bool = False, valid: pa.Buffer | None = None) -> pa.Array:
    """`values`, flattened. Only bools are copied, since Arrow keeps them as bits."""
    if isinstance(values, PackedBytes):
        buffers = [valid, pa.py_buffer(values.offsets), pa.py_buffer(values.data)]
        kind = pa.large_string() if text else pa.large_binary()
        return pa.Array.from_buffers(kind, len(values), buffers)
    if values.dtype.kind == "O":
        return pa.array(values.ravel(), pa.large_string() if text else pa.large_binary())
    if values.dtype.kind == "b":
        return pa.Array.from_buffers(pa.bool_(), values.size, [valid, bitmap(values.ravel())])
    kind = _arrow_type(values.dtype)
    return pa.Array.from_buffers(kind, values.size, [valid, pa.py_buffer(values)])


def holds_bytes(kind: pa.DataType) -> bool:
    return str(kind).partition("[")[0].removesuffix("_view").endswith(("binary", "string"))


def to_numpy(array: pa.Array) -> Any:
    """The values of a flat array that has no nulls. Times become the integers that they are."""
    kind, types, count = array.type, pa.types, len(array)
    if types.is_boolean(kind):
        array = array.cast(kind := pa.uint8())
        return to_numpy(array).view(bool)
    if not types.is_primitive(kind) and holds_bytes(kind):
        array = array.cast(pa.large_binary())
        _, offsets, data = array.buffers()
        if not count:
            return PackedBytes(np.zeros(0, np.uint8), [0])
        ends = np.frombuffer(offsets, np.int64, count + 1, 8 * array.offset)
        return PackedBytes(np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]], ends - ends[0])
    if types.is_floating(kind):
        code = "f"
    elif types.is_integer(kind) or (types.is_temporal(kind) and not types.is_interval(kind)):
        code = "u" if types.is_unsigned_integer(kind) else "i"
    else:
        raise TypeError(f"an Example cannot hold {kind}; cast it to a number, a string or bytes")
    size = kind.bit_width // 8
    data = array.buffers()[1] if count else b""
    return np.frombuffer(data, f"{code}{size}", count, size * array.offset if count else 0)
