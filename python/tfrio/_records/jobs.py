"""The one place that has the core make jobs, and that looks at what went wrong in them."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, Protocol

from .. import _core, _os
from .._storage.compression import PIECE_BYTES, StreamDamage
from .._threads import Guarded, raise_if_stopped, refuse_forked

Jobs = Guarded[_core.Job]
OnLoss = Callable[[_core.Fault], object]

_PASSING_RECORDS = 8192


class Feed(Protocol):
    def ready(self) -> bool:
        """Whether `push` would not keep the consumer waiting."""

    def push(self, pipeline: _core.Pipeline) -> bool:
        """Give the pipeline more input; false if there is none left."""

    def close(self) -> None: ...


def default_prefetch(threads: int) -> int:
    return 2 * threads + 2 if threads > 1 else 1


def run(feed: Feed, pipeline: _core.Pipeline) -> Jobs:
    """The jobs, in order. An exception of the feed comes after all that was fed before it."""
    jobs = _run(feed, pipeline)
    next(jobs)  # From Python 3.12, a generator that is closed before its start keeps its arguments.
    return Guarded(jobs)


def _run(feed: Feed, pipeline: _core.Pipeline) -> Generator[Any, None, None]:
    owner = _os.process
    feeding, starved = True, False
    failure: Exception | None = None
    try:
        yield
        while True:
            while feeding and (starved or (pipeline.hungry() and feed.ready())):
                starved = False
                try:
                    feeding = feed.push(pipeline)
                except Exception as error:
                    feeding, failure = False, error
                if not feeding:
                    pipeline.finish()
            job = pipeline.next()
            if job is not None:
                yield job
                refuse_forked(owner)
            elif feeding:
                starved = True
            elif failure is not None:
                raise failure
            else:
                return
    finally:
        del pipeline, failure  # The threads end now, even if a traceback keeps this frame.
        feed.close()


def passing_by(
    pieces: Iterable[bytes],
    plan: _core.Plan | None,
    options: _core.ReadOptions,
    visit: Callable[[_core.Job], object],
) -> Iterator[bytes]:
    """The `pieces` of one file, each once `visit` has had its jobs. Raises `_core.Fault`."""
    pipeline = _core.Pipeline(plan, options, _PASSING_RECORDS, PIECE_BYTES, 1, 1)

    def visit_all() -> None:
        for job in sound(iter(pipeline.next, None)):
            visit(job)

    try:
        for piece in pieces:
            raise_if_stopped()
            pipeline.push_bytes(0, piece)
            visit_all()
            yield piece
        pipeline.end_file(0)
    except StreamDamage as damage:
        pipeline.end_file(0, str(damage), damage.truncated)
    pipeline.finish()
    visit_all()


def job_of(
    selection: _core.Selection,
    plan: _core.Plan | None,
    options: _core.ReadOptions,
    on_loss: OnLoss | None = None,
) -> _core.Job:
    """The job of one selection, made on this thread. Raises `_core.Fault`."""
    job = _core.Job(selection, plan, options)
    return next(sound([job], on_loss, None)) if job.troubled else job


def sound(
    jobs: Iterable[_core.Job], on_loss: OnLoss | None = None, least: int | None = 0
) -> Iterator[_core.Job]:
    """Reports losses, and raises a `_core.Fault` after the good records before it.

    Jobs that are empty or found fewer than `least` records are left out. With `None`, there is
    exactly one for each that was asked for, whole or not at all.
    """
    for job in jobs:
        failed = False
        if job.troubled:
            for loss in job.losses:
                if on_loss is None:
                    raise loss
                on_loss(loss)
            failed = job.error is not None
        if least is None:
            if not failed:
                yield job
        elif len(job) and (len(job) if failed else job.found) >= least:
            yield job
        if failed and job.error is not None:
            raise job.error  # Kept in no variable: that cycle would keep the file mapped.
