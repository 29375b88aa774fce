"""Syncs a file while it is still written, so that little is left to wait for at the end."""

from __future__ import annotations

import contextlib
import threading

from .. import _core, _os

_SYNC_BYTES = 4 << 20


class Syncer:
    """Writeback hands data to the device. Only a sync empties the device's own cache."""

    def __init__(self) -> None:
        self._unsynced = 0
        self._thread: threading.Thread | None = None
        self._error: OSError | None = None

    def wrote(self, fd: int, size: int, stays_open: bool) -> None:
        """`stays_open` promises that `fd` is not closed before `wait` returns."""
        self._raise_early_error()
        self._unsynced += size
        if self._unsynced < _SYNC_BYTES:
            return
        self._unsynced = 0
        _core.start_writeback(fd)
        if stays_open and not (self._thread and self._thread.is_alive()):
            thread = threading.Thread(target=self._sync_early, args=[fd], name="tfrio", daemon=True)
            with contextlib.suppress(RuntimeError):  # No thread starts while the interpreter ends.
                thread.start()
                self._thread = thread

    def _sync_early(self, fd: int) -> None:
        try:
            _os.sync_data(fd)
        except OSError as error:
            self._error = error

    def _raise_early_error(self) -> None:
        """The system reports a failed write to one sync only, and the next would succeed."""
        if error := self._error:
            raise OSError(error.errno, error.strerror)

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def finish(self, fd: int) -> None:
        self.wait()
        self._raise_early_error()
        _os.sync(fd)
