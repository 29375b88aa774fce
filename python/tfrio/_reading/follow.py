"""A growing file, read as a pipe that waits for more."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass

from .._errors import FileChangedError
from .._records.index import only_source
from .._storage.files import Files
from .._storage.sources import Pipe, Source

_TAIL_BYTES = 64


@dataclass(eq=False)
class _GrowingFile:
    name: str
    _path: str
    _interval: float
    _timeout: float
    _check: Callable[[], object]
    _offset: int = 0
    _tail: bytes = b""  # The last bytes read: they show whether this is still the same file.

    def read(self, size: int) -> bytes:
        began = time.monotonic()
        while not (data := self._new_bytes(size)):
            left = self._timeout - (time.monotonic() - began)
            if left <= 0:
                break
            self._check()
            time.sleep(min(self._interval, left))
        self._offset += len(data)
        self._tail = (self._tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        return data

    def _new_bytes(self, size: int) -> bytes:
        try:
            with open(self._path, "rb", buffering=0) as file:
                data = os.pread(file.fileno(), size, self._offset - len(self._tail))
        except FileNotFoundError:
            raise FileChangedError("the followed file was removed", path=self.name) from None
        if not data.startswith(self._tail):
            raise FileChangedError("the followed file was cut short or replaced", path=self.name)
        return data[len(self._tail) :]


def growing(
    files: Files, interval: float, timeout: float | None, check: Callable[[], object]
) -> Source:
    """The reader's one file as a source with no end. `check` may raise to stop a wait."""
    if not interval > 0:
        raise ValueError(f"poll_interval must be positive, got {interval}")
    if timeout is not None and not timeout >= 0:
        raise ValueError(f"timeout must not be negative, got {timeout}")
    source = only_source(files)
    if not source.repeatable:
        return source
    if source.local_path is None:
        raise ValueError(f"only a local file can be followed, not {source.name}")
    timeout = math.inf if timeout is None else timeout
    return Pipe(_GrowingFile(source.name, source.local_path, interval, timeout, check))
