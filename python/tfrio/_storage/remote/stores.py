"""Requests to any file system that fsspec knows. `clouds` and `web` know some of them better."""

from __future__ import annotations

import asyncio
import errno
import os
import re
import sys
import threading
import weakref
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

from ... import _os
from ..._extras import require
from ..sources import Options, Refused
from ..urls import beside, split_url
from .retries import Retries

T = TypeVar("T")
Request = Callable[..., Coroutine[Any, Any, T]]

_TAGS = ("generation", "ETag", "etag", "xet_hash")
_TIMES = ("CRC", "mtime", "LastModified", "last_modified", "modify", "updated", "created")
_STALLS_A_LONG_REQUEST = 10  # A listing or a part of an upload shows nothing until it is done.

# Never freed: a forked child that finalised one would close connections that its parent uses.
_async_file_systems: dict[int, Any] = {}


def _leave_to_the_parent() -> None:
    """The thread of fsspec's loop is gone in a child, and whatever waited for it would hang."""
    if _async_file_systems:
        sys.modules["fsspec.asyn"].reset_lock()  # Older versions do not do this themselves.
        for finalizer, entry in weakref.finalize._registry.copy().items():  # type: ignore[attr-defined]
            if id(entry.weakref()) in _async_file_systems:
                finalizer.atexit = False


_os.after_fork(_leave_to_the_parent)


class Status(NamedTuple):
    size: int | None
    tag: str | None  # What the server changes when the content changes.
    serves_ranges: bool = True
    head: bytes | None = None
    is_web_page: bool = False
    modified: float | None = None


Entries = dict[str, Status | bool]  # Each name's status if listed, else whether it is a folder.


class Body(NamedTuple):
    """A reply. It may start before the range that was asked for, and end after it."""

    status: Status
    start: int
    read: Callable[[], Awaitable[bytes]]  # Gives b"" at the end.
    close: Callable[[], object]


class Store:
    """One file system, for any URL on it. It pickles, and connects anew in each process."""

    package = "fsspec"  # What to install for it.
    lists_every_file = True
    writes_whole = False  # Whether a file appears whole or not at all.
    replacing_deletes = False  # Whether writing over a file takes the `right_to_delete`.
    right_to_delete = "the right to delete"

    def __init__(self, url: str, options: Options) -> None:
        self.url = url
        self.options = dict(options or {})
        self.commits: dict[tuple[str, ...], str] = {}  # Of each repository, where there are such.
        self._shared: dict[object, Any] = {}  # By process, as is each thread's own.
        self._per_thread = threading.local()
        self._uploaded = require("fsspec", self.package).Callback()

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.url, self.options), {"commits": self.commits}

    @property
    def fs(self) -> Any:
        own: dict[Any, Any] = vars(self._per_thread)
        fs = own.get(_os.process, self._shared.get(_os.process))
        if fs is None:
            fs = self._connect()
            if fs.async_impl:
                self._shared[_os.process] = _async_file_systems[id(fs)] = fs
            else:  # These need not be safe among threads.
                own[_os.process] = fs
        return fs

    def _connect(self) -> Any:
        return require("fsspec.core").url_to_fs(self.url, **self.options)[0]

    def writer(self) -> Store:
        return self

    def call(self, request: Request[T], url: str, *arguments: Any, quick: bool = False) -> T:
        """Make a request about `url` until it succeeds."""
        retries = Retries(url, self.options)
        stalls = 1 if quick else _STALLS_A_LONG_REQUEST
        while True:
            try:
                future = self.submit(request, url, *arguments)
                return retries.wait(future, lambda: self._uploaded.value, stalls)
            except Exception as error:
                failure = error
            retries.pause_or_raise(failure)

    def submit(self, request: Request[T], *arguments: Any) -> Future[T]:
        """Start a request on fsspec's loop. A file system without one runs it here and now."""
        if self.fs.async_impl:
            return asyncio.run_coroutine_threadsafe(request(*arguments), self.fs.loop)
        future: Future[T] = Future()
        try:
            request(*arguments).send(None)
        except StopIteration as done:
            future.set_result(done.value)
        except Exception as error:
            future.set_exception(error)
        return future

    async def status(self, url: str) -> Status | None:
        """What is at `url`; `None` for a folder."""
        self.fs.invalidate_cache()
        info = await self._info(self._path(url))
        return None if info["type"] == "directory" else _status(info, _TAGS + _TIMES)

    async def _info(self, path: str) -> Any:
        return await self._call("info", path)

    async def list(self, folder: str) -> Entries:
        path = self._path(folder).rstrip("/")
        self.fs.invalidate_cache()
        entries: Entries = {}
        for info in await self._infos(path):
            parent, _, name = info["name"].rstrip("/").rpartition("/")
            if parent.strip("/") != path.strip("/"):
                continue  # The folder's own placeholder, or a file of the folder's name.
            if info["type"] == "directory" or info["name"].endswith("/"):
                entries.setdefault(name, True)
            else:
                status = _status(info, _TAGS)  # Listings round times, so those would not compare.
                entries[name] = status if status.tag else False
        return entries

    async def _infos(self, folder: str) -> Any:
        return await self._call("ls", folder, detail=True)

    async def open(self, url: str, wanted: Status, start: int, end: int | None) -> Body:
        """A range of the `wanted` version, if the store can be asked for one."""
        pieces = [await self._call("cat_file", self._path(url), start=start, end=end)]
        if end is not None and len(pieces[0]) > end - start:
            raise Refused(errno.EIO, "the file system ignores ranges, or inflates what is stored")
        status = await self.status(url)  # Afterwards, so that a change before it shows.
        if status is None:
            raise FileNotFoundError(url)

        async def read() -> bytes:
            return bytes(pieces.pop()) if pieces else b""

        return Body(status, start, read, pieces.clear)

    async def write(self, url: str, data: bytes) -> None:
        await self._publish(url, lambda path: self._call("pipe_file", path, data))

    async def upload(self, url: str, local_path: str) -> None:
        options = self._upload_options(os.path.getsize(local_path))
        await self._publish(url, lambda path: self._call("put_file", local_path, path, **options))

    def _upload_options(self, size: int) -> dict[str, Any]:
        return {"callback": self._uploaded} if self.fs.async_impl else {}

    async def copy(self, url: str, original: str) -> None:
        """Unlike a move, this can safely be tried again."""
        await self._publish(url, lambda path: self._call("cp_file", self._path(original), path))

    async def remove(self, url: str) -> None:
        await self._call("rm_file", self._path(url))

    async def _publish(self, url: str, put: Callable[[str], Awaitable[object]]) -> None:
        path = self._path(url)
        if self.writes_whole:
            await put(path)
            return
        partial = self._path(beside(url, f".{os.urandom(6).hex()}.partial"))
        await self._call("makedirs", self.fs._parent(path), exist_ok=True)
        await put(partial)
        await self._call("mv_file" if self.fs.async_impl else "mv", partial, path)

    def _path(self, url: str) -> str:
        return str(self.fs._strip_protocol(re.sub(r"^(\w+::)+", "", split_url(url)[0])))

    async def _call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        if self.fs.async_impl:
            return await getattr(self.fs, "_" + method)(*arguments, **keywords)
        return getattr(self.fs, method)(*arguments, **keywords)


class ObjectStore(Store):
    writes_whole = True


def connected(kind: Any, url: str, options: Mapping[str, Any], **defaults: Any) -> Any:
    """A file system with our `defaults`, beneath the user's `options` and fsspec's own files."""
    options = {**kind._get_kwargs_from_urls(url), **options}
    options = require("fsspec.config").apply_config(kind, options)
    nested = {k: v | (options.get(k) or {}) for k, v in defaults.items() if isinstance(v, dict)}
    return kind(**{**defaults, **options, **nested})


def tag_in(info: Mapping[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((str(info[key]).strip('"') for key in keys if info.get(key)), None)


def _status(info: Mapping[str, Any], tags: tuple[str, ...]) -> Status:
    times = (info[key].timestamp() for key in _TIMES if hasattr(info.get(key), "timestamp"))
    return Status(info["size"], tag_in(info, tags), modified=next(times, None))
