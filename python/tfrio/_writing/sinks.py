"""Where a writer's bytes go: a file, a pipe or a file object."""

from __future__ import annotations

import contextlib
import errno
import io
import os
from collections.abc import Iterator
from typing import Any

from .. import _os
from .._storage.sources import local_name, name_of
from .syncing import Syncer


class Sink:
    """One output. It buffers nothing, so a forked child has nothing to write twice."""

    name: str  # Where the bytes are now.

    def write(self, data: Any) -> None:
        raise NotImplementedError

    def position(self) -> int | None:
        """How far it is written, if `cut_back` can return there."""
        raise NotImplementedError

    def cut_back(self, position: int | None) -> None:
        """Take back what was written since `position`, or raise `OSError`."""
        raise NotImplementedError

    def flush(self) -> None:
        pass

    def finish(self) -> None:
        """Make all that was written last, and let go of the file."""
        self.release()

    def release(self) -> None:
        pass


class ObjectSink(Sink):
    """A caller's binary file object, which stays open, or a pipe or device at a path."""

    def __init__(self, target: Any) -> None:
        self._own = isinstance(target, str)
        self._file = open(target, "wb", buffering=0) if self._own else target  # noqa: SIM115
        self.name = name_of(self._file)
        self._ends_here = isinstance(self._file, io.BytesIO)
        with contextlib.suppress(OSError):
            if isinstance(self._file, io.FileIO | io.BufferedWriter | io.BufferedRandom):
                self._ends_here = os.fstat(self._file.fileno()).st_size <= self._file.tell()

    def write(self, data: Any) -> None:
        rest = memoryview(data)
        while rest:
            written = self._file.write(rest)
            rest = rest[len(rest) if written is None else written :]

    def position(self) -> int | None:
        return self._file.tell() if self._ends_here else None

    def cut_back(self, position: int | None) -> None:
        # The caller may have data further on.
        if position is None or self._file.tell() != self._file.seek(0, os.SEEK_END):
            raise OSError(errno.ESPIPE, "what was written cannot be taken back", self.name)
        self._file.truncate(position)
        self._file.seek(position)

    def flush(self) -> None:
        if hasattr(self._file, "flush"):
            self._file.flush()

    def release(self) -> None:
        self._file.close() if self._own else self.flush()


class FileSink(Sink):
    def __init__(self, path: str, flags: int, *, durable: bool, keep_open: bool = True) -> None:
        self.name = path
        self._syncer = Syncer() if durable else None
        self._fd: int | None = os.open(path, os.O_WRONLY | os.O_APPEND | flags, 0o666)
        is_free = True
        with contextlib.suppress(OSError):  # This file system may have no locks.
            is_free = _os.try_lock(self._fd)
        if not is_free:
            os.close(self._fd)
            raise BlockingIOError(errno.EBUSY, "another writer has this file open", path)
        status = os.fstat(self._fd)
        self._inode, self._size = _os.inode(status), status.st_size
        if not keep_open:
            self.release()

    @contextlib.contextmanager
    def _descriptor(self) -> Iterator[int]:
        """Opens the file for this use, if it is not kept open. Errors get its name."""
        kept = self._fd
        fd = os.open(self.name, os.O_WRONLY | os.O_APPEND) if kept is None else kept
        try:
            if kept is None and _os.inode(os.fstat(fd)) != self._inode:
                raise OSError(errno.EBUSY, "another writer has replaced this file")
            yield fd
        except OSError as error:
            raise OSError(error.errno, error.strerror, self.name) from None
        finally:
            if kept is None:
                os.close(fd)

    def write(self, data: Any) -> None:
        with self._descriptor() as fd:
            _os.write_all(fd, data)
            self._size += len(data)
            if self._syncer:
                self._syncer.wrote(fd, len(data), self._fd is not None)

    def position(self) -> int:
        return self._size

    def cut_back(self, position: int | None) -> None:
        assert position is not None
        with self._descriptor() as fd:
            os.ftruncate(fd, position)
        self._size = position

    def finish(self) -> None:
        if self._syncer:
            with self._descriptor() as fd:
                self._syncer.finish(fd)
        self.release()

    def release(self) -> None:
        if self._syncer:
            self._syncer.wait()
        fd, self._fd = self._fd, None
        if fd is not None:
            _os.unlock(fd)
            os.close(fd)


def is_stream(path: Any) -> bool:
    """Whether `path` is a file object, a pipe or a device, which takes bytes as they come."""
    if hasattr(path, "write"):
        return True
    name = local_name(path)
    return os.path.exists(name) and not os.path.isfile(name) and not os.path.isdir(name)
