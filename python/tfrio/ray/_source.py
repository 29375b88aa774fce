"""Reading: small files are grouped into tasks, and large ones cut where their index says."""

from __future__ import annotations

import bisect
import functools
import itertools
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
from ray.data import Datasource, ReadTask
from ray.data.block import BlockMetadata

from .._errors import StaleIndexError
from .._features.specs import Features
from .._records.saved import saved_offsets
from .._storage.compression import Compression
from .._storage.files import Files
from .._storage.sources import Chunks, Source
from ..arrow._reading import ColumnReader, Layout, prepare

_INFLATION = 4  # A guess at how much a compressed file grows, for Ray's memory planning.
_LEAST_CUT_BYTES = 1 << 20
_REQUEST_BYTES = 4 << 20
_REQUESTS_AT_ONCE = 4
# Ray counts by selecting no column, yet loses the rows of a block with none. It hides this name.
_STUB_COLUMN = "__bsp_stub"


class _Work(NamedTuple):
    """Whole files, or some records of one."""

    sources: list[Source]
    size: int
    records: range | None = None
    span: range | None = None  # The bytes of those records.
    index: Any = None


class _Span(Source):
    """Whole records from inside a remote file. They stream, where a slice would fetch it all."""

    remote = True

    def __init__(self, file: Any, span: range, first_record: int) -> None:
        self.name = f"{file.name} (counting from record {first_record}, at offset {span.start})"
        self._file, self._span = file, span

    def size(self) -> int:
        return len(self._span)

    def version(self) -> str:
        return str(self._file.version())

    def compression(self) -> Compression:
        return "none"

    def chunks(self) -> Chunks:
        starts = self._span[::_REQUEST_BYTES]
        requests = [(at, min(_REQUEST_BYTES, self._span.stop - at)) for at in starts]
        for first in range(0, len(requests), _REQUESTS_AT_ONCE):
            yield from self._file.read_ranges(requests[first : first + _REQUESTS_AT_ONCE])


class TFRecordDatasource(Datasource):  # type: ignore[misc]
    def __init__(
        self,
        paths: Any,
        features: Features,
        batch_size: int | None,
        sample: int | None,
        options: dict[str, Any],
    ) -> None:
        super().__init__()
        files = ColumnReader(paths, None, **options)._files
        for source in files.sources:
            if source.identity() is None:
                raise TypeError(f"other processes cannot open {source.name}; give a path or a URL")
        self._prepare = functools.partial(prepare, files.sources, features, batch_size, **options)
        self._layout = self._prepare(sample=sample)[0]
        self._files, self._options = files, {"threads": 1, **options}
        self._sizes = [source.size() for source in files.sources]
        self._inflation = 1 if files.compression(files.sources[0]) == "none" else _INFLATION
        self._projection_map: dict[str, str] | None = None

    def supports_projection_pushdown(self) -> bool:
        return True

    def estimate_inmemory_data_size(self) -> int:
        return sum(self._sizes) * self._inflation

    def get_read_tasks(
        self, parallelism: int, per_task_row_limit: int | None = None, data_context: Any = None
    ) -> list[ReadTask]:
        keys = self._projection_map
        if keys and not self._layout.features and keys.keys() - self._layout.schema.names:
            self._layout = self._prepare(sample=None)[0]  # Later records may have the key.
        layout = self._layout if keys is None else self._layout.only(list(keys))
        limit: dict[str, Any] = (
            {"per_task_row_limit": per_task_row_limit} if per_task_row_limit else {}
        )
        is_exact = self._files.settings.on_error == "raise"
        tasks = []
        for work in _divide(self._files, self._sizes, parallelism):
            metadata = BlockMetadata(
                num_rows=len(work.records) if work.records is not None and is_exact else None,
                size_bytes=work.size * self._inflation,
                input_files=tuple(source.name for source in work.sources),
                exec_stats=None,
            )
            read = functools.partial(_read, work, layout, self._options)
            tasks.append(ReadTask(read, metadata, layout.schema, **limit))
        return tasks


def _divide(files: Files, sizes: list[int], parts: int) -> Iterator[_Work]:
    """About `parts` pieces of work of one size, in the order of the records."""
    share = max(sum(sizes) // max(parts, 1), 1)
    group: list[Source] = []
    grouped = 0
    for number, (source, size) in enumerate(zip(files.sources, sizes, strict=True)):
        cuts = list(_cut(files, number, round(size / max(share, _LEAST_CUT_BYTES))))
        if group and (cuts or grouped + size / 2 > share):
            yield _Work(group, grouped)
            group, grouped = [], 0
        yield from cuts
        if not cuts:
            group.append(source)
            grouped += size
    if group:
        yield _Work(group, grouped)


def _cut(files: Files, number: int, parts: int) -> Iterator[_Work]:
    """Nothing, unless the file is raw and has a saved index."""
    source = files.sources[number]
    if parts < 2 or files.compression(source) != "none" or not source.serves_ranges():
        return
    source.check_unchanged()  # Each task then holds the file to how it is now.
    offsets = saved_offsets(files, number, None)
    if offsets is None:
        return
    index = files.settings.index_paths
    if index is not None and not isinstance(index, str | os.PathLike):
        index = [index[number]]
    count, size = len(offsets), source.size()

    def start_of(record: int) -> int:
        return offsets.frame(record)[0] if record < count else size

    wanted = (size * part // parts for part in range(parts + 1))
    edges = sorted({bisect.bisect_left(range(count), at, key=start_of) for at in wanted})
    for first, stop in itertools.pairwise(edges):
        span = range(start_of(first), start_of(stop))
        yield _Work([source], len(span), range(first, stop), span, index)


def _read(work: _Work, layout: Layout, options: dict[str, Any]) -> Iterator[pa.Table]:
    sources, records = work.sources, work.records
    if records is not None and work.span is not None and sources[0].remote:
        sources = [_Span(sources[0], work.span, records.start)]
    reader = ColumnReader(sources, layout.features, **{**options, "index": work.index})
    if records is not None and not sources[0].remote:
        reader = reader[records.start : records.stop]
        if layout.most_bytes:  # A slice cannot be cut by bytes, but its mean record is known.
            fitting = min(len(records) * layout.most_bytes // work.size + 1, layout.batch_size)
            layout = layout._replace(batch_size=fitting, most_bytes=None)
    rows = 0
    for batch in layout.record_batches(reader, grows=True):
        rows += len(batch)
        if batch.num_columns:
            yield pa.Table.from_batches([batch])
        else:
            yield pa.table({_STUB_COLUMN: pa.nulls(len(batch))})
    if records is not None and rows != len(records) and not reader.errors:
        message = f"found {rows} records where the index has {len(records)}"
        raise StaleIndexError(message, path=sources[0].name)
    if not rows:
        yield layout.schema.empty_table()
