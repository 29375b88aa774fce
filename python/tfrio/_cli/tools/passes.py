"""Whole passes over files, for the command."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import TypeVar

from ... import _core
from ..._errors import ParseError, TFRecordError
from ..._reading.readers import RecordReader
from ..._records.sampling import sampled_spec
from ..._records.streaming import jobs_in_order
from ..._storage.files import Files, Settings
from ..._storage.sources import Source
from ..._threads import ReadAhead, thread_count

T = TypeVar("T")
Advance = Callable[[int], None]

_BATCH_BYTES = 1 << 21
_MOST_BATCH_RECORDS = 8192
_BLIND_BATCH_RECORDS = 128


def sound_jobs(
    files: Files, plan: _core.Plan | None = None, batch_size: int | None = None
) -> Iterator[_core.Job]:
    """Raises at the first fault."""
    with contextlib.closing(jobs_in_order(files, plan, batch_size, files.threads)) as jobs:
        for job in jobs:
            if job.error is not None:
                raise files.error(job.error)
            yield job


def batch_size_for(sources: list[Source]) -> int:
    """A number of records that takes a few megabytes, going by the first ones."""
    if not all(source.repeatable for source in sources):
        return _BLIND_BATCH_RECORDS
    with RecordReader(sources) as reader:
        largest = max(map(len, itertools.islice(reader, 16)), default=0)
    return max(min(_BATCH_BYTES // (largest + 1), _MOST_BATCH_RECORDS), 1)


def count_records(source: Source, advance: Advance, may_download: bool = True) -> int | None:
    """From the index or the headers if it can, and never through the cache."""
    from ..._records.indexing import index_state

    files = Files([source], Settings(threads=1, verify=False))
    if source.repeatable and (files.is_plain(source) or index_state(source) == "fresh"):
        with RecordReader([source]) as reader:
            records = len(reader)
        advance(records)
        return records
    if source.remote and not may_download:
        return None
    records = 0
    for job in sound_jobs(files):
        records += len(job)
        advance(len(job))
    return records


def each_file(
    sources: list[Source], work: Callable[[Source], T], threads: int | None = None
) -> Iterator[tuple[Source, T | TFRecordError | OSError]]:
    """`work` on several files at once, in order. One file's error does not stop the others."""

    def attempt(source: Source) -> tuple[Source, T | TFRecordError | OSError]:
        try:
            return source, work(source)
        except (TFRecordError, OSError) as error:
            return source, error

    threads = min(thread_count(threads), len(sources))
    if threads == 1:  # In this thread, Ctrl-C does not have to wait for the end of a file.
        yield from map(attempt, sources)
        return
    with contextlib.closing(ReadAhead(sources, attempt, threads=threads, depth=64)) as results:
        yield from results


def check_keys(sources: list[Source], keys: list[str] | None) -> None:
    """A key that the first records lack is most likely a typing error."""
    try:
        sampled_spec(Files(sources, Settings()), keys or [])
    except ParseError as error:
        raise ValueError(f"{error.key!r}: {str(error).partition(' For a rare key')[0]}") from None
