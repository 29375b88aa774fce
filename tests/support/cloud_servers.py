"""Stand-ins on loopback for Cloud Storage, Azure Blob Storage and the Hugging Face Hub.

Each speaks as much of its service's documented protocol as the real client needs.
"""

import base64
import email.utils
import gzip
import hashlib
import json
import re
import threading
import time
from datetime import datetime, timezone
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote

from support.web_server import Server, WebServer, send_range

TOKEN = "dummy-token-0123456789"


class Object(NamedTuple):
    data: bytes
    generation: int  # When it was written, in microseconds.
    encoding: str | None


class _Bucket(Server):
    def __init__(self):
        super().__init__()
        self.objects = {}

    def put(self, files, encoding=None):
        for name, data in files.items():
            self.objects[name] = Object(data, time.time_ns() // 1000, encoding)

    def _listing(self, prefix, delimiter):
        names = sorted(name for name in self.objects.copy() if name.startswith(prefix))
        deeper = {name for name in names if delimiter and delimiter in name[len(prefix) :]}
        folders = {name[: name.index("/", len(prefix)) + 1] for name in deeper}
        return [name for name in names if name not in deeper], sorted(folders)


def _send_json(exchange, value):
    exchange.send(json.dumps(value).encode(), {"Content-Type": "application/json"})


class GcsServer(_Bucket):
    root = "gs://bucket"

    def __init__(self):
        from google.oauth2.credentials import Credentials

        super().__init__()
        self.options = {"endpoint_url": self.url, "project": "test", "token": Credentials(TOKEN)}
        self._uploads = {}

    def fill(self, exchange):
        query = dict(parse_qsl(exchange.query))
        name = exchange.path.partition("/o/")[2]
        found = self.objects.get(name)
        if exchange.request_headers.get("authorization") != f"Bearer {TOKEN}":
            exchange.fail(401)
        elif exchange.path.startswith("/upload/"):
            self._upload(exchange, query)
        elif not name:
            names, folders = self._listing(query.get("prefix", ""), query.get("delimiter"))
            items = [self._about(name) for name in names[: int(query["maxResults"])]]
            _send_json(exchange, {"kind": "storage#objects", "items": items, "prefixes": folders})
        elif not found or int(query.get("generation", found.generation)) != found.generation:
            exchange.fail(404)
        elif exchange.method == "DELETE":
            del self.objects[name]
            exchange.fail(204)
        elif query.get("alt") != "media":
            _send_json(exchange, self._about(name))
        elif found.encoding and "gzip" not in exchange.request_headers["accept-encoding"]:
            exchange.body = gzip.decompress(found.data)  # Whole, whatever range was asked for.
            exchange.headers["Transfer-Encoding"] = "chunked"
        else:
            send_range(exchange, found.data)
            exchange.headers["x-goog-generation"] = str(found.generation)
            exchange.headers |= {"Content-Encoding": found.encoding} if found.encoding else {}

    def _about(self, name):
        data, generation, _ = self.objects[name]
        updated = datetime.fromtimestamp(generation / 1e6, timezone.utc).isoformat(
            "T", "milliseconds"
        )
        about = {"bucket": "bucket", "name": name, "size": str(len(data))}
        return about | {"generation": str(generation), "updated": updated.replace("+00:00", "Z")}

    def _upload(self, exchange, query):
        data = exchange.request_body
        if "upload_id" in query:
            name, parts = self._uploads[query["upload_id"]]
            parts.append(data)
            data = b"".join(parts)
            if not exchange.request_headers["content-range"].endswith(f"/{len(data)}"):
                exchange.status = 308
                return exchange.send(b"", {"Range": f"bytes=0-{len(data) - 1}"})
        elif query["uploadType"] == "resumable":
            self._uploads[number := str(len(self._uploads))] = json.loads(data)["name"], []
            return exchange.send(b"", {"Location": f"{self.url}{exchange.path}?upload_id={number}"})
        else:
            boundary = data.partition(b"\n")[0]
            about, data = (p.partition(b"\n\n")[2] for p in data.split(b"\n" + boundary)[:2])
            name = json.loads(about)["name"]
        if name in self.objects and "delete" not in self.rights:
            return exchange.fail(403)
        self.put({name: data})
        _send_json(exchange, self._about(name))


class AzureServer(_Bucket):
    root = "az://bucket"

    def __init__(self):
        super().__init__()
        key = base64.b64encode(TOKEN.encode()).decode()
        endpoint = f"DefaultEndpointsProtocol=http;BlobEndpoint={self.url}/test"
        self.options = {"connection_string": f"{endpoint};AccountName=test;AccountKey={key}"}

    def fill(self, exchange):
        query = dict(parse_qsl(exchange.query))
        name = exchange.path.removeprefix("/test/bucket").lstrip("/")
        if not exchange.request_headers.get("authorization", "").startswith("SharedKey test:"):
            exchange.fail(403)
        elif query.get("comp") == "list":
            self._list(exchange, query.get("prefix", ""), query.get("delimiter"))
        elif exchange.method == "PUT":
            self.put({name: exchange.request_body})
            exchange.fail(201)
        elif name not in self.objects:
            exchange.fail(404)
            exchange.headers["x-ms-error-code"] = "BlobNotFound"
        elif exchange.method == "DELETE":
            del self.objects[name]
            exchange.fail(202)
        else:
            data, generation, encoding = self.objects[name]
            send_range(exchange, data, "x-ms-range")
            exchange.headers |= {"ETag": f'"0x{generation:X}"', "x-ms-blob-type": "BlockBlob"}
            exchange.headers["Last-Modified"] = _date(generation)
            exchange.headers |= {"Content-Encoding": encoding} if encoding else {}

    def _list(self, exchange, prefix, delimiter):
        names, folders = self._listing(prefix, delimiter)
        items = [f"<BlobPrefix><Name>{name}</Name></BlobPrefix>" for name in folders]
        for name in names:
            data, generation, _ = self.objects[name]
            items.append(
                f"<Blob><Name>{name}</Name><Properties><Etag>0x{generation:X}</Etag>"
                f"<Last-Modified>{_date(generation)}</Last-Modified><BlobType>BlockBlob</BlobType>"
                f"<Content-Length>{len(data)}</Content-Length></Properties></Blob>"
            )
        page = (
            f'<EnumerationResults ServiceEndpoint="{self.url}/test/" ContainerName="bucket">'
            f"<Prefix>{prefix}</Prefix><Delimiter>{delimiter or ''}</Delimiter>"
            f"<Blobs>{''.join(items)}</Blobs><NextMarker/></EnumerationResults>"
        )
        exchange.send(page.encode(), {"Content-Type": "application/xml"})


def _date(generation):
    return email.utils.formatdate(generation / 1e6, usegmt=True)


def _digest(data):
    return hashlib.sha1(data).hexdigest()


class HubServer(Server):
    """One repository. As on the Hub, a download is sent on to a signed URL of another host."""

    root = "hf://datasets/owner/name"

    def __init__(self):
        super().__init__()
        self.options = {"endpoint": self.url, "token": TOKEN}
        self.commits, self.branches = {}, {}
        self.page = 1000
        self.changing = threading.Lock()
        self.cdn = WebServer()
        self.cdn.log = self.log
        self.cdn.tamper = lambda exchange: self.tamper(exchange)
        self.put({".gitattributes": b""})

    def __exit__(self, *exception):
        self.cdn.__exit__()
        super().__exit__()

    @property
    def objects(self):
        return self.commits.get(self.branches.get("main"), {})

    def put(self, files, branch="main"):
        """Makes a commit, and gives its hash. `None` removes a file."""
        files = self.commits.get(self.branches.get(branch), {}) | files
        commit = self.branches[branch] = _digest(b"%d" % len(self.commits))
        self.commits[commit] = {name: data for name, data in files.items() if data is not None}
        return commit

    def fill(self, exchange):
        pattern = r"(?:/api)?(?:/datasets|/models)?/owner/name(?:/(\w+)/([^/]+)/?(.*))?"
        asked = re.fullmatch(pattern, exchange.target.partition("?")[0])
        action, revision, path = map(unquote, asked.groups("")) if asked else ("", "", "")
        commit = self.branches.get(revision or "main", revision)
        if not asked or exchange.request_headers.get("authorization") != f"Bearer {TOKEN}":
            exchange.fail(401)
        elif commit not in self.commits:
            exchange.fail(404)
        elif action in ("", "revision"):
            _send_json(exchange, {"id": "owner/name", "sha": commit})
        elif action == "tree":
            self._list(exchange, self.commits[commit], path and path + "/")
        elif action == "preupload":
            files = json.loads(exchange.request_body)["files"]
            modes = [file | {"uploadMode": "regular", "shouldIgnore": False} for file in files]
            _send_json(exchange, {"files": modes})
        elif action == "commit":
            self._commit(exchange)
        elif path in self.commits[commit]:
            data = self.commits[commit][path]
            self.cdn.files[where := f"/{_digest(data)}/{path}"] = data
            exchange.fail(302)
            exchange.headers["Location"] = f"{self.cdn.url}{quote(where)}?Signature=a%2Fb%7E"
        else:
            exchange.fail(404)

    def _list(self, exchange, files, prefix):
        entries = {}
        for name in sorted(name for name in files if name.startswith(prefix)):
            first, slash, _ = name[len(prefix) :].partition("/")
            about = {"type": "directory" if slash else "file", "path": prefix + first}
            entries[first] = about | {"size": len(files[name]), "oid": _digest(files[name])}
        if prefix and not entries:
            exchange.fail(404)
            exchange.headers["X-Error-Code"] = "EntryNotFound"
            return
        start = int(dict(parse_qsl(exchange.query)).get("cursor", 0))
        _send_json(exchange, list(entries.values())[start : start + self.page])
        if start + self.page < len(entries):
            following = f"{self.url}{exchange.target.partition('?')[0]}?cursor={start + self.page}"
            exchange.headers["Link"] = f'<{following}>; rel="next"'

    def _commit(self, exchange):
        _, *changes = (json.loads(line)["value"] for line in exchange.request_body.splitlines())
        files = {
            c["path"]: base64.b64decode(c["content"]) if "content" in c else None for c in changes
        }
        if any(data is None and name not in self.objects for name, data in files.items()):
            exchange.fail(404)
            exchange.headers["X-Error-Code"] = "EntryNotFound"
            return
        with self.changing:
            commit = self.put(files)
        link = f"{self.url}/datasets/owner/name/commit/{commit}"
        _send_json(exchange, {"commitUrl": link, "commitOid": commit})
