"""Saving the indexes of a whole data set."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any, NamedTuple

from .. import _core
from .._errors import StaleIndexError, TFRecordError
from .._faults import warn
from .._storage.files import Files, Settings
from .._storage.paths import is_url, write_file
from .._storage.sources import Options, Source, local_name
from .._storage.urls import inside, public
from .._threads import ReadAhead
from .index import blaming, check_format, identity_of, scan_offsets
from .sampling import sampled_spec
from .saved import FOLDER, SUFFIXES, base_name, checked_offsets, locate
from .tables import Table, build_tables


class IndexResult(NamedTuple):
    path: str
    index_path: str
    records: int | None
    status: str  # "written", "fresh" or "failed"
    error: Exception | None = None


def write_indexes(
    paths: Any,
    *,
    key: str | Iterable[str] | None = None,
    lists: str | Iterable[str] | None = None,
    force: bool = False,
    directory: str | os.PathLike[str] | None = None,
    format: str = "binary",
    threads: int | None = None,
    compression: str | None = "auto",
    max_record_bytes: int = 2**31,
    storage_options: Options = None,
    progress: Callable[[IndexResult], object] | None = None,
) -> list[IndexResult]:
    """Save an index for each file, in `.tfrio/` beside it or in `directory`.

    With `key`, also save a table for `ExampleReader.find`. Indexes that are fresh are kept, so a
    job that was stopped goes on where it was. A bad file does not stop the others: it gets a
    warning. Each result has `path`, `index_path`, `records`, `status` (`"written"`, `"fresh"` or
    `"failed"`) and `error`; `progress` is called with each, in order.

    >>> [(result.records, result.status) for result in tfrio.write_indexes("train.tfrecord")]
    [(100, 'written')]
    """
    check_format(format)
    settings = Settings(compression, threads=threads, max_record_bytes=max_record_bytes)
    files = Files.at(paths, settings._replace(storage_options=storage_options))
    folder = (
        None
        if directory is None
        else str(directory)
        if is_url(directory)
        else local_name(directory)
    )
    check_names(files.sources, folder)
    tables = [*_tables("key", key), *_tables("list", lists)]
    if tables:
        sampled_spec(files, [table.key for table in tables])  # Refuses a key that is not there.

    def index(source: Source) -> IndexResult:
        return _Job(files, source, folder, force).run(format, tables)

    pending = ReadAhead(files.sources, index, threads=files.threads, depth=16 * files.threads)
    with closing(pending):
        return reported(pending, progress)


def reported(
    outcomes: Iterable[IndexResult], progress: Callable[[IndexResult], object] | None
) -> list[IndexResult]:
    results = []
    for result in outcomes:
        if result.error is not None:
            warn(f"a file was not indexed: {result.error}")
        if progress is not None:
            progress(result)
        results.append(result)
    return results


def _tables(kind: str, keys: str | Iterable[str] | None) -> list[Table]:
    return [Table(kind, key) for key in ([keys] if isinstance(keys, str) else keys or ())]


def check_names(sources: list[Source], folder: object) -> None:
    """Each file needs a place of its own for its index."""
    owners: dict[str, Source] = {}
    for source in sources:
        if source.identity() is None:
            raise TypeError(f"{source.name} has no folder to save an index in; use build_index")
        owner = owners.setdefault(base_name(source), source)
        if folder is not None and owner.identity() != source.identity():
            raise ValueError(f"{owner.name} and {source.name} would share one index in {folder}")


class _Job:
    def __init__(self, files: Files, source: Source, directory: str | None, force: bool) -> None:
        self._files, self._source, self._directory = files, source, directory
        self._wrote = force

    def run(self, format: str, tables: list[Table]) -> IndexResult:
        source, name = self._source, base_name(self._source) + SUFFIXES[format]
        folder = self._directory or os.path.join(os.path.dirname(source.name), FOLDER)
        shown = public(inside(folder, name)) if is_url(folder) else os.path.join(folder, name)
        try:
            identity = identity_of(source)
            offsets = self._offsets(name, format, identity)
            if stale := [table for table in tables if not self._is_fresh(table, identity)]:
                built = blaming(source, build_tables, self._files.only(source), stale, len(offsets))
                for table in stale:
                    self._save(base_name(source) + table.suffix, built[table].image())
        except (TFRecordError, OSError) as error:
            return IndexResult(source.name, shown, None, "failed", error)
        return IndexResult(source.name, shown, len(offsets), "written" if self._wrote else "fresh")

    def _offsets(self, name: str, format: str, identity: tuple[int, int]) -> _core.Offsets:
        files, source = self._files, self._source
        # Nothing ties a text index to a compressed file, short of inflating that.
        checkable = format == "binary" or files.compression(source) == "none"
        if (
            checkable
            and not self._wrote
            and (saved := locate(files, source, SUFFIXES[format], self._directory))
        ):
            try:
                offsets = checked_offsets(files, source, saved, identity)
                blaming(saved, offsets.check)
                return offsets
            except StaleIndexError:
                pass
        offsets = scan_offsets(files, source)
        self._save(name, offsets.image() if format == "binary" else offsets.text())
        return offsets

    def _is_fresh(self, table: Table, identity: tuple[int, int]) -> bool:
        # A file that needed a new index has changed, whatever its sampled bytes say.
        if self._wrote or not (
            saved := locate(self._files, self._source, table.suffix, self._directory)
        ):
            return False
        try:
            blaming(saved, table.load(self._files, saved, identity).check)
        except StaleIndexError:
            return False
        return True

    def _save(self, name: str, data: Any) -> None:
        if self._directory is None:
            self._source.write_sibling(f"{FOLDER}/{name}", data)
        else:
            path = (inside if is_url(self._directory) else os.path.join)(self._directory, name)
            write_file(path, data, self._files.settings.storage_options)
        self._wrote = True


def index_state(source: Source) -> str:
    """`"fresh"`, `"stale"` or `"none"`, for the index beside a file."""
    files, state = Files([source], Settings()), "none"
    for suffix in SUFFIXES.values():
        if saved := locate(files, source, suffix, None):
            try:
                checked_offsets(files, source, saved, identity_of(source))
                return "fresh"
            except StaleIndexError:
                state = "stale"
    return state
