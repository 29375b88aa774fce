"""Splits a block of lines into a column of strings for each name."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.csv

from .. import _core
from .._wording import counted
from ..arrow._buffers import to_arrow
from ._blocks import Block
from ._layout import Layout
from ._options import WHITESPACE, fault, shown
from ._rows import Row


def offsets_of(cells: pa.StringArray) -> npt.NDArray[np.int32]:
    return np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1, 4 * cells.offset)


def filled(cells: pa.StringArray) -> npt.NDArray[np.bool_]:
    offsets = offsets_of(cells)
    return offsets[1:] > offsets[:-1]


def split(block: Block, layout: Layout) -> list[pa.StringArray]:
    """Blank lines, comments and rows of empty cells are left out."""
    columns = _split_at_once(block, layout)
    if columns is None:
        cells = [row.cells for row in data_rows(block, layout)]
        return [pa.array([row[i] for row in cells], pa.string()) for i in range(layout.width)]
    has_value = np.zeros(len(columns[0]), bool)
    for column in columns:
        has_value |= filled(column)
        if has_value.all():
            return columns
    return [column.filter(to_arrow(has_value)) for column in columns]


def data_rows(block: Block, layout: Layout) -> Iterator[Row]:
    """The rows that `split` keeps, with their line numbers."""
    width, spell = layout.width, layout.options.spell
    for row in layout.splitter.rows(block.data.decode(), block.line):
        if not any(row.cells) or layout.is_comment(row):
            continue
        if len(row.cells) < width or any(row.cells[width:]):
            raise fault(
                layout.path,
                row.line,
                f"{shown(row.text)} has {counted(len(row.cells), 'cell')}, and the table has "
                f"{width}; mend the line, drop it with {spell('skip_lines', [row.line])}, "
                f"or set the {spell('delimiter')}",
            )
        yield row


def line_of(row: int, block: Block, layout: Layout) -> int:
    return next(itertools.islice(data_rows(block, layout), row, None)).line


def _split_at_once(block: Block, layout: Layout) -> list[pa.StringArray] | None:
    """Arrow's reading of the block; `None` where it might differ from `data_rows`."""
    splitter, data = layout.splitter, block.data
    if has_quotes := splitter.has_quotes(data):
        if splitter.delimiter == WHITESPACE or not splitter.is_strictly_quoted(data):
            return None
    elif splitter.marks_in(data):
        data = _without_comments(block, layout)
    tidy = _core.single_spaced(data) if splitter.delimiter == WHITESPACE else data
    names = [str(i) for i in range(layout.width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(tidy),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 30),
            pyarrow.csv.ParseOptions(
                delimiter=splitter.delimiter,
                quote_char=has_quotes and splitter.quote,
                newlines_in_values=has_quotes,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.string())
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
    if splitter.delimiter == WHITESPACE or not any(p in data for p in splitter.padding.encode()):
        return columns
    from pyarrow.compute import ascii_trim

    trimmed = [ascii_trim(column, splitter.padding) for column in columns]
    # Arrow does not say which cells were quoted, and those keep their spaces.
    return None if has_quotes and trimmed != columns else trimmed


def _without_comments(block: Block, layout: Layout) -> bytes:
    marks = b"|".join(re.escape(mark.encode()) for mark in layout.splitter.marks)
    line, counted = block.line, 0

    def blank(found: re.Match[bytes]) -> bytes:
        nonlocal line, counted
        line += block.data.count(b"\n", counted, found.start())
        counted = found.start()
        row = next(layout.splitter.rows(found[0].decode(), line))
        return b"" if layout.is_comment(row) else found[0]

    return re.sub(rb"(?m)^[ \t]*(?:%b)[^\r\n]*" % marks, blank, block.data)
