"""Single requests to a remote file system through fsspec. `retries` repeats them.

fsspec's own `open` and `cat_file` do not suffice for reading: they check neither the length of a
reply nor its version, s3fs's resumes a download across a replacement, and the HTTP ones take a
whole file for the range asked and report any failure as a missing file. So for S3 and HTTP we use
fsspec's session, with its credentials and options, and look at each reply ourselves.
"""

from __future__ import annotations

import asyncio
import errno
import os
import re
import threading
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

from ... import _os
from ..._extras import require
from ..compression import HEAD_BYTES, PIECE_BYTES
from ..urls import beside, is_http, split_url

T = TypeVar("T")

_PACKAGES = {
    "s3": ("s3fs", "s3"),
    "s3a": ("s3fs", "s3"),
    "gs": ("gcsfs", "gcs"),
    "gcs": ("gcsfs", "gcs"),
    "http": ("aiohttp", "remote"),
    "https": ("aiohttp", "remote"),
}
_OBJECT_STORES = {"s3", "s3a", "gs", "gcs", "abfs", "abfss", "az", "oss", "oci"}
_TAGS = ("generation", "ETag", "etag")
_TIMES = ("CRC", "mtime", "LastModified", "last_modified", "modify", "updated", "created")

# Never freed: a forked child that finalised one would close connections that its parent uses.
_async_file_systems: dict[int, Any] = {}


class Status(NamedTuple):
    size: int | None
    tag: str | None  # What the server changes when the content changes.
    serves_ranges: bool = True
    head: bytes | None = None
    is_web_page: bool = False
    modified: float | None = None


class Body(NamedTuple):
    """A reply. It may start before the range that was asked for, and end after it."""

    status: Status
    start: int
    read: Callable[[], Awaitable[bytes]]  # Gives b"" at the end.
    close: Callable[[], object]


class Refused(OSError):
    """An answer that asking again would not change."""


class Store:
    """One file system, for any URL on it. It pickles, and connects anew in each process."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self.url = url
        self.options = options
        self.protocol = url.partition(":")[0].lower()
        self._shared: dict[object, Any] = {}  # By process, as is each thread's own.
        self._per_thread = threading.local()

    @staticmethod
    def of(url: str, options: Mapping[str, Any] | None) -> Store:
        kind = _Http if is_http(url) else _S3 if url.startswith(("s3://", "s3a://")) else Store
        return kind(url, dict(options or {}))

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.url, self.options)

    @property
    def fs(self) -> Any:
        own: dict[Any, Any] = vars(self._per_thread)
        fs = own.get(_os.process, self._shared.get(_os.process))
        if fs is None:
            if self.protocol in _PACKAGES:
                require(*_PACKAGES[self.protocol])
            fs = require("fsspec", "remote").url_to_fs(self.url, **self.options)[0]
            if fs.async_impl:
                _async_file_systems[id(fs)] = fs
                self._shared[_os.process] = fs
            else:  # These need not be safe among threads.
                own[_os.process] = fs
        return fs

    def submit(self, request: Callable[[], Coroutine[Any, Any, T]]) -> Future[T]:
        """Start a request on fsspec's loop. A file system without one runs it here and now."""
        if self.fs.async_impl:
            return asyncio.run_coroutine_threadsafe(request(), self.fs.loop)
        future: Future[T] = Future()
        try:
            request().send(None)
        except StopIteration as done:
            future.set_result(done.value)
        except Exception as error:
            future.set_exception(error)
        return future

    async def status(self, url: str) -> Status | None:
        """What is at `url`; `None` for a folder."""
        self.fs.invalidate_cache(self._path(url))
        self.fs.invalidate_cache(self.fs._parent(self._path(url)))
        info = await self._call("info", self._path(url))
        if info["type"] == "directory":
            return None
        return Status(info["size"], _tag(info, _TAGS + _TIMES), modified=_modified(info))

    async def list(self, folder: str) -> dict[str, Status | bool]:
        """Each name in `folder`, with its status if listed, else whether it is a folder."""
        path = self._path(folder).rstrip("/")
        self.fs.invalidate_cache(path)
        entries: dict[str, Status | bool] = {}
        for info in await self._call("ls", path, detail=True):
            parent, _, name = info["name"].rstrip("/").rpartition("/")
            if parent.strip("/") != path.strip("/"):
                continue  # The folder's own placeholder, or a file of the folder's name.
            if info["type"] == "directory" or info["name"].endswith("/"):
                entries.setdefault(name, True)
            else:
                tag = _tag(info, _TAGS)  # Listings round times, so those would not compare.
                entries[name] = (
                    Status(info["size"], tag, modified=_modified(info)) if tag else False
                )
        return entries

    async def open(self, url: str, start: int, end: int | None) -> Body:
        pieces = [await self._call("cat_file", self._path(url), start=start, end=end)]
        status = await self.status(url)  # Afterwards, so that a change before it shows.
        if status is None:
            raise FileNotFoundError(url)

        async def read() -> bytes:
            return bytes(pieces.pop()) if pieces else b""

        return Body(status, start, read, pieces.clear)

    async def write(self, url: str, data: bytes) -> None:
        await self._publish(url, lambda path: self._call("pipe_file", path, data))

    async def upload(self, url: str, local_path: str) -> None:
        await self._publish(url, lambda path: self._call("put_file", local_path, path))

    async def copy(self, url: str, original: str) -> None:
        await self._publish(url, lambda path: self._call("cp_file", self._path(original), path))

    async def remove(self, url: str) -> None:
        await self._call("rm_file", self._path(url))

    async def _publish(self, url: str, put: Callable[[str], Awaitable[object]]) -> None:
        path = self._path(url)
        if self.protocol in _OBJECT_STORES:  # An object appears whole or not at all.
            await put(path)
            return
        partial = self._path(beside(url, f".{os.urandom(6).hex()}.partial"))
        await self._call("makedirs", self.fs._parent(path), exist_ok=True)
        await put(partial)
        await self._call("mv_file" if self.fs.async_impl else "mv", partial, path)

    def _path(self, url: str) -> str:
        path: str = self.fs._strip_protocol(re.sub(r"^(\w+::)+", "", split_url(url)[0]))
        return path

    async def _call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        if self.fs.async_impl:
            return await getattr(self.fs, "_" + method)(*arguments, **keywords)
        return getattr(self.fs, method)(*arguments, **keywords)


def _tag(info: Mapping[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((str(info[key]).strip('"') for key in keys if info.get(key)), None)


def _modified(info: Mapping[str, Any]) -> float | None:
    return next((info[k].timestamp() for k in _TIMES if hasattr(info.get(k), "timestamp")), None)


def _start_and_size(content_range: str | None, length: int | None) -> tuple[int, int | None]:
    found = re.fullmatch(r"bytes (?:(\d+)-\d+|\*)/(?:(\d+)|\*)", content_range or "")
    if not found:
        return 0, length
    return int(found[1] or 0), int(found[2]) if found[2] else None


def _range(start: int, end: int | None) -> str:
    return f"bytes={start}-{'' if end is None else end - 1}"


class _S3(Store):
    async def open(self, url: str, start: int, end: int | None) -> Body:
        bucket, key, version = self.fs.split_path(url)
        extra = {**self.fs.req_kw, **({"VersionId": version} if version else {})}
        try:
            reply = await self.fs._call_s3(
                "get_object", self.fs.s3_additional_kwargs,
                Bucket=bucket, Key=key, Range=_range(start, end), **extra,
            )  # fmt: skip
        except OSError as error:
            answer = getattr(error.__cause__, "response", None) or {}  # Of botocore's error.
            if answer.get("Error", {}).get("Code") == "InvalidRange":  # It has become shorter.
                raise FileNotFoundError(url) from None
            raise
        start, size = _start_and_size(reply.get("ContentRange"), reply.get("ContentLength"))
        stream = reply["Body"]
        return Body(
            Status(size, _tag(reply, _TAGS)), start, lambda: stream.read(PIECE_BYTES), stream.close
        )

    async def upload(self, url: str, local_path: str) -> None:
        # By default s3fs holds ten parts of 50 MiB. S3 takes 10,000 parts at most.
        part_bytes = max(16 << 20, os.path.getsize(local_path) // 9000)
        await self.fs._put_file(local_path, url, chunksize=part_bytes, max_concurrency=4)


class _Http(Store):
    async def status(self, url: str) -> Status | None:
        """Asks for the first bytes: a signed URL allows no HEAD, and we will want them anyway."""
        if split_url(url)[0].endswith("/"):
            return None
        reply = await self._get(url, 0, HEAD_BYTES)
        try:
            status = self._status_of(reply)
            if status.is_web_page and reply.history and reply.url.path.endswith("/"):
                return None
            head = b""
            while len(head) < HEAD_BYTES and status.size != 0:
                if not (more := await reply.content.read(HEAD_BYTES - len(head))):
                    break
                head += more
            whole = status.size is None or len(head) == min(status.size, HEAD_BYTES)
            return status._replace(head=head if whole else None)
        finally:
            reply.release()

    async def list(self, folder: str) -> dict[str, Status | bool]:
        """The links of the server's page for `folder`."""
        base = split_url(folder)[0]
        links = await self.fs._ls(folder, detail=False)
        self.fs.invalidate_cache(folder)
        self.fs.dircache.clear()
        names = [link.removeprefix(base).removeprefix("./") for link in links]
        return {n.rstrip("/"): n.endswith("/") for n in names if re.fullmatch("[^/?#:]+/?", n)}

    async def open(self, url: str, start: int, end: int | None) -> Body:
        reply = await self._get(url, start, end)
        start = _start_and_size(reply.headers.get("Content-Range"), None)[0]
        try:
            return Body(self._status_of(reply), start, reply.content.readany, reply.release)
        except BaseException:
            reply.release()
            raise

    async def _publish(self, url: str, put: Callable[[str], Awaitable[object]]) -> None:
        raise Refused(errno.EROFS, "an http(s) URL can only be read")

    async def _get(self, url: str, start: int, end: int | None) -> Any:
        import aiohttp

        keywords = dict(self.fs.kwargs)
        keywords["headers"] = {
            **keywords.get("headers", {}),
            "Range": _range(start, end),
            "Accept-Encoding": "identity",
        }
        if "timeout" not in self.fs.client_kwargs:  # The default ends any reply after 5 minutes.
            keywords.setdefault("timeout", aiohttp.ClientTimeout())
        session = await self.fs.set_session()
        reply = await session.get(self.fs.encode_url(url), auto_decompress=False, **keywords)
        if reply.status in (200, 206, 416):
            return reply
        reply.release()
        answer = f"the server answered {reply.status} {reply.reason}"
        if reply.status in (404, 410):
            raise FileNotFoundError(errno.ENOENT, answer)
        if reply.status in (401, 403):
            raise PermissionError(errno.EACCES, answer)
        may_pass = reply.status in (408, 429) or reply.status >= 500
        raise (OSError if may_pass else Refused)(errno.EIO, answer)

    @staticmethod
    def _status_of(reply: Any) -> Status:
        headers = reply.headers
        length = {200: reply.content_length, 206: None, 416: 0}[reply.status]
        size = _start_and_size(headers.get("Content-Range"), length)[1]
        if size is None and reply.status == 200 and "Transfer-Encoding" not in headers:
            raise Refused(
                errno.EIO, "the server gives no length, so a cut download would look whole"
            )
        tag = _tag(headers, ("ETag", "Last-Modified"))
        return Status(size, tag, reply.status != 200, None, reply.content_type == "text/html")
