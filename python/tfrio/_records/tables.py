"""The tables beside a file's index: loading saved ones, and building any number in one pass."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from .. import _core
from .._errors import StaleIndexError
from .._faults import warn
from .._features.plan import AsStored, Plan
from .._storage.files import Files
from .._storage.sources import Source
from .._threads import raise_if_stopped
from .index import blaming, identity_of
from .jobs import OnLoss, sound
from .saved import locate, named_directory
from .streaming import jobs_in_order

_CLASSES = {"key": "Keys", "list": "Lists", "seek": "SeekPoints"}  # The last needs `_core.SEEKS`.
_RECORDS_AT_ONCE = 8192
_BYTES_AT_ONCE = 1 << 20


class Table(NamedTuple):
    """Which table of a file is meant."""

    kind: str  # One of `_CLASSES`.
    key: str

    @property
    def tag(self) -> int:
        return _core.crc32c(self.key.encode(), 0)

    @property
    def suffix(self) -> str:
        """It has the key's checksum, so two keys that read alike are still told apart."""
        if self == SEEK_POINTS:
            return ".seeks"
        readable = "".join(c if c.isascii() and c.isalnum() else "_" for c in self.key)[:40]
        return f".{readable}-{self.tag:08x}.{self.kind}s"

    def load(self, files: Files, saved: Source, identity: tuple[int, int]) -> Any:
        """The table in `saved`, or `StaleIndexError`."""
        kind = getattr(_core, _CLASSES[self.kind])
        if (path := saved.local_path) is not None:
            table = blaming(saved, kind.open, os.fsencode(path), files.should_map(path))
        else:
            table = blaming(saved, kind.from_image, b"".join(saved.chunks()))
        if table.identity != identity or table.tag != self.tag:
            command = "tfrio index" + (f" --{self.kind}" if self.key else "")
            why = f"this {self.kind} table was made from other data; build it with `{command}`"
            raise StaleIndexError(why, path=saved.name, key=self.key or None)
        return table

    def saved(self, files: Files, source: Source) -> Any:
        """That of a reader's file, or `None`."""
        directory = named_directory(files)
        if saved := locate(files, source, self.suffix, directory):
            try:
                return self.load(files, saved, identity_of(source))
            except (StaleIndexError, PermissionError) as error:
                if directory is not None:
                    raise
                warn(f"passing over a stale or unreadable index: {error}")
        return None


SEEK_POINTS = Table("seek", "")


def build_tables(
    files: Files,
    wanted: Iterable[Table],
    records: int,
    on_loss: OnLoss | None = None,
    advance: Callable[[int], object] = int,
) -> dict[Table, Any]:
    """Of the only file of `files`, which has so many `records`. Raises `_core.Fault`."""
    identity = identity_of(files.sources[0])
    keys = {table: _core.KeysBuilder() for table in wanted if table.kind == "key"}
    lists = {table: _core.ListsBuilder(table.key) for table in wanted if table.kind == "list"}
    plan = Plan({table.key: AsStored() for table in keys}, packed=True).core if keys else None
    jobs = jobs_in_order(files, plan, _RECORDS_AT_ONCE, 1, most_bytes=_BYTES_AT_ONCE)
    try:
        for job in sound(jobs, on_loss):
            raise_if_stopped()
            columns = job.take_batch(plan) if plan else {}
            for (_, key), of_keys in keys.items():
                of_keys.add(columns[key].values, columns[key].row_splits, job.place(0)[1])
            for of_lists in lists.values():
                of_lists.add(job)
            advance(len(job))
    finally:
        jobs.close()
    built = {table: builder.finish(records, identity) for table, builder in lists.items()}
    return built | {
        table: of.finish(identity, table.key, raise_if_stopped) for table, of in keys.items()
    }
