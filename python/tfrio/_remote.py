"""Remote files as sources, and the folders that hold them."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from . import _transfers
from ._compression import HEAD_BYTES
from ._retries import call
from ._sources import Chunks, Options, Source
from ._stores import Status, Store
from ._urls import beside, identity, is_http, public, split_url

_LISTING_SECONDS = 5.0  # How long a listing is believed when it lacks a name.


class _Listing(NamedTuple):
    entries: dict[str, Status | bool] | None
    time: float


class Server:
    """What can be done with the URLs of one file system, with retries."""

    _last_write = 0.0  # By any server of this process.

    def __init__(self, url: str, options: Options) -> None:
        self.store = Store.of(url, options)
        self._listings: dict[str, _Listing] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return Server, (self.store.url, self.store.options)

    def status(self, url: str) -> Status | bool:
        """The status of the file at `url`; otherwise whether a folder is there."""
        try:
            return call(self.store, url, lambda: self.store.status(url), quick=True) or True
        except (FileNotFoundError, NotADirectoryError):
            return False

    def entries(self, folder: str) -> dict[str, Status | bool] | None:
        """A new listing of `folder`, or `None` if we may not list it."""
        entries: dict[str, Status | bool] | None
        try:
            entries = call(self.store, folder, lambda: self.store.list(folder))
        except (FileNotFoundError, NotADirectoryError):
            entries = {}
        except PermissionError:
            entries = None
        self._listings[folder] = _Listing(entries, time.monotonic())
        return entries

    def listed(self, url: str) -> RemoteFile:
        """The file at `url`, at the version in its folder's last listing, if that has one."""
        listing = self._listings.get(beside(url, ""))
        status = (listing.entries or {}).get(_base_name(url)) if listing else None
        return RemoteFile(self, url, status if isinstance(status, Status) else None)

    def optional(self, url: str, *, may_list: bool) -> RemoteFile | None:
        """The file at `url`, if we can see one. One listing serves a whole folder."""
        folder, name = beside(url, ""), _base_name(url)
        if not is_http(url):
            listing = self._listings.get(folder)
            oldest = max(time.monotonic() - _LISTING_SECONDS, Server._last_write)
            if listing and listing.time > oldest:
                entries = listing.entries
            else:
                entries = self.entries(folder) if may_list else None
            if entries is not None:
                return None if entries.get(name, True) is True else self.listed(url)
        try:
            status = self.status(url)
        except PermissionError:
            return None
        # Some sites answer any path with a page.
        is_file = isinstance(status, Status) and not status.is_web_page
        return RemoteFile(self, url, status) if is_file else None  # type: ignore[arg-type]

    def write(self, url: str, data: bytes) -> None:
        call(self.store, url, lambda: self.store.write(url, data))
        Server._last_write = time.monotonic()

    def upload(self, url: str, local_path: str) -> None:
        call(self.store, url, lambda: self.store.upload(url, local_path))
        Server._last_write = time.monotonic()

    def remove(self, url: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            call(self.store, url, lambda: self.store.remove(url), quick=True)
        Server._last_write = time.monotonic()


def _base_name(url: str) -> str:
    return split_url(url)[0].rpartition("/")[2]


class RemoteFile(Source):
    """One version of a remote file: the first that was seen."""

    remote = True

    def __init__(self, server: Server, url: str, status: Status | None) -> None:
        self.name = public(url)
        self.server = server
        self.url = url
        self._status = status
        self._counted_size: int | None = None
        # With no version from the server, a cached copy can serve this reader alone.
        self._own_tag = os.urandom(8).hex()

    @property
    def status(self) -> Status:
        if self._status is None:
            store = self.server.store
            self._status = call(store, self.url, lambda: store.status(self.url), quick=True)
        if self._status is None:
            raise IsADirectoryError(f"{self.name} is a folder")
        return self._status

    @property
    def serves_ranges(self) -> bool:
        return self.status.serves_ranges

    def size(self) -> int:
        if self.status.size is not None:
            return self.status.size
        if self._counted_size is None:
            self._counted_size = sum(map(len, self.chunks()))
        return self._counted_size

    def version(self) -> str:
        return f"{self.status.size}:{self.status.tag or self._own_tag}"

    def identity(self) -> str:
        return identity(self.url, self.server.store.options)

    def read_range(self, offset: int, size: int) -> bytes:
        if self.status.head is not None and offset + size <= HEAD_BYTES:
            return self.status.head[offset : offset + size]
        return read_ranges([(self, offset, size)])[0]

    def chunks(self) -> Chunks:
        yield from _transfers.download(self._range(0, self.status.size))

    def sibling(self, relative: str) -> Source | None:
        return self.server.optional(beside(self.url, relative), may_list=True)

    def _range(self, start: int, end: int | None) -> _transfers.Range:
        size = self.status.size
        if size is not None and end is not None:
            start, end = min(start, size), min(end, size)
        return _transfers.Range(self.server.store, self.url, self.status, start, end)


def read_ranges(ranges: Iterable[tuple[RemoteFile, int, int]]) -> list[bytes]:
    """`file.read_range(offset, size)` for each, with many requests in flight."""
    return _transfers.read_ranges(file._range(start, start + size) for file, start, size in ranges)


class RemoteTree:
    """The `_paths.Tree` of one server. Its paths lack the URL's query, which is added here."""

    def __init__(self, url: str, options: Options) -> None:
        self.lists_every_file = not is_http(url)
        self._server = Server(url, options)
        self._rest = split_url(url)[1]

    def find(self, path: str) -> Source | bool:
        url = path + self._rest
        status = self._server.status(url)
        return RemoteFile(self._server, url, status) if isinstance(status, Status) else status

    def entries(self, folder: str) -> Mapping[str, bool] | None:
        entries = self._server.entries(folder + self._rest)
        return None if entries is None else {name: it is True for name, it in entries.items()}

    def listed(self, path: str) -> Source:
        return self._server.listed(path + self._rest)

    def is_hidden_file(self, path: str) -> bool:
        return self._server.optional(path + self._rest, may_list=False) is not None
