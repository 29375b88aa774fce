"""Random access: gives each of a reader's files its offsets and a local copy, when first needed."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable
from typing import Any

from . import _core
from ._arrays import Int64s
from ._compression import StreamDamage
from ._errors import CorruptRecordError, FileChangedError, StaleIndexError
from ._files import Files
from ._index import identity_of, scan_offsets
from ._saved import saved_offsets
from ._streaming import Jobs, run
from ._threads import ReadAhead


class Shards:
    """Shared by a reader and its slices, and safe among threads.

    `counts`, if known from elsewhere, spare opening files before their records are needed.
    """

    def __init__(
        self,
        files: Files,
        counts: list[int] | None = None,
        identities: dict[int, tuple[int, int]] | None = None,
    ) -> None:
        self.files = files
        self._counts = counts
        self._identities = dict(identities or {})
        self._offsets: dict[int, _core.Offsets] = {}
        self._attached: set[int] = set()
        self._opened: dict[int, _core.LocalFile] = {}  # Indexed, and not attached yet.
        self._catalog: _core.Catalog | None = None
        self._locks: dict[int, threading.RLock] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # With these, a worker notices data that has changed since its parent numbered it.
        return Shards, (self.files, self._counts, self._identities)

    def _lock(self) -> threading.RLock:
        """One for each process: another thread may have held the parent's during a fork."""
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def counts(self, download: bool = True) -> list[int]:
        """The number of records in each file."""
        if self._counts is None:
            with self._lock():
                self._index_all(range(len(self.files.sources)), download)
                self._counts = [len(self._offsets[n]) for n in range(len(self.files.sources))]
        return self._counts

    def fingerprint(self) -> str:
        """A digest of the files' sizes and sampled bytes. Saved loader states hold it."""
        crc = 0
        for number, source in enumerate(self.files.sources):
            size, sampled = self._identities.get(number) or identity_of(source)
            crc = _core.crc32c(size.to_bytes(8, "little") + sampled.to_bytes(4, "little"), crc)
        return f"{crc:08x}"

    def check_full_shuffle(self) -> None:
        """Raise if all files cannot be at hand at once."""

    def locate(self, record: int) -> tuple[str, int]:
        """The file and offset of a record that is in range."""
        for number, count in enumerate(self.counts()):  # noqa: B007
            if record < count:
                break
            record -= count
        with self._lock():
            self._index_all([number], True)
        return self.files.sources[number].name, self._offsets[number].frame(record)[0]

    def select(self, records: Int64s | int) -> _core.Selection:
        """Raises `IndexError`. Negative numbers count from the end."""
        catalog = self._catalog or self._make_catalog()
        pick: Any = catalog.select_one if isinstance(records, int) else catalog.select
        selection: _core.Selection = pick(records)
        if len(self._attached) == len(self.files.sources):
            return selection
        with self._lock():
            missing = [number for number in selection.files() if number not in self._attached]
            self._index_all(missing, True)
            for number in missing:
                catalog.attach(number, self._offsets[number], self._local_file(number))
                self._attached.add(number)
            selection = pick(records)
        return selection

    def jobs(
        self, batches: Iterable[Int64s], plan: _core.Plan | None, threads: int, prefetch: int
    ) -> Jobs:
        """A job for each array of record numbers, made ahead on native threads."""
        return run(
            _SelectionFeed(self, batches),
            _core.Pipeline(plan, self.files.options, 1, None, threads, prefetch),
        )

    def _make_catalog(self) -> _core.Catalog:
        with self._lock():
            if self._catalog is None:
                catalog = _core.Catalog(self.counts())
                for number in list(self._opened):
                    catalog.attach(number, self._offsets[number], self._opened.pop(number))
                    self._attached.add(number)
                self._catalog = catalog
            return self._catalog

    def _index_all(self, numbers: Iterable[int], download: bool) -> None:
        unindexed = [n for n in numbers if n not in self._offsets and not self._load(n)]
        for number in unindexed:
            if (source := self.files.sources[number]).remote and not download:
                raise TypeError(
                    f"{source.name} has no index, so its length would take a download: save one "
                    "with tfrio.write_indexes or `tfrio index`, or iterate over the reader"
                )

        def scan(number: int) -> _core.Offsets:
            return scan_offsets(self.files, self.files.sources[number], self._opened.get(number))

        threads = min(self.files.threads, len(unindexed))
        tables = (
            ReadAhead(unindexed, scan, threads=threads, depth=64)
            if threads > 1
            else map(scan, unindexed)
        )
        for number, offsets in zip(unindexed, tables, strict=True):
            self._accept(number, offsets)

    def _load(self, number: int) -> bool:
        """Open a file, and take its saved index if it has one."""
        source = self.files.sources[number]
        if not source.repeatable:
            source.size()  # Raises the TypeError that says why not.
        self.files.seen.check(source)
        if source.local_path is not None and self.files.is_plain(source):
            self._opened[number] = self.files.open_local(source, source.local_path)
        offsets = saved_offsets(self.files, number, self._opened.get(number))
        if offsets is not None:
            self._accept(number, offsets)
        return offsets is not None

    def _accept(self, number: int, offsets: _core.Offsets) -> None:
        name = self.files.sources[number].name
        if self._identities.setdefault(number, offsets.identity) != offsets.identity:
            raise FileChangedError("the file has changed since the reader was made", path=name)
        if self._counts is not None and len(offsets) != self._counts[number]:
            message = f"the file has {len(offsets)} records, and should have {self._counts[number]}"
            raise StaleIndexError(message, path=name)
        self._offsets[number] = offsets

    def _local_file(self, number: int) -> _core.LocalFile:
        if file := self._opened.pop(number, None):
            return file
        source = self.files.sources[number]
        if identity_of(source) != self._identities[number]:
            raise FileChangedError("the file has changed since it was indexed", path=source.name)
        try:
            with self.files.cache.materialise(source, lambda: self.files.content(source)) as entry:
                return self.files.open_local(source, entry.path, entry.fd)
        except StreamDamage as damage:
            raise CorruptRecordError(str(damage), path=source.name) from None


class _SelectionFeed:
    def __init__(self, shards: Shards, batches: Iterable[Int64s]) -> None:
        self._shards, self._batches = shards, iter(batches)

    def ready(self) -> bool:
        return True

    def push(self, pipeline: _core.Pipeline) -> bool:
        records = next(self._batches, None)
        if records is not None:
            pipeline.push_selection(self._shards.select(records))
        return records is not None

    def close(self) -> None:
        pass
