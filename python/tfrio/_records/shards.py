"""Random access: gives each of a reader's files its offsets and a local copy, when first needed."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from .. import _core, _os
from .._arrays import Int64s
from .._errors import FileChangedError, StaleIndexError
from .._storage.files import Files
from .._storage.names import LOOKUPS_IN_FLIGHT
from .._threads import map_on_threads
from .copies import Copy, HeldCopies, indexed_copy, make_copy
from .index import FRAME_OVERHEAD, Scan, blaming, content_size, identity_of, scan_offsets
from .saved import saved_offsets
from .seeking import SPACING, needs_points, read_by_points
from .tables import SEEK_POINTS

DOWNLOADS_AT_ONCE = 4
_FREE_REQUESTS = 32  # So many records of a remote file are "a few", whatever its size.
_REQUEST_BYTES = 256 << 10  # A download brings about so much in the time that a request costs.
_SEEK_BYTES = 4 * SPACING  # Seeks at this rate cost about a quarter of inflating the whole file.


class Shards:
    """Shared by a reader and its slices, and safe among threads.

    `counts`, if known from elsewhere, spare opening files before their records are needed.
    """

    def __init__(
        self,
        files: Files,
        counts: list[int] | None = None,
        identities: dict[int, tuple[int, int]] | None = None,
        are_declared: bool = False,
        built_tables: dict[tuple[int, str], _core.Lists] | None = None,
    ) -> None:
        self.files = files
        self.are_declared = are_declared  # Whether metadata gave the counts.
        self.built_tables = built_tables or {}  # They are pickled, to spare each worker a pass.
        self.list_tables = dict(self.built_tables)  # By file and key; saved ones too.
        self._counts = counts
        self._identities = dict(identities or {})
        self._offsets: dict[int, _core.Offsets] = {}
        self._inherited: dict[int, _core.Offsets] = {}  # Of files that are not open here yet.
        self._attached: set[int] = set()  # The catalog has their bytes.
        self._copied: set[int] = set()  # They are read through the cache.
        self._copies = HeldCopies(files)
        self._releases_copies = False
        self._checked: set[int] = set()  # Read by range, and known to fit their indexes.
        self._points: dict[int, _core.SeekPoints | None] = {}
        self._requests: Counter[int] = Counter()
        self._opened: dict[int, _core.LocalFile] = {}  # Indexed, and not attached yet.
        self._catalog: _core.Catalog | None = None
        self._locks: dict[object, threading.RLock] = {}

    @classmethod
    def joined(cls, parts: list[Shards]) -> Shards:
        """The files of all `parts`, which have the same settings. None is indexed again."""
        if len(parts) == 1:
            return parts[0]
        sources = [source for part in parts for source in part.files.sources]
        counts = [count for part in parts for count in part.counts()]
        whole, first = cls(Files(sources, parts[0].files.settings), counts), 0
        for part in parts:
            with part.lock():
                whole._identities |= {first + n: known for n, known in part._identities.items()}
                whole._inherited |= {first + n: known for n, known in part._offsets.items()}
            first += len(part.files.sources)
        return whole

    def __reduce__(self) -> tuple[Any, ...]:
        # With these, a worker notices data that has changed since its parent numbered it.
        known = self._counts, self._identities, self.are_declared, dict(self.built_tables)
        return Shards, (self.files, *known)

    def lock(self, purpose: str = "files") -> threading.RLock:
        """One for each process: another thread may have held the parent's during a fork."""
        return self._locks.setdefault((_os.process, purpose), threading.RLock())

    def counts(self, download: bool = True, keep: bool = False) -> list[int]:
        """The number of records in each file.

        What must be inflated or fetched to count it stays in the cache, as far as that has room,
        if `download` or `keep` is set.
        """
        if self._counts is None:
            with self.lock():
                self._index_all(range(len(self.files.sources)), download, keep or download)
                self._counts = [len(self._offsets[n]) for n in range(len(self.files.sources))]
        return self._counts

    def identity(self, number: int) -> tuple[int, int]:
        return self._identities.get(number) or identity_of(self.files.sources[number])

    def cached_sizes(self) -> list[int]:
        """The size of each file that random access reaches through the cache."""
        return [
            content_size(self._offsets[n]) if n in self._offsets else source.size()
            for n, source in enumerate(self.files.sources)
            if n in self._copied or source.remote
        ]

    def locate(self, record: int) -> tuple[str, int]:
        """The file and offset of a record that is in range."""
        for number, count in enumerate(self.counts()):  # noqa: B007
            if record < count:
                break
            record -= count
        with self.lock():
            self._index_all([number], True, True)
        return self.files.sources[number].name, self._offsets[number].frame(record)[0]

    def select(
        self,
        records: Int64s | int,
        whole_files: bool = False,
        narrow: Callable[[_core.Selection], None] | None = None,
    ) -> _core.Selection:
        """Raises `IndexError`. Negative numbers count from the end.

        `whole_files` says that the rest of these records' files will be read too. If only parts
        of the records will, `narrow` tells the selection which, before anything is fetched.
        """
        catalog = self._made_catalog()
        is_one = isinstance(records, int)
        pick: Callable[..., _core.Selection] = catalog.select_one if is_one else catalog.select
        if self.is_settled:
            return pick(records)
        with self.lock():
            selection = pick(records)
            numbers = selection.files()
            missing = [number for number in numbers if number not in self._attached]
            self._index_all(missing, True, True)
            if self._releases_copies:
                picks = 1 if isinstance(records, int) else len(records)
                for number in self._copies.turn_to(numbers, picks):
                    catalog.attach(number, self._offsets[number], None)
                    self._attached.discard(number)
            if not missing:
                return selection
            by_range = [] if whole_files else self._cheaper_by_range(selection, not narrow)
            self._attach(catalog, [n for n in missing if n not in by_range])
            for number in by_range:
                catalog.attach(number, self._offsets[number], None)
            selection = pick(records)
        if by_range:
            if narrow:
                narrow(selection)
            self._fetch(selection)
        return selection

    def fetcher(self, plan: _core.Plan | None, may_view: bool) -> Callable[[int], Any]:
        """Reads one record in one call. It gives `None` for one that needs `select` and a job."""
        catalog = self._made_catalog()
        if self._releases_copies:  # That goes by the picks that `select` sees.
            return lambda record: None
        return _core.Fetcher(catalog, plan, self.files.options, may_view).fetch

    @property
    def is_settled(self) -> bool:
        """Whether every file is at hand, and will stay so."""
        return len(self._attached) == len(self.files.sources) and not self._releases_copies

    @property
    def files_lacking(self) -> int:
        return len(self.files.sources) - len(self._attached)

    @property
    def uses_cache(self) -> bool:
        return bool(self._copied)

    def copies_lacking(self, records: Int64s) -> dict[int, int]:
        """The size of each indexed file that these records need from the cache."""
        with self.lock():
            numbers = self._made_catalog().select(records).files()
            lacking = [n for n in numbers if n in self._copied and n not in self._attached]
            return {number: content_size(self._offsets[number]) for number in lacking}

    def room_ahead(self) -> float:
        """How many bytes of copies may be made before they are needed."""
        if not self._releases_copies:
            return float("inf")
        return min(self._copies.bytes_held, self.files.cache.limit // 4)

    def copy(self, number: int) -> Copy:
        """Get an indexed file from the cache. This changes nothing here, so it takes no lock."""
        source = self.files.sources[number]
        if not source.remote:
            self._check_identity(number)
        copy = indexed_copy(
            self.files, source, content_size(self._offsets[number]), self._copies.pin
        )
        self._check_identity(number)  # After a download, this takes no request.
        return copy

    def _check_identity(self, number: int) -> None:
        source = self.files.sources[number]
        if identity_of(source) == self._identities[number]:
            return
        if source.remote:  # A reader sees one version of it, so the index was taken on trust.
            message = "its index was made from other data; build it again with `tfrio index`"
            raise StaleIndexError(message, path=source.name)
        raise FileChangedError("the file has changed since it was indexed", path=source.name)

    def _attach(self, catalog: _core.Catalog, numbers: list[int]) -> None:
        copied = [number for number in numbers if number in self._copied]
        copies = map_on_threads(self.copy, copied, self._threads_for(copied))
        for number, copy in zip(copied, copies, strict=True):
            if self.files.sources[number].identity() is not None:  # Or none could find it again.
                self._copies.add(number, copy)
            self._opened[number] = copy.file
        self._releases_copies = self._copies.is_tight
        for number in numbers:
            catalog.attach(number, self._offsets[number], self._opened.pop(number))
            self._attached.add(number)

    def _threads_for(self, numbers: list[int]) -> int:
        is_remote = any(self.files.sources[number].remote for number in numbers)
        return DOWNLOADS_AT_ONCE if is_remote else self.files.threads

    def _cheaper_by_range(self, selection: _core.Selection, whole_records: bool) -> list[int]:
        """The files whose requests or seeks so far, with these, cost less than a copy."""
        files, cheaper = self.files, []
        for number, count in selection.absent().items():
            source, offsets = files.sources[number], self._offsets[number]
            if number not in self._copied or not source.serves_ranges():
                continue
            size = content_size(offsets)
            is_raw = source.remote and size == source.size()
            self._requests[number] += count
            requests = self._requests[number]
            few = (
                max(_FREE_REQUESTS, size // (4 * _REQUEST_BYTES))
                if is_raw
                else size // _SEEK_BYTES + 1
            )
            is_worthwhile = requests <= few and not (whole_records and requests > len(offsets) // 2)
            if not is_worthwhile and size <= files.cache.limit:
                continue
            if (is_raw or self._seek_points(number)) and not files.cached(source):
                cheaper.append(number)
        # A reader sees one version of a remote file, and a local one may change at any time.
        unchecked = [number for number in cheaper if number not in self._checked]
        map_on_threads(self._check_identity, unchecked, LOOKUPS_IN_FLIGHT)
        self._checked.update(number for number in unchecked if files.sources[number].remote)
        return [
            n
            for n in cheaper
            if self._points.get(n) or files.compression(files.sources[n]) == "none"
        ]

    def _seek_points(self, number: int) -> _core.SeekPoints | None:
        """A seek passes by the stream's own checksum, so it needs the record's."""
        files, source = self.files, self.files.sources[number]
        source.check_unchanged()
        if number not in self._points:
            is_usable = files.settings.verify and needs_points(files, source)
            self._points[number] = SEEK_POINTS.saved(files, source) if is_usable else None
        return self._points[number]

    def _fetch(self, selection: _core.Selection) -> None:
        limit = self.files.settings.max_record_bytes + FRAME_OVERHEAD  # The core refuses more.
        requests: dict[int, Any] = {}
        seeks: dict[int, Any] = {}
        for position, number, offset, size in selection.unread():
            source, points = self.files.sources[number], self._points.get(number)
            if size <= limit and points:
                seeks[position] = source, points, offset, size
            elif size <= limit:
                requests[position] = source, offset, size
        frames = map_on_threads(
            lambda seek: read_by_points(*seek), [*seeks.values()], self.files.threads
        )
        if requests:
            from .._storage.remote.files import read_ranges

            frames += read_ranges(requests.values())
        for position, frame in zip([*seeks, *requests], frames, strict=True):
            selection.supply(position, frame)

    def _made_catalog(self) -> _core.Catalog:
        if self._catalog is None:
            with self.lock():
                if self._catalog is None:
                    catalog = _core.Catalog(self.counts())
                    self._attach(catalog, list(self._opened))
                    self._catalog = catalog
        return self._catalog

    def _index_all(self, numbers: Iterable[int], download: bool, keep: bool) -> None:
        sources = self.files.sources
        numbers = [number for number in numbers if number not in self._offsets]
        is_remote = any(sources[number].remote for number in numbers)

        def load(number: int) -> _core.Offsets | None:
            offsets = self._load(number)
            if offsets is None and sources[number].remote and not download:
                raise TypeError(
                    f"{sources[number].name} has no index, so its length would take a download: "
                    "save one with tfrio.write_indexes or `tfrio index`, or iterate over the reader"
                )
            return offsets

        unindexed = []
        saved = map_on_threads(load, numbers, LOOKUPS_IN_FLIGHT if is_remote else 1)
        for number, offsets in zip(numbers, saved, strict=True):
            if offsets is None:
                unindexed.append(number)
            else:
                self._accept(number, offsets)
        kept: list[int] = []
        scanned = map_on_threads(
            lambda number: self._scan(number, kept if keep else None),
            unindexed,
            self._threads_for(unindexed),
        )
        for number, offsets in zip(unindexed, scanned, strict=True):
            self._accept(number, offsets)

    def _load(self, number: int) -> _core.Offsets | None:
        """Open a file, and get its saved index if it has one."""
        source = self.files.sources[number]
        if not source.repeatable:
            source.size()  # Raises the TypeError that says why not.
        if plain := self.files.open_plain(source):
            self._opened[number] = plain
        file, inherited = self._opened.get(number), self._inherited.get(number)
        if inherited is None or (file and (file.size, file.fingerprint) != inherited.identity):
            return saved_offsets(self.files, number, file)
        return inherited

    def _scan(self, number: int, kept: list[int] | None) -> _core.Offsets:
        """Index a file. Given `kept`, running totals of what is cached, cache it too if it fits."""
        files, source = self.files, self.files.sources[number]
        if number in self._opened or source.identity() is None:
            return scan_offsets(files, source, self._opened.get(number))
        entry = files.cached(source)
        if not entry and (kept is None or (kept and kept[-1] >= files.cache.limit)):
            return scan_offsets(files, source)
        scan = Scan(files, source)
        copy = make_copy(files, source, scan.content)
        if kept is not None:
            kept.append(copy.file.size + sum(kept[-1:]))
        if not scan.ends:  # It was in the cache already.
            scan.ends.append(scan_offsets(files, source, copy.file).bounds()[1:])
        return scan.offsets()

    def _accept(self, number: int, offsets: _core.Offsets) -> None:
        source = self.files.sources[number]
        name = source.name
        if self._identities.setdefault(number, offsets.identity) != offsets.identity:
            raise FileChangedError("the file has changed since the reader was made", path=name)
        if self._counts is not None and len(offsets) != self._counts[number]:
            message = f"the file has {len(offsets)} records, and should have {self._counts[number]}"
            raise StaleIndexError(message, path=name)
        self._offsets[number] = offsets
        if number not in self._opened:
            self._copied.add(number)
            self._copies.expect(number, blaming(source, content_size, offsets))
            self._releases_copies = self._copies.is_tight
