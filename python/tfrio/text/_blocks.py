"""From a stored text file to blocks of whole UTF-8 lines."""

from __future__ import annotations

import codecs
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from .. import _core
from .._errors import ParseError
from .._storage.compression import StreamDamage, inflate
from .._storage.sources import Chunks, Source
from ._options import Options, fault

BLOCK_BYTES = 1 << 21
MAX_ROW_BYTES = 1 << 28

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_TEXT = {
    rb"PK\x03\x04": "a zip file or a workbook; save the sheet as CSV",
    rb"\xd0\xcf\x11\xe0": "an old Excel workbook; save the sheet as CSV",
    rb"PAR1\x15": "a Parquet file",
    rb"\x93NUMPY": "a NumPy array",
    rb"%PDF-": "a PDF document",
    rb"\x89HDF": "an HDF5 file",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed, and not by gzip; unpack it first",
    rb"version https://git-lfs": "a Git LFS pointer; run `git lfs pull`",
    rb"(?i)\s*<(!doctype|html|\?xml)": "an HTML or XML page",
}


class Block(NamedTuple):
    data: bytes  # Ends with a line end.
    line: int  # The number of its first line, from 1.


def inflated(source: Source) -> Chunks:
    if source.read_range(0, 3) != b"\x1f\x8b\x08":
        yield from source.chunks()
        return
    try:
        yield from inflate(source.chunks(), "gzip")
    except StreamDamage as damage:
        raise ParseError(damage.message, path=source.name) from None


def blocks(
    source: Source, options: Options, whole_rows: Callable[[bytes], int] = len
) -> Iterator[Block]:
    """`whole_rows` says how many bytes of some lines are whole rows; the rest is carried on."""
    line, pending, size, wanted = 1, [], 0, BLOCK_BYTES
    for chunk in itertools.chain(_utf8(source, options), [None]):
        if chunk is not None:
            pending.append(chunk)
            size += len(chunk)
            if size < wanted:
                continue
        elif size and not pending[-1].endswith(b"\n"):
            pending.append(b"\n")
        lines, rest = _join_lines(pending)
        lines = _blank_lines(lines, line, options.skip_lines)
        cut = whole_rows(lines)
        if cut:
            block = Block(lines[:cut], line)
            _check_utf8(block, source.name, options)
            yield block
            line += _core.count_line_feeds(block.data)
        pending = [lines[cut:] + rest]
        size = len(pending[0])
        wanted = max(BLOCK_BYTES, 2 * size)
        if size > MAX_ROW_BYTES or (size and chunk is None):
            hint = f"if quotes mean nothing in this file, pass {options.spell('quote', '')}"
            problem = f"a quote opens and never closes; {hint}" if lines else "the line never ends"
            raise fault(source.name, line, problem)


def _join_lines(chunks: list[bytes]) -> tuple[bytes, bytes]:
    """The whole lines in `chunks`, and what follows them. Each byte is copied once."""
    for last in reversed(range(len(chunks))):
        if end := chunks[last].rfind(b"\n") + 1:
            both = memoryview(chunks[last])
            lines = b"".join([*chunks[:last], both[:end]])
            return lines, b"".join([both[end:], *chunks[last + 1 :]])
    return b"", b"".join(chunks)


def _blank_lines(data: bytes, first: int, numbers: Iterable[int]) -> bytes:
    places = [number - first for number in numbers if number >= first]
    if not places or min(places) >= data.count(b"\n"):
        return data
    lines = data.split(b"\n")
    for place in places:
        if place < len(lines):
            lines[place] = b""
    return b"\n".join(lines)


def _check_utf8(block: Block, path: str, options: Options) -> None:
    try:
        if not block.data.isascii():
            block.data.decode()
    except UnicodeDecodeError as error:
        raise fault(
            path,
            block.line + block.data.count(b"\n", 0, error.start),
            f"the byte 0x{block.data[error.start]:02x} is not UTF-8; name the file's encoding, "
            f"such as {options.spell('encoding', 'cp1252')}",
        ) from None


def _utf8(source: Source, options: Options) -> Iterator[bytes]:
    chunks: Iterator[bytes] = inflated(source)
    head = _at_least(chunks, 1 << 12)
    encoding = options.encoding or _encoding(head)
    if encoding == "utf-8":
        _refuse_binary(head, source.name)
    else:
        chunks = _transcoded(itertools.chain([head], chunks), encoding, source.name, options)
        head = _at_least(chunks, 1 << 12)
    has_mac_line_ends = b"\r" in head[:-1] and b"\n" not in head
    for chunk in itertools.chain([head.removeprefix(codecs.BOM_UTF8)], chunks):
        if chunk:
            yield chunk.replace(b"\r", b"\n") if has_mac_line_ends else chunk


def _at_least(chunks: Iterator[bytes], size: int) -> bytes:
    head = b""
    while len(head) < size and (chunk := next(chunks, None)) is not None:
        head += chunk
    return head


def _encoding(head: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    even, odd = head[:200:2], head[1:200:2]
    if 0 not in even and odd.count(0) > len(odd) / 2:
        return "utf-16-le"
    if 0 not in odd and even.count(0) > len(even) / 2:
        return "utf-16-be"
    return "utf-8"


def _refuse_binary(head: bytes, path: str) -> None:
    for pattern, seems in _NOT_TEXT.items():
        if re.match(pattern, head):
            raise ParseError(f"this is not a text table: it seems to be {seems}", path=path)
    if len(re.findall(rb"[\0-\x08\x0e-\x1a]", head[:1000])) > max(len(head[:1000]) // 20, 3):
        raise ParseError("this is not a text table: it holds binary data", path=path)


def _transcoded(
    chunks: Iterable[bytes], encoding: str, path: str, options: Options
) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for chunk in chunks:
            yield decoder.decode(chunk).encode()
        yield decoder.decode(b"", final=True).encode()
    except UnicodeError as error:
        raise ParseError(
            f"the text is not valid {encoding} ({getattr(error, 'reason', error)}); the file may "
            f"be cut short, or need another {options.spell('encoding')}",
            path=path,
        ) from None
