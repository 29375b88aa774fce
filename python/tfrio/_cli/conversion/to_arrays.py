"""Records to NumPy's `.npy` and `.npz` files."""

from __future__ import annotations

import zipfile
from typing import IO, Any, BinaryIO

import numpy as np

from ..._errors import FileChangedError, ParseError
from ..._storage.sources import Source
from ..._wording import counted
from .columns import Column, column_batches, plan_columns
from .request import Request


def write_npy(request: Request, sources: list[Source], file: BinaryIO) -> int:
    """Several features become the fields of a structured array."""
    records, columns = plan_columns(request, sources)
    _write_array(request, sources, file, records, columns)
    return records


def write_npz(request: Request, sources: list[Source], file: BinaryIO) -> int:
    """The members of an archive come one after another, so each takes a pass."""
    records, columns = plan_columns(request, sources)
    with zipfile.ZipFile(file, "w") as archive:
        for key, column in columns.items():
            with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                _write_array(request, sources, member, records, {key: column})
            request.advance(-records)
    return records


def _write_array(
    request: Request,
    sources: list[Source],
    file: IO[bytes],
    records: int,
    columns: dict[str, Column],
) -> None:
    row = np.dtype([(k, _dtype(sources, k, column), column.shape) for k, column in columns.items()])
    dtype, shape = (row, ()) if len(columns) > 1 else (row[0].base, row[0].shape)
    header = {
        "descr": np.lib.format.dtype_to_descr(dtype),
        "fortran_order": False,
        "shape": (records, *shape),
    }
    if not repr(header).isascii():
        raise ParseError("the fields of an .npy file need ASCII names; an .npz file takes any")
    np.lib.format.write_array_header_2_0(file, header)
    for size, batch in column_batches(sources, columns):
        rows = np.empty(size, row)
        for field, cells in zip(row.names or (), batch.values(), strict=True):
            rows[field] = cells.values
        file.write(rows.tobytes())
        records -= size
        request.advance(size)
    if records:
        raise FileChangedError("the files changed while they were read", path=sources[0].name)


def _dtype(sources: list[Source], key: str, column: Column) -> np.dtype[Any]:
    if column.missing:
        raise ParseError(
            f"it is missing from {counted(column.missing, 'record')}, which an array cannot show; "
            "give a default_value through --features, or leave it out with --keys",
            key=key,
        )
    longest = 1
    for _, batch in column_batches(sources, {key: column}):
        values = batch[key].values
        if values.dtype != object:
            return values.dtype
        if any(text.endswith("\0") for text in values.flat):
            raise ParseError("a text ends in a zero byte, which NumPy would drop", key=key)
        longest = max([longest, *map(len, values.flat)])
    return np.dtype(f"U{longest}")
