"""Copying what is sound out of a damaged file."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable
from typing import Any

from ..._errors import CorruptRecordError
from ..._faults import Loss, loss_of
from ..._records.index import only_source
from ..._records.streaming import jobs_in_order
from ..._storage.files import Files, Settings
from ..._storage.paths import expand, is_url
from ..._writing.writers import RecordWriter


def repair(
    src: Any,
    dst: Any,
    *,
    overwrite: bool = False,
    on_error: str = "salvage",
    advance: Callable[[int], object] = int,
) -> tuple[int, list[Loss]]:
    """Write the sound records of `src` to `dst`. Returns their number, and all that was lost."""
    files = Files.at(src, Settings(on_error=on_error))
    source = only_source(files)
    _check_destination(source.identity(), dst, overwrite)
    records, losses = 0, []
    writer = RecordWriter(dst)
    try:
        for job in jobs_in_order(files, None, None, files.threads):
            if job.error is not None:
                raise files.error(job.error)
            records += len(job)
            advance(len(job))
            losses += [loss_of(fault, source.name) for fault in job.losses]
            writer._write_frames([job.frames()])
        if losses and not records:
            message = f"there is no sound record to save: {losses[0].cause}"
            raise CorruptRecordError(message, path=source.name, offset=losses[0].offset)
    except BaseException:
        writer._discard()
        raise
    writer.close()
    return records, losses


def _check_destination(source_identity: str | None, dst: Any, overwrite: bool) -> None:
    if not is_url(dst) and not os.path.isfile(dst):
        return
    try:
        existing = expand(dst)[0]
    except FileNotFoundError:
        return
    if existing.identity() == source_identity:
        raise ValueError(f"{existing.name} is the damaged file itself; repair writes a new one")
    if not overwrite:
        raise FileExistsError(
            errno.EEXIST, "it exists; pass --overwrite to replace it", existing.name
        )
