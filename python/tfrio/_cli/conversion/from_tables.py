"""Text tables and Parquet to records, by way of Arrow batches."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ..._core import serialize_tensors
from ..._errors import ParseError
from ..._features.parse import serialize_tensor
from ..._storage.inputs import Retyped, open_binary
from ..._storage.sources import Source
from ..._wording import counted
from ..._writing.writers import ExampleWriter
from ...arrow._buffers import to_arrow, to_numpy, validity
from ...arrow._writing import write_batch
from ...text._groups import check_groups, regroup
from ...text._options import Options
from ...text._table import Table
from .request import Request

_BATCH_BYTES = 4 << 20


class TextTables:
    def __init__(self, request: Request, sources: list[Source]) -> None:
        self._request, self._path = request, sources[0].name
        # "csv" is also what any table is called until its delimiter is known.
        given: dict[str, Any] = {
            "delimiter": {"tsv": "\t", "text": " "}.get(request.from_format or "")
        }
        options = Options(names=request.names, as_flags=True, **given | request.table)
        names = request.keys and [*request.keys, *(m for g in request.groups.values() for m in g)]
        self._table = Table(sources, options, only=names)
        request.check_keys(self._table.names)
        check_groups(request.groups, self._table.names)

    def features(self) -> None:
        return None

    def write(self, writer: ExampleWriter) -> int:
        request = self._request
        request.notes.pop("rounding", None)  # An earlier try may have taken ids for floats.
        with contextlib.closing(self._table.batches()) as batches:
            records = _write(request, writer, batches, self._path)
        notes = {note: note for note in self._table.notes}
        request.notes = notes | request.notes
        return records


class ParquetTables:
    def __init__(self, request: Request, sources: list[Source]) -> None:
        self._request, self._sources = request, sources
        self._schema: pa.Schema | None = None

    def features(self) -> None:
        return None

    def write(self, writer: ExampleWriter) -> int:
        return sum(_write(self._request, writer, self._batches(s), s.name) for s in self._sources)

    def _batches(self, source: Source) -> Iterator[pa.RecordBatch]:
        import pyarrow.parquet

        with open_binary(source) as file:
            try:
                stored = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
                fields = self._request.select({field.name: field for field in stored.schema_arrow})
                self._check_schema(pa.schema(fields.values()), source)
                groups = map(stored.metadata.row_group, range(stored.num_row_groups))
                row_bytes = max(
                    (g.total_byte_size // max(g.num_rows, 1) for g in groups), default=0
                )
                rows = min(max(_BATCH_BYTES // (row_bytes + 1), 1), 1 << 16)
                yield from stored.iter_batches(rows, columns=list(fields))
            except (pa.ArrowException, OSError) as error:
                raise ParseError(f"cannot read the table: {error}", path=source.name) from None

    def _check_schema(self, schema: pa.Schema, source: Source) -> None:
        check_groups(self._request.groups, schema.names)
        self._schema = self._schema or schema
        kinds = [{field.name: field.type for field in s} for s in (self._schema, schema)]
        if kinds[0] != kinds[1]:
            message = f"its columns differ from those of {self._sources[0].name} in name or type"
            raise ParseError(message, path=source.name)


def _write(
    request: Request, writer: ExampleWriter, batches: Iterable[pa.RecordBatch], path: str
) -> int:
    records, gaps = 0, dict[str, int]()
    try:
        for batch in batches:
            columns = dict(zip(batch.schema.names, map(_plain, batch.columns), strict=True))
            columns = regroup(columns, request.groups, functools.partial(_joined, records, path))
            stored = dict(
                part for item in columns.items() for part in _floats_stored(request, *item)
            )
            for key, column in stored.items():
                if column.null_count:
                    gaps[key] = gaps.get(key, 0) + column.null_count
            try:
                write_batch(writer, pa.record_batch(stored, metadata=batch.schema.metadata), None)
            except (TypeError, ValueError) as error:
                raise ParseError(f"{error}; --keys leaves a column out", path=path) from None
            records += len(batch)
            request.advance(len(batch))
    except Retyped:
        request.advance(-records)
        raise
    if gaps:
        key = max(gaps, key=gaps.__getitem__)
        others = f" (and {counted(len(gaps) - 1, 'other column')})" if len(gaps) > 1 else ""
        request.notes["gaps"] = (
            f"{key!r}{others} is empty in {counted(gaps[key], 'row')}, whose records leave it out"
        )
    return records


def _plain(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    return column.cast(pa.float64()) if pa.types.is_decimal(column.type) else column


def _joined(first_row: int, path: str, group: str, members: list[pa.Array]) -> pa.Array:
    """A list of the members' values in each row; null where none of them has a value."""
    kinds = {member.type for member in members}
    if all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in kinds):
        kind = pa.from_numpy_dtype(np.result_type(*(to_numpy(m[:0]).dtype for m in members)))
        members = [member.cast(kind, safe=False) for member in members]
    elif len(kinds) > 1 or members[0].type.num_fields:
        listed = " and ".join(sorted(map(str, kinds)))
        raise ParseError(
            f"a group needs all numbers or all text, not {listed}", path=path, key=group
        )
    rows, width, valid = len(members[0]), len(members), None
    if any(member.null_count for member in members):
        filled = sum(to_numpy(member.is_valid()).astype(int) for member in members)
        if (partly := np.flatnonzero(filled % width)).size:
            raise ParseError(
                f"row {first_row + partly[0] + 1} has only some of the group's values; "
                "for a text table, --default fills the others",
                path=path,
                key=group,
            )
        valid = validity(np.asarray(filled) > 0)
    by_rows = np.arange(rows * width).reshape(width, rows).T.ravel()
    items = pa.concat_arrays(members).take(to_arrow(by_rows))
    return pa.Array.from_buffers(pa.list_(items.type, width), rows, [valid], children=[items])


def _floats_stored(request: Request, key: str, column: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """The column, or with `--float64` its doubles as tensors. Otherwise rounding is noted."""
    doubles = list(_doubles(column))
    if not doubles or not request.float64:
        for values in doubles:
            request.narrowed(key, to_numpy(values))
        yield key, column
    elif pa.types.is_struct(column.type):
        for field, child in zip(column.type, column.flatten(), strict=True):
            yield from _floats_stored(request, f"{key}/{field.name}", child)
    else:
        yield key, _as_tensors(key, column)


def _doubles(column: pa.Array) -> Iterator[pa.Array]:
    if isinstance(column, pa.ExtensionArray):
        yield from _doubles(column.storage)
    elif pa.types.is_struct(column.type):
        for child in column.flatten():
            yield from _doubles(child)
    elif column.type == pa.float64():
        yield column.drop_null() if column.null_count else column
    elif column.type.num_fields and not pa.types.is_map(column.type):
        yield from _doubles(column.flatten())


def _as_tensors(key: str, column: pa.Array) -> pa.Array:
    column = getattr(column, "storage", column)
    values, shape = column.drop_null(), []
    while pa.types.is_fixed_size_list(values.type):
        shape.append(values.type.list_size)
        values = values.flatten()
    if values.type == pa.float64() and not values.null_count:
        rows = to_numpy(values).reshape(len(column) - column.null_count, *shape)
        tensors = to_arrow(serialize_tensors(rows))
        if not column.null_count:
            return tensors
        present = to_numpy(column.is_valid())
        return tensors.take(to_arrow(present.cumsum() - 1, valid=validity(present)))
    try:
        arrays = [row if row is None else np.array(row) for row in column.to_pylist()]
        if any(array is not None and array.dtype != np.float64 for array in arrays):
            raise ValueError
    except ValueError:
        raise ParseError("--float64 needs lists of even rows, with no null", key=key) from None
    return pa.array([a if a is None else serialize_tensor(a) for a in arrays], pa.binary())
