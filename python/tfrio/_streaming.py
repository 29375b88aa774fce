"""Reading in order: feeds files to the core's pipeline, and takes its jobs."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Generator, Iterator
from typing import Any, Protocol

from . import _core
from ._compression import StreamDamage
from ._files import Files
from ._sources import Source
from ._threads import ReadAhead, refuse_forked

Jobs = Generator[_core.Job, None, None]

_LOOSE_RECORDS = 512
_LOOSE_BYTES = 1 << 20
_PIECES_AHEAD = 24  # Shared among the files that are being read at once.
_FILES_AHEAD = 4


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
    pid = os.getpid()
    feeding, starved = True, False
    failure: Exception | None = None
    try:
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
                refuse_forked(pid)
            elif feeding:
                starved = True
            elif failure is not None:
                raise failure
            else:
                return
    finally:
        del pipeline  # Its threads end now, even if a traceback keeps this frame.
        feed.close()


def jobs_in_order(
    files: Files, plan: _core.Plan | None, batch_size: int | None, threads: int
) -> Jobs:
    """Jobs of `batch_size` records; with `None`, of whatever number is handy."""
    loose_bytes = None if batch_size else _LOOSE_BYTES
    size, prefetch = batch_size or _LOOSE_RECORDS, default_prefetch(threads)
    return run(
        _FileFeed(files, threads),
        _core.Pipeline(plan, files.options, size, loose_bytes, threads, prefetch),
    )


class _FileFeed:
    """Mapped files go to the pipeline whole, and all others as pieces."""

    def __init__(self, files: Files, threads: int) -> None:
        self._files = files
        self._threads = threads
        self._unopened = deque(enumerate(files.sources))
        # Each is a mapped file, an iterator of pieces, or what opening it raised.
        self._opened: deque[tuple[int, Any]] = deque()

    def ready(self) -> bool:
        self._open_ahead()
        if not self._opened:
            return True
        content = self._opened[0][1]
        return (
            content.ready() if isinstance(content, ReadAhead) else not isinstance(content, Iterator)
        )

    def push(self, pipeline: _core.Pipeline) -> bool:
        self._open_ahead()
        if not self._opened:
            return False
        number, content = self._opened[0]
        if isinstance(content, Exception):
            raise content
        if isinstance(content, _core.LocalFile):
            pipeline.push_file(number, content)
        else:
            try:
                pipeline.push_bytes(number, next(content))
                return True
            except StopIteration:
                pipeline.end_file(number)
            except StreamDamage as damage:
                pipeline.end_file(number, str(damage), damage.truncated)
        self._opened.popleft()
        return True

    def _open_ahead(self) -> None:
        at_once = min(self._threads, _FILES_AHEAD)
        while self._unopened and len(self._opened) < at_once:
            number, source = self._unopened.popleft()
            try:
                self._opened.append((number, self._open(source, _PIECES_AHEAD // at_once)))
            except Exception as error:
                self._opened.append((number, error))

    def _open(self, source: Source, depth: int) -> Any:
        files = self._files
        files.seen.check(source)
        if source.local_path is not None and files.is_plain(source):
            file = files.open_local(source, source.local_path)
            if file.mapped:
                return file

        def pieces() -> Iterator[bytes]:  # Nothing is touched until the first one is asked for.
            yield from files.content(source)

        # A thread that waits on a pipe could not be stopped.
        return (
            ReadAhead(pieces(), depth=depth)
            if self._threads > 1 and source.repeatable
            else pieces()
        )

    def close(self) -> None:
        while self._opened:
            content = self._opened.pop()[1]
            if close := getattr(content, "close", None):
                close()
