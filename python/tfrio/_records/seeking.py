"""Seek points, by which a few records of a large compressed file are read without inflating it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from .. import _core
from .._faults import public_error
from .._storage.compression import PIECE_BYTES
from .._storage.files import Files
from .._storage.sources import Chunks, Source
from .index import Scan, blaming, scan_offsets

T = TypeVar("T")

SPACING = 2 << 20  # Of content. A seek inflates half of this, and a point takes up to 32 KiB.
_SMALLEST_FILE = 1 << 20


def needs_points(files: Files, source: Source) -> bool:
    return _core.SEEKS and source.size() >= _SMALLEST_FILE and files.compression(source) != "none"


def scan_with_points(
    files: Files, source: Source, scan: Scan
) -> tuple[_core.Offsets, _core.SeekPoints]:
    """One pass, which checks all that the compressed streams can show."""
    builder = _core.SeekPointsBuilder(files.compression(source) == "gzip", SPACING)

    def explaining(call: Callable[..., T], *arguments: Any) -> T:
        try:
            return call(*arguments)
        except _core.Fault as fault:
            scan_offsets(files, source)  # This says what is wrong, and in which record.
            raise public_error(fault, source.name) from None

    def content() -> Chunks:
        for chunk in source.chunks():
            rest, piece = memoryview(chunk), None
            while piece != b"":
                used, piece = explaining(builder.inflate, rest, PIECE_BYTES)
                rest = rest[used:]
                yield piece

    offsets = scan.run(content())
    return offsets, explaining(builder.finish, offsets.identity)


def read_by_points(source: Source, points: _core.SeekPoints, offset: int, size: int) -> Any:
    """That part of the content, or zeros if it does not inflate. The caller checks it."""
    stored = source.read_range(*blaming(source, points.stored_extent, offset, size))
    return blaming(source, points.inflate, stored, offset, size)
