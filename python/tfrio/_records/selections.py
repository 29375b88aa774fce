"""Feeds batches of record numbers to the core's pipeline, and caches their files ahead of it."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from .. import _core
from .._arrays import Int64s
from .._threads import ReadAhead
from .copies import Copy
from .jobs import Jobs, run
from .shards import DOWNLOADS_AT_ONCE, Shards

_RECORDS_AHEAD = 1 << 18
_BATCHES_AHEAD = 1024
_BATCHES_A_STEP = 4  # Looking ahead costs time too, so it is spread over the first steps.


def selection_jobs(
    shards: Shards,
    batches: Iterable[Int64s],
    plan: _core.Plan | None,
    threads: int,
    prefetch: int,
    whole_files: bool = False,
) -> Jobs:
    """A job for each array of record numbers, made ahead on native threads."""
    return run(
        _SelectionFeed(shards, batches, whole_files),
        _core.Pipeline(plan, shards.files.options, 1, None, threads, prefetch),
    )


class _Early(NamedTuple):
    """A copy that is made before it is needed. Its result, never taken, holds it in the cache."""

    size: int
    making: ReadAhead[Copy]


class _SelectionFeed:
    def __init__(self, shards: Shards, batches: Iterable[Int64s], whole_files: bool) -> None:
        self._shards, self._batches, self._whole_files = shards, iter(batches), whole_files
        self._coming: deque[tuple[Int64s, list[int]]] = deque()  # With the files first needed.
        self._failure: Exception | None = None
        self._wanted: dict[int, int] = {}  # The sizes of the files that coming batches lack.
        self._early: dict[int, _Early] = {}

    def ready(self) -> bool:
        """Not if the next batch waits for a copy, so that batches already made go out first."""
        return not self._coming or all(
            n in self._early and self._early[n].making.ready() for n in self._coming[0][1]
        )

    def push(self, pipeline: _core.Pipeline) -> bool:
        if self._coming:
            records, first_needed = self._coming.popleft()
        elif self._failure is not None:
            raise self._failure
        elif (next_records := next(self._batches, None)) is not None:
            records, first_needed = next_records, []
        else:
            return False
        pipeline.push_selection(self._shards.select(records, self._whole_files), self._whole_files)
        for number in first_needed:
            del self._wanted[number]
            self._early.pop(number, None)
        if self._whole_files and self._shards.uses_cache and not self._shards.is_settled:
            self._look_ahead(min(_BATCHES_AHEAD, _RECORDS_AHEAD // max(len(records), 1) + 1))
            self._copy_ahead()
        return True

    def _look_ahead(self, most_batches: int) -> None:
        for _ in range(min(_BATCHES_A_STEP, most_batches - len(self._coming))):
            if 0 < self._shards.files_lacking <= len(self._wanted):  # No other could turn up.
                return
            try:
                records = None if self._failure else next(self._batches, None)
            except Exception as error:  # It is raised in its turn.
                records, self._failure = None, error
            if records is None:
                return
            lacking = {}
            with contextlib.suppress(IndexError):
                lacking = self._shards.copies_lacking(records)
            self._coming.append((records, [n for n in lacking if n not in self._wanted]))
            self._wanted |= lacking

    def _copy_ahead(self) -> None:
        """A copy that fails here is tried again, and reported, when its batch is selected."""
        running = sum(not early.making.ready() for early in self._early.values())
        room = self._shards.room_ahead() - sum(early.size for early in self._early.values())
        for number, size in self._wanted.items():
            if number in self._early:
                continue
            if running >= DOWNLOADS_AT_ONCE or size > room:
                return
            self._early[number] = _Early(size, ReadAhead([number], self._shards.copy, depth=1))
            running, room = running + 1, room - size

    def close(self) -> None:
        while self._early:
            self._early.popitem()[1].making.close()
