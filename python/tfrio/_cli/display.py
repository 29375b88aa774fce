"""A record as people read it in a terminal."""

from __future__ import annotations

import click

from .._features.describe import has_unknown_fields
from .._summary.contents import contents_of
from .._summary.values import lines_of, worded
from .._wording import plain
from .output import column_width


def displayed(number: int, payload: bytes, keys: list[str] | None, full: bool) -> str:
    title = click.style(f"record {number}", bold=True)
    if (contents := contents_of(payload, keys)) is None:
        return f"{title}\n  not an Example: {worded(payload, full)}"
    rows = [(plain(key or ""), kind, text) for key, kind, text in lines_of(contents, full)]
    width = column_width(len(key) for key, _, _ in rows)
    lines = [
        f"  {click.style(key.ljust(width), fg='cyan')}  {click.style(kind.ljust(5), dim=True)}"
        f"  {text}"
        for key, kind, text in rows
    ]
    if keys is None and has_unknown_fields(payload):
        lines.append("  (and fields that are no part of an Example; --json keeps them)")
    return "\n".join([title, *lines])
