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
from .._storage.urls import beside, is_http, is_url, public, split_url
from .._threads import map_on_threads
from .folders import Folder
from .sinks import Sink

_UPLOADS_AT_ONCE = 4


class RemoteFolder(Folder):
    def __init__(self, url: str, compression: str | None, options: Options) -> None:
        super().__init__(split_url(url)[0].rpartition("/")[2], compression)
        self._url = url
        self._server = Server(url, options)
        if is_http(url):
            raise OSError(errno.EROFS, "an http(s) URL can only be read", public(url))
        # This also shows now, and not after all the writing, that the server cannot be reached.
        with contextlib.suppress(PermissionError):
            if not self.stem or self._server.status(url) is True:
                raise IsADirectoryError(errno.EISDIR, "a writer needs a file's name", public(url))

    def shown(self, name: str) -> str:
        return public(self.path(name))

    def path(self, name: str) -> str:
        return beside(self._url, name)

    def names(self) -> list[str]:
        return list(self._server.entries(self.path("")) or ())

    def remove(self, name: str) -> None:
        self._server.remove(self.path(name))

    def partial(self, name: str) -> Sink:
        fd, path = tempfile.mkstemp(".partial", f".{name[:50]}.")
        os.close(fd)
        return self._sink(path, 0, durable=False)

    def publish(self, staged: dict[str, str], obsolete: list[str], is_set: bool) -> None:
        """Ray's tasks leave their files on the server, and all other writers on the local disk."""

        def transfer(name: str) -> None:
            send = self._server.copy if is_url(staged[name]) else self._server.upload
            send(self.path(name), staged[name])

        saved = self._server.entries(self.path(f"{FOLDER}/")) or {}
        stale = [f"{FOLDER}/{name}" for name in saved_for([*staged, *obsolete], saved)]
        with self._marked() if is_set else contextlib.nullcontext():
            map_on_threads(self.remove, stale, _UPLOADS_AT_ONCE)
            map_on_threads(transfer, list(staged), _UPLOADS_AT_ONCE)
            map_on_threads(self.remove, obsolete, _UPLOADS_AT_ONCE)
        for path in staged.values():
            self._server.remove(path) if is_url(path) else os.unlink(path)

    @contextlib.contextmanager
    def _marked(self) -> Iterator[None]:
        """Readers refuse the set while its marker is there. No lock keeps out another writer, but
        one that came between changes the marker, which then stays."""
        marker, token = self.path(f".{self.stem}.publishing"), os.urandom(16).hex().encode()
        self._server.write(marker, token)
        yield
        try:
            is_ours = b"".join(RemoteFile(self._server, marker, None).chunks()) == token
        except FileNotFoundError:
            is_ours = False
        if not is_ours:
            self._server.write(marker, token)
            message = "another writer published these shards at the same time; write them again"
            raise OSError(errno.EBUSY, message, self.shown(self.stem))
        self._server.remove(marker)
