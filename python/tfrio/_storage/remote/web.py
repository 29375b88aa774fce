"""Web servers and the Hugging Face Hub, and what the cloud stores share with them.

fsspec's own `open` and `cat_file` do not suffice for reading: they check neither the length of a
reply nor its version, show no progress, inflate a `Content-Encoding`, and take a whole file for the
range asked. So we use each client's session and credentials, and look at each reply ourselves.
"""

from __future__ import annotations

import asyncio
import contextlib
import errno
import re
import urllib.request
from typing import Any
from urllib.parse import quote, unquote

from ... import _os
from ..._extras import require
from ..compression import HEAD_BYTES
from ..sources import Options, Refused
from ..urls import public, split_url
from . import retries
from .stores import Body, Entries, ObjectStore, Status, Store, connected, tag_in

_HUB_URL = re.compile(
    r"hf://(?:(datasets|spaces|models)/)?([^/]+/[^/@]+)"
    r"(?:@(refs/(?:convert/[\w.-]+|pr/\d+)|[^/]+))?/?(.*)",
    re.DOTALL,
)


def byte_range(start: int, end: int | None) -> str:
    return f"bytes={start}-{'' if end is None else end - 1}"


def start_and_size(content_range: str | None, length: int | None) -> tuple[int, int | None]:
    found = re.fullmatch(r"bytes (?:(\d+)-\d+|\*)/(?:(\d+)|\*)", content_range or "")
    if not found:
        return 0, length
    return int(found[1] or 0), int(found[2]) if found[2] else None


def body_of(reply: Any, tag: str | None) -> Body:
    """Of aiohttp's reply to the request for a range."""
    length = {200: reply.content_length, 416: 0}.get(reply.status)
    start, size = start_and_size(reply.headers.get("Content-Range"), length)
    if reply.status not in (200, 206, 416):
        reply.release()
        raise retries.refusal(reply.status, reply.reason, reply.headers)
    if size is None and reply.status == 200 and "Transfer-Encoding" not in reply.headers:
        reply.release()
        raise Refused(errno.EIO, "the server gives no length, so a cut download would look whole")
    status = Status(size, tag, reply.status != 200, None, reply.content_type == "text/html")
    return Body(status, start, reply.content.readany, reply.release)


async def heed(refusal: OSError, is_part: bool) -> None:
    """Raise, except for a part of an upload: the client can repeat that, and we cannot."""
    if not is_part or not isinstance(refusal, retries.Busy):
        raise refusal
    await asyncio.sleep(refusal.seconds)


async def _check(reply: Any) -> None:
    """aiohttp calls this with each reply, before the client library sees it."""
    if reply.status >= 400 and reply.status not in (416, 499):  # 499 confirms a cancelled upload.
        reason = reply.headers.get("X-Error-Message", reply.reason)
        with contextlib.suppress(Exception):  # Cloud Storage names the missing right here.
            reason = (await reply.json())["error"]["message"]
        reply.release()
        refusal = retries.refusal(reply.status, reason, reply.headers)
        await heed(refusal, "upload_id" in reply.url.query and reply.method != "GET")


def session_options() -> dict[str, Any]:
    silence = retries.STALL_SECONDS  # By default aiohttp ends even a live reply, after 5 minutes.
    timeout = require("aiohttp").ClientTimeout(sock_connect=silence, sock_read=silence)
    return {
        "timeout": timeout,
        "raise_for_status": _check,
        "requote_redirect_url": False,  # It may be signed.
        "trust_env": bool(urllib.request.getproxies()),  # It costs each request two threads' turns.
    }


def _web_client(options: Options) -> Any:
    defaults = session_options()
    kind = require("fsspec.implementations.http").HTTPFileSystem
    return connected(kind, "", options or {}, client_kwargs=defaults, encoded=True)


def _escaped(url: str) -> str:
    """Quotes only what cannot be sent. To unquote or quote more would break a signature."""
    host, rest = re.split(r"(?<![:/])(?=[/?#]|\Z)", url, maxsplit=1)
    rest = quote(re.sub("%(?![0-9A-Fa-f]{2})", "%25", rest), safe="%/:?#[]@!$&'()*+,;=|")
    return str(require("yarl").URL(host)).rstrip("/") + rest


class Http(Store):
    lists_every_file = False

    def _connect(self) -> Any:
        return _web_client(self.options)

    def writer(self) -> Store:
        raise Refused(errno.EROFS, "an http(s) URL can only be read", public(self.url))

    async def status(self, url: str) -> Status | None:
        """Asks for the first bytes: a signed URL allows no HEAD, and we will want them anyway."""
        if split_url(url)[0].endswith("/"):
            return None
        async with await self._get(url, Range=byte_range(0, HEAD_BYTES)) as reply:
            status = body_of(reply, tag_in(reply.headers, ("ETag", "Last-Modified"))).status
            if status.is_web_page and reply.history and reply.url.path.endswith("/"):
                return None
            with contextlib.suppress(asyncio.IncompleteReadError):
                length = HEAD_BYTES if status.size is None else min(status.size, HEAD_BYTES)
                return status._replace(head=await reply.content.readexactly(length))
            return status

    async def list(self, folder: str) -> Entries:
        """The links of the server's page for `folder`."""
        page = _escaped(folder)
        links = await self.fs._ls_real(page, detail=False)
        names = [link.removeprefix(page.rstrip("/") + "/").removeprefix("./") for link in links]
        return {n.rstrip("/"): n.endswith("/") for n in names if re.fullmatch("[^/?#:]+/?", n)}

    async def open(self, url: str, wanted: Status, start: int, end: int | None) -> Body:
        reply = await self._get(url, Range=byte_range(start, end))
        return body_of(reply, tag_in(reply.headers, ("ETag", "Last-Modified")))

    async def _get(self, url: str, **headers: str) -> Any:
        headers = {**self.fs.kwargs.get("headers", {}), "Accept-Encoding": "identity", **headers}
        keywords = {**self.fs.kwargs, "headers": headers, "auto_decompress": False}
        session = await self.fs.set_session()
        return await session.get(self.fs.encode_url(_escaped(url)), **keywords)


class Hub(Http):
    """Each repository at the commit that it had when first asked for.

    huggingface_hub has the endpoint and the token, and writes. It does not read for us, since its
    listings never time out and its downloads show no progress.
    """

    package = "huggingface_hub"
    lists_every_file = True

    def __init__(self, url: str, options: Options) -> None:
        super().__init__(url, options)
        self._folders: dict[str, Entries] = {}
        self._listing: dict[object, asyncio.Lock] = {}  # By process.

    def _connect(self) -> Any:
        self._hub = require("huggingface_hub").HfFileSystem(**self.options)
        if require("huggingface_hub.constants").HF_HUB_OFFLINE:
            raise Refused(errno.EIO, "HF_HUB_OFFLINE is set")
        return _web_client(None)

    def writer(self) -> Store:
        return ObjectStore(self.url, self.options)

    async def status(self, url: str) -> Status | None:
        folder, _, name = url.rstrip("/").rpartition("/")
        is_root = not (await self._locate(url))[3]
        found = is_root or (await self.list(folder)).get(name)
        if not found:
            raise FileNotFoundError(url)
        return found if isinstance(found, Status) else None

    async def list(self, folder: str) -> Entries:
        kind, repository, commit, path = await self._locate(folder)
        first = f"{self._hub.endpoint}/api/{kind}/{repository}/tree/{commit}"
        page = first = first + f"/{quote(path, safe='')}" * bool(path)
        async with self._listing.setdefault(_os.process, asyncio.Lock()):
            entries: Entries = {}
            while page and first not in self._folders:
                reply = await self._get(page)
                for it in await reply.json():
                    name = it["path"].rpartition("/")[2]
                    entries[name] = it["type"] != "file" or Status(it["size"], it["oid"])
                page = str(reply.links.get("next", {}).get("url", ""))
            return self._folders.setdefault(first, entries)

    async def open(self, url: str, wanted: Status, start: int, end: int | None) -> Body:
        kind, repository, commit, path = await self._locate(url)
        root = self._hub.endpoint + ("" if kind == "models" else f"/{kind}")
        file = f"{root}/{repository}/resolve/{commit}/{quote(path)}"
        return body_of(await self._get(file, Range=byte_range(start, end)), wanted.tag)

    async def _locate(self, url: str) -> tuple[str, str, str, str]:
        if not (parts := _HUB_URL.fullmatch(url)):
            raise ValueError("a URL of the Hub is hf://[datasets/]OWNER/NAME[@REVISION]/PATH")
        key = kind, repository, revision = parts[1] or "models", parts[2], parts[3] or "main"
        if key not in self.commits:
            async with self._listing.setdefault(_os.process, asyncio.Lock()):
                if key not in self.commits:
                    about = f"api/{kind}/{repository}/revision/{quote(unquote(revision), safe='')}"
                    reply = await self._get(f"{self._hub.endpoint}/{about}?expand=sha")
                    self.commits[key] = (await reply.json())["sha"]
        return kind, repository, self.commits[key], parts[4].strip("/")

    async def _get(self, url: str, **headers: str) -> Any:
        own = require("huggingface_hub.utils").build_hf_headers(token=self._hub.token)
        return await super()._get(url, **own, **headers)
