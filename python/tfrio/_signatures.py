"""The one table of what files and values start with."""

from __future__ import annotations

import functools
import re

GZIP = b"\x1f\x8b\x08"
IMAGES = ("jpg", "png", "gif", "tif", "webp")  # Each kind is the usual suffix too.
HEAD_BYTES = 512  # All that `kind_of` looks at.

_UNPACK = "unpack it first"
# Kind: a pattern for the first bytes, what to call such a file, and how to get at its content.
_TABLE = {
    "jpg": (rb"\xff\xd8\xff", "a JPEG image", ""),
    "png": (rb"\x89PNG\r\n\x1a\n", "a PNG image", ""),
    "gif": (rb"GIF8[79]a", "a GIF image", ""),
    "tif": (rb"II\*\0|MM\0\*", "a TIFF image", ""),
    "webp": (rb"RIFF.{4}WEBP", "a WebP image", ""),
    "gzip": (GZIP, "gzip data", "unpack its outer layer"),
    "zstd": (rb"\x28\xb5\x2f\xfd", "compressed with Zstandard", _UNPACK),
    "xz": (rb"\xfd7zXZ", "compressed with xz", _UNPACK),
    "lzma": (rb"\x5d\0\0..\xff{8}", "compressed with LZMA", _UNPACK),
    "bzip2": (rb"BZh\d(?:1AY|\x17rE)", "compressed with bzip2", _UNPACK),
    "lz4": (rb"\x04\x22\x4d\x18|\x02\x21\x4c\x18", "compressed with LZ4", _UNPACK),
    "lzop": (rb"\x89LZO\0", "compressed with LZO", _UNPACK),
    "snappy": (rb"\xff\x06\0\0sNaPpY|\x82SNAPPY\0", "compressed with Snappy", _UNPACK),
    "zip": (rb"PK\x03\x04", "a zip archive or a workbook", "unpack it, or save the sheet as CSV"),
    "tar": (rb".{257}ustar(?:\x0000|  \0)", "a tar archive", _UNPACK),
    "7z": (rb"7z\xbc\xaf\x27\x1c", "a 7-Zip archive", _UNPACK),
    "rar": (rb"Rar!\x1a\x07", "a RAR archive", _UNPACK),
    "xls": (rb"\xd0\xcf\x11\xe0", "an old Excel workbook", "save the sheet as CSV"),
    "parquet": (rb"PAR1\x15", "a Parquet file", "`tfrio convert` turns it into records"),
    "npy": (rb"\x93NUMPY", "a NumPy array", "`tfrio convert` turns it into records"),
    "arrow": (rb"ARROW1\0", "an Arrow file", ""),
    "avro": (rb"Obj\x01", "an Avro file", ""),
    "sequence": (rb"SEQ[\x04-\x06]", "a Hadoop SequenceFile", ""),
    "hdf5": (rb"\x89HDF", "an HDF5 file", ""),
    "sqlite": (rb"SQLite format 3\0", "an SQLite database", ""),
    "riegeli": (rb"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f", "an ArrayRecord or Riegeli file", ""),
    "pdf": (rb"%PDF-", "a PDF document", ""),
    "index": (rb"TFRIO[A-Z]{3}[\0-\x08]", "a tfrio index", ""),
    "lfs": (rb"version https://git-lfs", "a Git LFS pointer", "fetch the data with `git lfs pull`"),
    "annex": (rb"/annex/objects/", "a git-annex pointer", "fetch the data with `git annex get`"),
    "html": (
        rb"(?:\xef\xbb\xbf)?\s*<(?i:!doctype|html|\?xml)",
        "an HTML or XML page, such as a server's error in place of a download",
        "",
    ),
}
_KINDS = list(_TABLE)


@functools.cache
def _any_signature() -> re.Pattern[bytes]:
    return re.compile(b"|".join(b"(%s)" % row[0] for row in _TABLE.values()), re.DOTALL)


def kind_of(data: bytes | memoryview) -> str | None:
    """The table's key for what `data` starts as, such as "parquet" or "png"."""
    found = _any_signature().match(data, 0, HEAD_BYTES)
    return _KINDS[found.lastindex - 1] if found and found.lastindex else None


def described(kind: str) -> str:
    """The words that follow "it seems to be"."""
    _, name, advice = _TABLE[kind]
    return f"{name}; {advice}" if advice else name
