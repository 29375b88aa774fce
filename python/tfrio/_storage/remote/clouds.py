"""S3, Cloud Storage and Azure, and which class serves which URL."""

from __future__ import annotations

import contextlib
import errno
from typing import Any

from ..._extras import require
from ..compression import PIECE_BYTES
from ..sources import Options, Refused
from . import retries
from .stores import Body, ObjectStore, Status, Store, connected, tag_in
from .web import Http, Hub, body_of, byte_range, heed, session_options, start_and_size

_PART_BYTES = 16 << 20  # By default s3fs holds ten parts of 50 MiB.


class S3(ObjectStore):
    package = "s3fs"
    right_to_delete = "s3:DeleteObject"

    def _connect(self) -> Any:
        # With botocore's 10 connections, a request that waits its turn would seem stalled.
        kind, config = require("s3fs").S3FileSystem, {"max_pool_connections": 100}
        fs = connected(kind, self.url, self.options, config_kwargs=config)
        fs.s3.meta.events.register("needs-retry.s3", _check_s3, unique_id="tfrio")
        return fs

    async def open(self, url: str, wanted: Status, start: int, end: int | None) -> Body:
        bucket, key, version = self.fs.split_path(url)
        extra = {**self.fs.req_kw, **({"VersionId": version} if version else {})}
        reply = await self.fs._call_s3(
            "get_object", self.fs.s3_additional_kwargs,
            Bucket=bucket, Key=key, Range=byte_range(start, end), **extra,
        )  # fmt: skip
        start, size = start_and_size(reply.get("ContentRange"), reply.get("ContentLength"))
        status, stream = Status(size, tag_in(reply, ("ETag",))), reply["Body"]
        return Body(status, start, lambda: stream.read(PIECE_BYTES), stream.close)

    def _upload_options(self, size: int) -> dict[str, Any]:
        part_bytes = max(_PART_BYTES, size // 9000)  # S3 takes 10,000 parts at most.
        return {"callback": self._uploaded, "chunksize": part_bytes, "max_concurrency": 4}


async def _check_s3(response: Any, operation: Any, **_: Any) -> None:
    """botocore calls this after each attempt. It knows no Retry-After."""
    reply = response and response[0]
    if reply and reply.status_code == 416:  # The object has become shorter.
        raise FileNotFoundError
    if reply and reply.status_code >= 400 and "Retry-After" in reply.headers:
        refusal = retries.refusal(reply.status_code, None, reply.headers)
        await heed(refusal, operation.name in ("UploadPart", "CompleteMultipartUpload"))


class Gcs(ObjectStore):
    package = "gcsfs"
    replacing_deletes = True
    right_to_delete = "storage.objects.delete"

    def _connect(self) -> Any:
        # gcsfs's default class adds gRPC, which crashes or hangs in a forked child.
        kind, session = require("gcsfs").core.GCSFileSystem, session_options()
        timeout = (self.options.get("session_kwargs") or {}).get("timeout", session["timeout"])
        return connected(
            kind, self.url, self.options, session_kwargs=session, requests_timeout=timeout
        )

    async def _info(self, path: str) -> Any:
        """gcsfs's own lists beside each look-up, which takes a request and a right more."""
        bucket, key, _ = self.fs.split_path(path)
        if key and not key.endswith("/"):
            with contextlib.suppress(FileNotFoundError):
                return await self.fs._get_object(path)
        below = {"prefix": key and key.rstrip("/") + "/", "maxResults": 1}
        if not (await self.fs._call("GET", "b/{}/o", bucket, json_out=True, **below)).get("items"):
            raise FileNotFoundError(path)
        return {"type": "directory"}

    async def open(self, url: str, wanted: Status, start: int, end: int | None) -> Body:
        # To whoever accepts no gzip, the server inflates an object of that encoding, whole.
        headers = {"Range": byte_range(start, end), "Accept-Encoding": "gzip"}
        reply = await (await self.fs._set_session()).get(
            self.fs.url(url).partition("?")[0],
            params=self.fs._get_params({"alt": "media", "generation": wanted.tag}),
            headers=self.fs._get_headers(headers),
            timeout=self.fs.requests_timeout,
            auto_decompress=False,
        )
        # An emulator may neither heed the generation nor tell it.
        tag = reply.headers.get("x-goog-generation") or (await self.status(url) or wanted).tag
        body = body_of(reply, tag)
        if body.status.size is None:
            body.close()
            raise Refused(errno.EIO, "the server or a proxy inflated the object on its way")
        return body

    def _upload_options(self, size: int) -> dict[str, Any]:
        return {"callback": self._uploaded, "chunksize": _PART_BYTES}


class Azure(ObjectStore):
    package = "adlfs"
    right_to_delete = "the permission Delete (d)"

    def _connect(self) -> Any:
        kind = require("adlfs").AzureBlobFileSystem
        fs = connected(kind, self.url, self.options, use_listings_cache=False)
        # Its pauses start at 15 s, whatever the server asks for. Uploads turn it on again.
        fs.service_client._config.retry_policy.total_retries = 0
        return fs

    async def _info(self, path: str) -> Any:
        """A container's own properties take a right that its blobs do not."""
        return await super()._info(path) if "/" in path.strip("/") else {"type": "directory"}

    async def _infos(self, folder: str) -> Any:
        """adlfs's own lists every folder whose name starts alike, and needs the right to read."""
        container, _, path = folder.partition("/")
        client = self.fs.service_client.get_container_client(container)
        blobs = client.walk_blobs(path and path + "/", include=["metadata"])
        return await self.fs._details([blob async for blob in blobs])

    async def open(self, url: str, wanted: Status, start: int, end: int | None) -> Body:
        from azure.core.pipeline.transport import HttpRequest

        container, name, version = self.fs.split_path(url)
        blob = self.fs.service_client.get_blob_client(container, name)
        headers = {"x-ms-range": byte_range(start, end), "x-ms-version": blob.api_version}
        query = f"{'&' if '?' in blob.url else '?'}versionid={version}" if version else ""
        request = HttpRequest("GET", blob.url + query, headers)
        reply = (await blob._pipeline.run(request, stream=True)).http_response.internal_response
        return body_of(reply, tag_in(reply.headers, ("ETag",)))

    async def remove(self, url: str) -> None:
        """Only the newest adlfs can remove one file."""
        await self.fs.service_client.get_blob_client(*self.fs.split_path(url)[:2]).delete_blob()

    def _upload_options(self, size: int) -> dict[str, Any]:
        return {"callback": self._uploaded, "retry_total": 3}


_STORES: dict[tuple[str, ...], type[Store]] = {
    ("s3://", "s3a://"): S3,
    ("gs://", "gcs://"): Gcs,
    ("az://", "abfs://", "abfss://"): Azure,
    ("hf://buckets/", "oss://", "oci://"): ObjectStore,
    ("hf://",): Hub,
    ("http://", "https://"): Http,
}


def store_of(url: str, options: Options) -> Store:
    kinds = (kind for starts, kind in _STORES.items() if url.lower().startswith(starts))
    return next(kinds, Store)(url, options)
