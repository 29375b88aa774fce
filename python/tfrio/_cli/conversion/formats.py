"""Tells formats apart: an input's by its content, and an output's by its name."""

from __future__ import annotations

import contextlib
import os
import re

from ... import _core
from ..._errors import ParseError
from ..._signatures import kind_of
from ..._storage.compression import SUFFIXES
from ..._storage.sources import Source
from ..._storage.urls import public
from ...text._blocks import inflated

TABLES = {"csv": ",", "tsv": "\t", "text": " "}

_SUFFIXES = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".txt": "text",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".npy": "npy",
    ".npz": "npz",
    ".parquet": "parquet",
    ".pq": "parquet",
}
_OTHER_SUFFIXES = (
    *(".json", ".xlsx", ".xls", ".h5", ".hdf5", ".arrow", ".feather", ".pkl", ".pt", ".mat"),
    *(".zip", ".tar", ".zst", ".bz2", ".xz"),
)
_JSON_START = re.compile(rb'(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*(\[\s*)?\{\s*["}]')


def _suffix(name: str) -> str:
    stem, suffix = os.path.splitext(name.lower())
    return os.path.splitext(stem)[1] if SUFFIXES.get(suffix) == "gzip" else suffix


def of_output(path: str) -> str:
    suffix = _suffix(public(path))
    if suffix in _OTHER_SUFFIXES:
        raise ValueError(
            f"convert does not write {suffix} files; use one of {', '.join(_SUFFIXES)} or "
            ".tfrecord, or keep the name and pass --to"
        )
    return _SUFFIXES.get(suffix, "tfrecord")


def of_input(sources: list[Source]) -> str:
    """Any text table is "csv": its delimiter is found later."""
    # A job's first part is often empty, and then shows no format.
    heads = zip(sources, map(_head, sources), strict=True)
    source, head = next((both for both in heads if both[1]), (sources[0], b""))
    if _core.is_record_header(head[:12]) or _core.is_record_header(source.read_range(0, 12)):
        return "tfrecord"
    if (kind := kind_of(head)) in ("parquet", "npy"):
        return kind
    if kind == "zip":
        return "npz" if b".npy" in head else "csv"  # The table reader knows a workbook.
    name = os.path.basename(source.name)
    by_name = _SUFFIXES.get(_suffix(name))
    if by_name is None and ("tfrec" in name.lower() or not head or _seems_binary(head, source)):
        return "tfrecord"
    if _JSON_START.match(head.replace(b"\0", b"")):
        return "jsonl"
    return "csv" if by_name is None or by_name in TABLES else by_name


def _head(source: Source) -> bytes:
    with contextlib.suppress(ParseError), contextlib.closing(inflated(source)) as chunks:
        return next(chunks, b"")[:1000]
    return b""


def _seems_binary(head: bytes, source: Source) -> bool:
    # A record's length has high bytes of zero, and even UTF-32 text has no four in a row there.
    is_zlib = source.compression() == "zlib" and not head.isascii()
    return is_zlib or (head[4:8] == bytes(4))
