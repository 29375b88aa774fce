"""Notices a local file that changed between two passes over it, when nothing holds it open."""

from __future__ import annotations

from .._errors import FileChangedError
from .sources import LocalFile, Source

_TAIL_BYTES = 64


class SeenFiles:
    def __init__(self) -> None:
        self._seen: dict[str, tuple[int, int, bytes]] = {}

    def check(self, source: Source) -> None:
        """Raise unless the file is as this last saw it, or has only grown."""
        if not isinstance(source, LocalFile):
            return
        status = source.status()
        if seen := self._seen.get(source.local_path):
            size, modified, tail = seen
            untouched = (status.st_size, status.st_mtime_ns) == (size, modified)
            if not (untouched or status.st_size > size) or _tail(source, size) != tail:
                how = "cut short" if status.st_size < size else "changed or replaced"
                message = f"the file was {how} after it was first read; make a new reader"
                raise FileChangedError(message, path=source.name)
            if untouched:
                return
        tail = _tail(source, status.st_size)
        self._seen[source.local_path] = status.st_size, status.st_mtime_ns, tail


def _tail(source: Source, end: int) -> bytes:
    return source.read_range(max(end - _TAIL_BYTES, 0), min(end, _TAIL_BYTES))
