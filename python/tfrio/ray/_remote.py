"""A remote folder whose new files are on the server already, under hidden names."""

from __future__ import annotations

from .._storage.remote.retries import call
from .._writing.sinks import Sink
from .._writing.uploads import RemoteFolder


class StagingFolder(RemoteFolder):
    def _transfer(self, sink: Sink, url: str) -> None:
        """A copy on the server. Unlike a move, it can safely be tried again."""
        store = self._server.store
        call(
            store,
            url,
            lambda: store._publish(
                url, lambda path: store._call("cp_file", store._path(sink.name), path)
            ),
        )

    def _release(self, sink: Sink) -> None:
        self.remove(sink.name)

    def remove(self, url: str) -> None:
        self._server.remove(url)
