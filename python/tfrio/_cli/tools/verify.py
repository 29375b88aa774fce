"""Checking a whole file, without building its records."""

from __future__ import annotations

from collections.abc import Callable

from ..._faults import Loss, loss_of, public_error
from ..._records.streaming import jobs_in_order
from ..._storage.files import Files, Settings
from ..._storage.sources import Source


def verify_file(
    source: Source, threads: int = 1, advance: Callable[[int], object] = int
) -> tuple[int, list[Loss]]:
    """The number of sound records, and every fault. It looks on past broken framing."""
    files = Files([source], Settings(on_error="salvage"))
    records, losses = 0, []
    for job in jobs_in_order(files, None, None, threads):
        if job.error is not None:
            raise public_error(job.error, source.name)
        records += len(job)
        advance(len(job))
        losses += [loss_of(fault, source.name) for fault in job.losses]
    return records, losses
