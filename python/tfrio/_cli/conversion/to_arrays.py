"""Records to NumPy's `.npy` and `.npz` files."""

from __future__ import annotations

import re
import zipfile
from typing import IO, Any, BinaryIO

import numpy as np

from ..._arrays import check_filler
from ..._errors import FileChangedError, LimitError, ParseError
from ..._storage.sources import Source
from ..._wording import counted
from .columns import ELSEWHERE, Column, column_batches, plan_columns
from .request import Request

# What would lead out of the folder that it is unpacked in, or be cut or changed on the way.
_UNFIT_NAME = re.compile(r"^/|^[A-Za-z]:/|(^|/)\.\./|[\\\x00-\x1f\x7f-\x9f]")
_LONGEST_NAME = 65_000  # Its size has 16 bits.


def write_npy(request: Request, sources: list[Source], file: BinaryIO) -> int:
    """Several features become the fields of a structured array."""
    records, columns = plan_columns(request, sources)
    _write_array(request, sources, file, records, columns)
    return records


def write_npz(request: Request, sources: list[Source], file: BinaryIO) -> int:
    """The members of an archive come one after another, so each takes a pass."""
    records, columns = plan_columns(request, sources)
    for key in columns:
        # Asked for "a.npy", NumPy would give the member of that name, which holds "a".
        is_shadowed = key.endswith(".npy") and key.removesuffix(".npy") in columns
        if is_shadowed or _UNFIT_NAME.search(key) or len(key.encode()) > _LONGEST_NAME:
            raise ParseError(f"this key cannot name a file in an archive; {ELSEWHERE}", key=key)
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
    if len(columns) > 1 and not all(key and key.isascii() for key in columns):
        raise ParseError("the fields of an .npy file need ASCII names; an .npz file takes others")
    np.lib.format.write_array_header_2_0(file, header)
    for size, batch in column_batches(sources, columns, row.itemsize):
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
    longest, texts, characters = 1, 0, 0
    for _, batch in column_batches(sources, {key: column}):
        values = batch[key].values
        if values.dtype != object:
            return values.dtype
        if any(text.endswith("\0") for text in values.flat):
            raise ParseError("a text ends in a zero byte, which NumPy would drop", key=key)
        lengths = list(map(len, values.flat))
        longest = max([longest, *lengths])
        texts, characters = texts + len(lengths), characters + sum(lengths)
    try:
        check_filler(4 * (longest * texts - characters), 4 * characters)
    except LimitError as error:
        padding = f"an array pads every text to the longest, of {longest:,} characters"
        raise LimitError(f"{padding}: {error}; {ELSEWHERE}", key=key) from None
    return np.dtype(f"U{longest}")
