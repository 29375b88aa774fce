"""The offsets of one file's records: building, saving and loading them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from .. import _core
from .._arrays import Int64s
from .._errors import FileChangedError
from .._faults import public_error
from .._storage.compression import PIECE_BYTES, StreamDamage
from .._storage.files import Files, Settings
from .._storage.paths import write_file
from .._storage.sources import Options, Source
from .._threads import raise_if_stopped
from .jobs import ready_jobs

T = TypeVar("T")

FRAME_OVERHEAD = 16
_SCAN_RECORDS = 8192
NO_IDENTITY = (0, 0)  # That of a text index, and of an empty file.


class Index:
    """Where each record of one file is. Get one from `build_index` or `Index.load`.

    >>> index = tfrio.build_index("train.tfrecord")
    >>> index.save("train.idx", format="text")
    >>> len(tfrio.Index.load("train.idx")), int(index.offsets[0])
    (100, 0)
    """

    _table: _core.Offsets

    def __init__(self) -> None:
        raise TypeError("an Index comes from tfrio.build_index or Index.load")

    @classmethod
    def _of(cls, table: _core.Offsets) -> Index:
        index = object.__new__(cls)
        index._table = table
        return index

    def __len__(self) -> int:
        return len(self._table)

    @property
    def offsets(self) -> Int64s:
        """Where each record's header starts, in uncompressed bytes. A new array each time."""
        return self._table.bounds()[:-1]

    @property
    def lengths(self) -> Int64s:
        """The size of each record's payload. A new array each time."""
        return np.diff(self._table.bounds()) - FRAME_OVERHEAD

    def save(
        self,
        path: str | os.PathLike[str],
        format: str = "binary",
        *,
        storage_options: Options = None,
    ) -> None:
        """Write the index atomically: `"binary"`, or the `"text"` of DALI and `tfrecord`."""
        check_format(format)
        data = self._table.image() if format == "binary" else self._table.text()
        write_file(path, data, storage_options)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, storage_options: Options = None) -> Index:
        """Read an index in either form."""
        files = Files.at(path, Settings(io="pread", storage_options=storage_options))
        source = only_source(files)
        table = load_offsets(files, source)
        blaming(source, table.check)
        return cls._of(table)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_image, (self._table.image(),)

    def __repr__(self) -> str:
        return f"<tfrio.Index of {len(self)} records>"


def _from_image(image: bytes) -> Index:
    return Index._of(_core.Offsets.from_image(image))


def check_format(format: str) -> None:
    if format not in ("binary", "text"):
        raise ValueError(f"format must be 'binary' or 'text', got {format!r}")


def only_source(files: Files) -> Source:
    if len(files.sources) != 1:
        raise ValueError(f"this takes one file, and the path names {len(files.sources)}")
    return files.sources[0]


def blaming(source: Source, call: Callable[..., T], *arguments: Any) -> T:
    try:
        return call(*arguments)
    except _core.Fault as fault:
        raise public_error(fault, source.name) from None


def build_index(
    path: Any,
    *,
    compression: str | None = "auto",
    io: str = "auto",
    max_record_bytes: int = 2**31,
    storage_options: Options = None,
) -> Index:
    """Find the records of one file. It checks their headers, and does not read their payloads.

    >>> len(tfrio.build_index("train.tfrecord"))
    100
    """
    settings = Settings(compression, io=io, max_record_bytes=max_record_bytes)
    files = Files.at(path, settings._replace(storage_options=storage_options))
    return Index._of(scan_offsets(files, only_source(files)))


def identity_of(source: Source) -> tuple[int, int]:
    """The size and the fingerprint of the stored bytes."""
    size = source.size()  # Raises FileChangedError if the file was removed.
    if source.local_path is not None:
        file = blaming(source, _core.LocalFile, os.fsencode(source.local_path), False)
        return file.size, file.fingerprint
    return size, source.fingerprint()


def content_size(offsets: _core.Offsets) -> int:
    """The size of the file, once inflated."""
    return sum(offsets.frame(len(offsets) - 1)) if len(offsets) else 0


def scan_offsets(
    files: Files, source: Source, file: _core.LocalFile | None = None
) -> _core.Offsets:
    """Index `source`, through `file` if that is the source itself, already open."""
    if file is None and source.local_path is not None and files.is_plain(source):
        file = files.open_local(source, source.local_path)
    if file is None:
        return _scan_stream(files, source)
    try:
        return _core.Offsets.scan(
            file, min(files.settings.max_record_bytes, 2**63), raise_if_stopped
        )
    except _core.Fault as fault:
        if fault.cause == "corrupt" and fault.offset == 0:
            fault.evidence = source.read_range(0, 256)
        raise _unindexable(fault, source) from None


def _scan_stream(files: Files, source: Source) -> _core.Offsets:
    version = source.version()
    ends: list[Int64s] = []
    for _ in scanned_content(files, source, ends):
        pass
    return offsets_ending_at(ends, source, version)


def offsets_ending_at(ends: list[Int64s], source: Source, version: str) -> _core.Offsets:
    """The offsets of records that were found in that `version` of `source`."""
    identity = identity_of(source) if source.repeatable else NO_IDENTITY
    if source.version() != version:
        raise FileChangedError("the file changed while it was indexed", path=source.name)
    return _core.Offsets.from_bounds(np.concatenate([np.zeros(1, np.int64), *ends]), identity)


def scanned_content(
    files: Files, source: Source, ends: list[Int64s], content: Iterator[bytes] | None = None
) -> Iterator[bytes]:
    """The content of `source`, for as long as its framing is sound. Records' ends go to `ends`."""
    options = files.only(source, verify=False, on_error="raise").options
    pipeline = _core.Pipeline(None, options, _SCAN_RECORDS, PIECE_BYTES, 1, 1)

    def scan() -> None:
        try:
            ends.extend(job.frame_ends() for job in ready_jobs(pipeline))
        except _core.Fault as fault:
            raise _unindexable(fault, source) from None

    try:
        for piece in content or files.content(source):
            raise_if_stopped()
            pipeline.push_bytes(0, piece)
            scan()
            yield piece
        pipeline.end_file(0)
    except StreamDamage as damage:
        pipeline.end_file(0, str(damage), damage.truncated)
    pipeline.finish()
    scan()


def _unindexable(fault: _core.Fault, source: Source) -> Exception:
    if fault.cause in ("corrupt", "truncated"):
        fault.args = (f"{fault}, so the records cannot be numbered; `tfrio repair` saves the rest",)
    return public_error(fault, source.name)


def load_offsets(files: Files, index: Source) -> _core.Offsets:
    """Open a saved index of either form."""
    if index.local_path is not None and index.read_range(0, 5) == b"TFRIO":
        path = index.local_path
        return blaming(index, _core.Offsets.open, os.fsencode(path), files.should_map(path))
    data = b"".join(index.chunks())
    parse = _core.Offsets.from_image if data.startswith(b"TFRIO") else _core.Offsets.from_text
    return blaming(index, parse, data)
