"""Turns a column of strings into the narrowest kind that changes none of its values.

The usual columns need no `matching`, which is slow to import.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from .. import _core
from ..arrow._buffers import to_arrow, validity
from ._blocks import Block
from ._cells import filled, offsets_of
from ._kinds import ARROW_TYPES, Kind, Typed
from ._layout import Layout
from ._options import Options

_CODES = {Kind.INTEGER: "i", Kind.FLOAT: "f"}


def typed(cells: pa.Array, name: str, kind: Kind, decimal: str, options: Options) -> Typed:
    """`cells` as `kind`, or as a wider kind if they need one and the caller set no dtype."""
    if not len(cells):
        return Typed(pa.nulls(0, ARROW_TYPES[kind]), kind)
    if not options.missing:
        if kind == Kind.TEXT and filled(cells).all():
            return Typed(cells, kind)
        is_plain = kind != Kind.TEXT and not options.thousands
        if is_plain and (plain := _plain_numbers(cells, kind, decimal, name in options.dtypes)):
            return plain
    from . import _matching as matching

    if kind == Kind.TEXT:
        return Typed(matching.as_text(cells, options), kind)
    return matching.typed_by_patterns(cells, name, kind, decimal, options)


def plain_columns(
    block: Block, layout: Layout, kinds: Mapping[str, Kind], decimal: str
) -> dict[str, Typed] | None:
    """The columns in `kinds`, in one pass, if each cell is a plain number of its column's kind."""
    options, splitter = layout.options, layout.splitter
    if options.missing or options.thousands or not {*kinds.values()} <= _CODES.keys():
        return None
    may_hide_comments = options.comment or len(kinds) < layout.width
    if splitter.has_quotes(block.data) or (may_hide_comments and splitter.marks_in(block.data)):
        return None
    codes = "".join(_CODES[kinds[name]] if name in kinds else "-" for name in layout.names)
    columns = _core.read_rows(block.data, splitter.delimiter, decimal, codes)
    if columns is None:
        return None
    named = zip((name for name in layout.names if name in kinds), columns, strict=True)
    return {name: Typed(to_arrow(values), kinds[name]) for name, values in named}


def _plain_numbers(cells: pa.Array, kind: Kind, decimal: str, is_fixed: bool) -> Typed | None:
    offsets, data = offsets_of(cells), cells.buffers()[2]
    if offsets[0] == offsets[-1]:
        return None
    values: Any = None if kind == Kind.FLOAT else _core.read_integers(data, offsets)
    if values is not None:
        return Typed(to_arrow(values, valid=validity(filled(cells))), Kind.INTEGER)
    if kind != Kind.FLOAT:
        text = np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]]
        if is_fixed or not (text == ord(decimal)).any():
            return None
    values = _core.read_floats(data, offsets, decimal)
    if values is None:
        return None
    return Typed(to_arrow(values, valid=validity(filled(cells))), Kind.FLOAT)
