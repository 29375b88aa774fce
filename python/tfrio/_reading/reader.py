"""What both readers do. A subclass only says what a job's records turn into."""

from __future__ import annotations

import contextlib
import operator
import os
import weakref
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike

from .. import _core, _os
from .._arrays import Int64s, as_integers
from .._datasets.part import Part
from .._errors import CorruptRecordError, LimitError, TruncatedFileError
from .._faults import Loss, loss_of, warn
from .._records.jobs import Jobs, default_prefetch
from .._records.selections import selection_jobs
from .._records.shards import Shards
from .._records.streaming import jobs_in_order
from .._storage.files import Files
from .._wording import counted

Item = TypeVar("Item")
Batch = TypeVar("Batch")
T = TypeVar("T")
R = TypeVar("R", bound="Reader[Any, Any]")
_Generators = weakref.WeakValueDictionary[int, Generator[Any, None, None]]

_MOST_ERRORS = 1000
_PART_RECORDS_AT_ONCE = 32


# `list(reader)` asks for the length first, and forgives only a TypeError. As these are one, it goes
# on to read in order, where `on_error` applies.
class _CorruptLength(CorruptRecordError, TypeError):
    pass


class _TruncatedLength(TruncatedFileError, TypeError):
    pass


class _LimitedLength(LimitError, TypeError):
    pass


_LENGTH_ERRORS: dict[type, type[Exception]] = {
    CorruptRecordError: _CorruptLength,
    TruncatedFileError: _TruncatedLength,
    LimitError: _LimitedLength,
}


def _as_length_error(error: Exception) -> Exception:
    forgiven = _LENGTH_ERRORS.get(type(error), type(error))(*error.args)
    forgiven.__dict__.update(error.__dict__)
    return forgiven


def _end(*generators: Generator[Any, None, None]) -> None:
    for generator in generators:
        with contextlib.suppress(ValueError):  # Another thread is inside it, and will end it.
            generator.close()


class Reader(Generic[Item, Batch]):
    errors: list[Loss]
    """What `on_error` passed over in this process, up to 1,000 entries. Each has `path`, `offset`,
    `bytes_lost`, `cause` and `record`."""

    _features: Any = None

    def __init__(self, files: Files) -> None:
        self._files = files
        self._open_shards: Shards | None = Shards(files)
        self._part: Part | None = None
        self._reset()

    def _reset(self) -> None:
        self.errors = []
        self._strict = self._files.options_with("raise")
        self._iterators: _Generators = weakref.WeakValueDictionary()

    def _batch_plan(self) -> _core.Plan | None:
        raise NotImplementedError

    def _items(self, job: _core.Job) -> Iterable[list[Item]]:
        """The records of a job that had no plan, some at a time."""
        raise NotImplementedError

    def _batch(self, job: _core.Job) -> Batch:
        raise NotImplementedError

    def _batches(self, jobs: Iterator[_core.Job], threads: int) -> Iterator[Batch]:
        return map(self._batch, jobs)

    def __iter__(self) -> Iterator[Item]:
        """The records in order. This streams: it needs no index and no cache."""
        self._check_open()
        return self._each(self._jobs(None, None, 1))

    def _each(self, jobs: Jobs) -> Generator[Item, None, None]:
        return self._iterator(
            jobs, (some for job in self._sound(jobs) for some in self._items(job))
        )

    def batches(self, batch_size: int, *, drop_last: bool = False) -> Iterator[Batch]:
        """The records in order, in batches that run across file ends, read ahead on threads.

        >>> reader = tfrio.ExampleReader("train.tfrecord", features)
        >>> [len(batch["x"]) for batch in reader.batches(64)]
        [64, 36]
        """
        self._check_open()
        if operator.index(batch_size) < 1:
            raise ValueError(f"batch_size must be positive, got {batch_size}")
        threads = self._files.threads
        jobs = self._jobs(self._batch_plan(), int(batch_size), threads)
        return self._batched(jobs, threads, batch_size if drop_last else 0)

    def _batched(self, jobs: Jobs, threads: int, least: int | None) -> Generator[Batch, None, None]:
        def singly() -> Generator[tuple[Batch], None, None]:
            batches = self._batches(self._sound(jobs, least), threads)
            try:
                yield from ((batch,) for batch in batches)
            finally:
                getattr(batches, "close", bool)()

        return self._iterator(jobs, singly())

    def _jobs(self, plan: _core.Plan | None, batch_size: int | None, threads: int) -> Jobs:
        if (part := self._part) is None:
            return jobs_in_order(self._files, plan, batch_size, threads, read_ahead=True)
        size, total = batch_size or _PART_RECORDS_AT_ONCE, len(part)
        batches = (part.records(np.arange(n, min(n + size, total))) for n in range(0, total, size))
        return selection_jobs(self._shards, batches, plan, threads, default_prefetch(threads))

    def _sound(self, jobs: Iterable[_core.Job], least: int | None = 0) -> Iterator[_core.Job]:
        """Notes losses, and raises an error after the good records before it.

        Jobs that found fewer than `least` records are left out. With `None`, there is exactly one
        for each that was asked for, whole or not at all.
        """
        for job in jobs:
            failed = False
            if job.troubled:
                self._note(job.losses)
                failed = job.error is not None
            if least is None:
                if not failed:
                    yield job
            elif len(job) and (len(job) if failed else job.found) >= least:
                yield job
            if failed and job.error is not None:
                raise job.error  # Kept in no variable: that cycle would keep the file mapped.

    def _iterator(
        self, jobs: Jobs, groups: Generator[Iterable[T], None, None]
    ) -> Generator[T, None, None]:
        """What is in `groups`, which are made from `jobs`, until `close` or a fork.

        It then raises, lest it pass for complete.
        """
        owner = _os.process

        def check() -> None:
            if owner is not _os.process:
                raise RuntimeError(
                    "this iterator began in the parent process; make a new one after fork"
                )
            self._check_open()

        def items() -> Generator[T, None, None]:
            try:
                check()
                for group in groups:
                    for item in group:
                        yield item
                        if owner is not _os.process or self._open_shards is None:
                            check()
                self._check_open()
            except _core.Fault as fault:
                raise self._error(fault) from None
            finally:
                _end(groups, jobs)

        self._iterators[id(groups)], self._iterators[id(jobs)] = groups, jobs
        return items()

    def _error(self, fault: _core.Fault) -> Exception:
        return self._files.error(fault, self._features)

    def _note(self, losses: list[_core.Fault]) -> None:
        for fault in losses:
            loss = loss_of(fault, self._files.sources[fault.file or 0].name)
            if len(self.errors) >= _MOST_ERRORS or loss in self.errors:
                continue
            self.errors.append(loss)
            what = f"skipped {counted(loss.bytes_lost, 'byte')} of" if loss.bytes_lost else "in"
            last = " Further losses are not listed." if len(self.errors) == _MOST_ERRORS else ""
            warn(f"{what} {loss.path} at offset {loss.offset}: {loss.cause}.{last}")

    def __len__(self) -> int:
        if self._part is not None:
            return len(self._part)
        try:
            return sum(self._shards.counts(download=False))
        except (CorruptRecordError, LimitError) as error:
            raise _as_length_error(error) from None

    def __bool__(self) -> bool:
        return True  # Or `if reader:` would build an index.

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self: R, index: slice) -> R: ...
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self._select([range(self._count())[index]])
        try:
            return next(iter(self._items(self._one(index))))[0]
        except _core.Fault as fault:
            raise self._error(fault) from None

    def _one(self, index: int) -> _core.Job:
        job = _core.Job(self._shards.select(self._record(index)), None, self._strict)
        if job.troubled:
            raise job.error or job.losses[0]
        return job

    def _record(self, index: int) -> int:
        try:
            index = operator.index(index)
        except TypeError:
            raise TypeError(
                f"a record's number is an integer, not {type(index).__name__}; "
                "read() takes many numbers"
            ) from None
        if not -(2**63) <= index < 2**63:
            raise IndexError(f"record {index} is out of range")
        return index if self._part is None else int(self._part.records(np.array([index]))[0])

    def _records(self, indices: ArrayLike) -> Int64s:
        try:
            places = as_integers(indices, "indices")
        except OverflowError as error:
            raise IndexError(str(error)) from None
        if places.ndim != 1:
            raise ValueError(f"indices must be one-dimensional, got the shape {places.shape}")
        return places if self._part is None else self._part.records(places)

    def read(self, indices: ArrayLike) -> Batch:
        """One batch, in the order given. Repeats and negative indices are allowed.

        >>> tfrio.ExampleReader("train.tfrecord", features).read([5, -1, 5])["label"].tolist()
        [5, 99, 5]
        """
        try:
            selection = self._shards.select(self._records(indices))
            job = _core.Job(selection, self._batch_plan(), self._files.options)
            return self._batch(next(self._sound([job], None)))
        except _core.Fault as fault:
            raise self._error(fault) from None

    def locate(self, index: int) -> tuple[str, int]:
        """The file of a record, and the offset of its header in uncompressed bytes.

        >>> tfrio.RecordReader("train.tfrecord").locate(0)
        ('train.tfrecord', 0)
        """
        record, total = self._record(index), sum(self._shards.counts())
        if not -total <= record < total:
            raise IndexError(f"record {index} is out of range: there are {total}")
        try:
            return self._shards.locate(record % total)
        except _core.Fault as fault:
            raise self._error(fault) from None

    def close(self) -> None:
        """Release the files, and end this reader's iterators. Arrays and views stay valid."""
        self._open_shards = None
        _end(*filter(None, (reference() for reference in self._iterators.valuerefs())))

    def __enter__(self: R) -> R:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check_open(self) -> Shards:
        if self._open_shards is None:
            raise ValueError("the reader is closed")
        return self._open_shards

    @property
    def _shards(self) -> Shards:
        return self._check_open()

    def _count(self) -> int:
        return sum(self._shards.counts()) if self._part is None else len(self._part)

    def _copy(self: R) -> R:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        twin._iterators = weakref.WeakValueDictionary()
        return twin

    def _select(self: R, ranges: Sequence[range]) -> R:
        """A reader over these ranges of this one's records, which must be in range."""
        whole = self._part or Part([range(self._count())])
        twin = self._copy()
        twin._part = Part(piece for places in ranges for piece in whole.within(places))
        return twin

    def _assume_counts(self, counts: list[int]) -> None:
        """Take each file's number of records from metadata. It is checked when the file is read."""
        self._open_shards = Shards(self._files, list(counts))

    def __getstate__(self) -> dict[str, Any]:
        return {"_files": self._files, "_open_shards": self._shards, "_part": self._part}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._reset()

    def __repr__(self) -> str:
        names = [source.name for source in self._files.sources]
        shown = repr(names[0]) if names else "[]"
        if len(names) > 1:
            digest = _core.crc32c(os.fsencode("\0".join(names)), 0)
            shown = f"<{len(names)} files from {shown}, {digest:08x}>"
        features = "" if self._features is None else f", {self._spec_text()}"
        part = "" if self._part is None else str(self._part.ranges)
        return f"tfrio.{type(self).__name__}({shown}{features}){part}"

    def _spec_text(self) -> str:
        return repr(dict(self._features) if isinstance(self._features, dict) else self._features)

    # The hooks below are for `Loader` and the PyTorch classes.

    def _read_ahead(
        self, index_batches: Iterable[Int64s], threads: int, prefetch: int
    ) -> Generator[Batch, None, None]:
        """`map(self.read, index_batches)`, made ahead on native threads."""
        batches = index_batches if self._part is None else map(self._records, index_batches)
        plan, whole = self._batch_plan(), self._part is None
        jobs = selection_jobs(self._shards, batches, plan, max(threads, 1), max(prefetch, 1), whole)
        return self._batched(jobs, threads, None)

    def _file_counts(self) -> list[int]:
        counts = self._shards.counts()
        return counts if self._part is None else self._part.runs(counts)

    def _fingerprint(self) -> str:
        parts = [] if self._part is None else self._part.ranges
        ranges = "".join(f":{part.start}+{part.step}*{len(part)}" for part in parts)
        return self._shards.fingerprint() + ranges

    def _check_full_shuffle(self) -> None:
        self._shards.check_full_shuffle(self._count())

    def _expect_random_access(self) -> None:
        """Call this before `len`, so that counting a compressed file's records also caches it."""
        if self._part is None:
            self._shards.counts(download=False, keep=True)

    def _with_copies(self: R) -> R:
        return self
