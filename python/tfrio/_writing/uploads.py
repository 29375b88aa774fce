"""A writer's remote folder. Files are written on the local disk, and uploaded to publish them.

So a failed upload can be tried again, and a writer that never closes leaves nothing on the server.
"""

from __future__ import annotations

import contextlib
import errno
import os
import tempfile
from collections.abc import Iterator

from .._records.saved import FOLDER, saved_for
from .._storage.remote.files import RemoteFile, Server
from .._storage.sources import Options
from .._storage.urls import beside, is_http, public, split_url
from .._threads import map_on_threads
from .sinks import MOST_OPEN_FILES, FileSink, Folder, Sink

_UPLOADS_AT_ONCE = 4


class RemoteFolder(Folder):
    def __init__(self, url: str, options: Options) -> None:
        self.name = split_url(url)[0].rpartition("/")[2]
        self._url = url
        self._server = Server(url, options)
        self._opened = 0
        if is_http(url):
            raise OSError(errno.EROFS, "an http(s) URL can only be read", public(url))
        # This also shows now, and not after all the writing, that the server cannot be reached.
        with contextlib.suppress(PermissionError):
            if not self.name or self._server.status(url) is True:
                raise IsADirectoryError(errno.EISDIR, "a writer needs a file's name", public(url))

    def shown(self, name: str) -> str:
        return public(self.path(name))

    def path(self, name: str) -> str:
        return beside(self._url, name)

    def names(self) -> list[str]:
        return list(self._server.entries(self.path("")) or ())

    def partial(self, name: str) -> Sink:
        fd, path = tempfile.mkstemp(".partial", f".{name[:50]}.")
        os.close(fd)
        self._opened += 1
        return FileSink(path, 0, durable=False, keep_open=self._opened <= MOST_OPEN_FILES)

    def publish(self, sinks: dict[str, Sink], obsolete: list[str], stem: str | None) -> None:
        def upload(name: str) -> None:
            self._transfer(sinks[name], self.path(name))

        saved = self._server.entries(self.path(f"{FOLDER}/")) or {}
        with self._marked(stem) if stem is not None else contextlib.nullcontext():
            self._remove([f"{FOLDER}/{name}" for name in saved_for([*sinks, *obsolete], saved)])
            map_on_threads(upload, list(sinks), _UPLOADS_AT_ONCE)
            self._remove(obsolete)
        for sink in sinks.values():
            self._release(sink)

    def _transfer(self, sink: Sink, url: str) -> None:
        self._server.upload(url, sink.name)

    def _release(self, sink: Sink) -> None:
        os.unlink(sink.name)

    def _remove(self, names: list[str]) -> None:
        map_on_threads(self._server.remove, list(map(self.path, names)), _UPLOADS_AT_ONCE)

    @contextlib.contextmanager
    def _marked(self, stem: str) -> Iterator[None]:
        """Readers refuse the set while its marker is there. No lock keeps out another writer, but
        one that came between changes the marker, which then stays."""
        marker, token = self.path(f".{stem}.publishing"), os.urandom(16).hex().encode()
        self._server.write(marker, token)
        yield
        try:
            is_ours = b"".join(RemoteFile(self._server, marker, None).chunks()) == token
        except FileNotFoundError:
            is_ours = False
        if not is_ours:
            self._server.write(marker, token)
            message = "another writer published these shards at the same time; write them again"
            raise OSError(errno.EBUSY, message, self.shown(stem))
        self._server.remove(marker)
