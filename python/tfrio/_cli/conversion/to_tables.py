"""Records to text tables and Parquet."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from ..._errors import ParseError
from ..._storage.sources import Source
from ..._wording import counted
from ...arrow._buffers import offsets_of
from .columns import Cells, column_batches, fitting_features, plan_columns
from .request import Request

_ROW_GROUP_BYTES = 32 << 20


def write_parquet(request: Request, sources: list[Source], file: BinaryIO) -> int:
    import pyarrow.parquet

    from ... import arrow

    batches = arrow.read(sources, fitting_features(request, sources))
    records, group, size = 0, [], 0
    with pyarrow.parquet.ParquetWriter(file, batches.schema) as writer:
        for batch in batches:
            group.append(batch)
            size += batch.nbytes
            if size >= _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
            records += len(batch)
            request.advance(len(batch))
        if group:
            writer.write_table(pa.Table.from_batches(group))
    return records


def write_text(request: Request, sources: list[Source], file: BinaryIO, delimiter: str) -> int:
    """A feature of several values becomes the columns `key_0`, `key_1` and so on."""
    _, columns = plan_columns(request, sources)
    names = [
        f"{key}_{place}" if column.shape else key
        for key, column in columns.items()
        for place in range(math.prod(column.shape))
    ]
    if len(set(names)) < len(names):
        raise ParseError("a feature has the name of another's column; leave one out with --keys")
    header = _quoted(pa.array(names), delimiter).to_pylist()
    file.write(f"{delimiter.join(header)}\n".encode())
    # Between spaces, an empty cell would shift its neighbours.
    empty, records, blank = "NA" if delimiter == " " else "", 0, 0
    for size, batch in column_batches(sources, columns):
        cells = [text for key in batch for text in _texts(key, batch[key], delimiter)]
        cells = [text.fill_null(empty) for text in cells]
        cells[-1] = pc.binary_join_element_wise(cells[-1], "", "\n")
        lines = pc.binary_join_element_wise(*cells, delimiter)
        offsets = offsets_of(lines)
        file.write(lines.buffers()[2][offsets[0] : offsets[-1]])
        blank += int((np.diff(offsets) == len(cells)).sum())
        records += size
        request.advance(size)
    if blank:
        request.notes["blank"] = (
            f"{counted(blank, 'record')} had no value, and became empty rows, which readers skip"
        )
    return records


def _texts(key: str, cells: Cells, delimiter: str) -> Iterator[pa.Array]:
    values, present = cells
    if values.dtype.kind not in "biufO":
        raise ParseError(f"a text table cannot hold {values.dtype}; .npz can", key=key)
    rows = None if present is None else pa.array(present.cumsum() - 1, mask=~present)
    for column in values.reshape(len(values), math.prod(values.shape[1:])).T:
        texts = _as_text(column, delimiter)
        yield texts if rows is None else texts.take(rows)


def _as_text(values: npt.NDArray[Any], delimiter: str) -> pa.Array:
    if values.dtype == object:
        return _quoted(pa.array(values, pa.string()), delimiter)
    narrow = {"bool": np.int8, "float16": np.float32}.get(values.dtype.name, values.dtype)
    texts = pa.array(values.astype(narrow)).cast(pa.string())
    if values.dtype.kind != "f":
        return texts
    # A whole number needs its point, or it would come back as an integer.
    is_bare = pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-"))
    return pc.if_else(is_bare, pc.binary_join_element_wise(texts, "", ".0"), texts)


def _quoted(texts: pa.Array, delimiter: str) -> pa.Array:
    """With quotes wherever a reader might split the text, trim it or take it for a comment."""
    needs_quotes = pc.match_substring_regex(texts, f'[{delimiter}",;\\t\\r\\n]|^([ #%/`]|$)| $')
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(needs_quotes, quoted, texts)
