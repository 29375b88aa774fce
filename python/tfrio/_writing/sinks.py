"""Where a writer's bytes go, and how its files get their names."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import stat
from collections.abc import Iterator
from typing import Any

from .._records.index import build_index
from .._records.saved import remove_beside
from .._storage.sources import LocalFile, local_name
from .syncing import Syncer

MOST_OPEN_FILES = 32


def _write_all(fd: int, data: Any, name: str) -> None:
    rest = memoryview(data)
    try:
        while rest:
            rest = rest[os.write(fd, rest) :]
    except OSError as error:
        raise OSError(error.errno, error.strerror, name) from None


class Sink:
    """One output. It buffers nothing, so a forked child has nothing to write twice."""

    name: str  # Where the bytes are now.

    def write(self, data: Any) -> None:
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
        self.name = str(getattr(self._file, "name", f"<{type(target).__name__}>"))

    def write(self, data: Any) -> None:
        rest = memoryview(data)
        while rest:
            written = self._file.write(rest)
            rest = rest[len(rest) if written is None else written :]

    def flush(self) -> None:
        getattr(self._file, "flush", bool)()

    def release(self) -> None:
        self._file.close() if self._own else self.flush()


class FileSink(Sink):
    def __init__(self, path: str, flags: int, *, durable: bool, keep_open: bool = True) -> None:
        self.name = path
        self._syncer = Syncer(path, keep_open) if durable else None
        self._fd: int | None = os.open(path, os.O_WRONLY | os.O_APPEND | flags, 0o666)
        self._inode = os.fstat(self._fd).st_ino
        try:
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._fd)
            raise BlockingIOError(errno.EBUSY, "another writer has this file open", path) from None
        except OSError:
            pass  # This file system has no locks.
        if not keep_open:
            self.release()

    @contextlib.contextmanager
    def _descriptor(self) -> Iterator[int]:
        if self._fd is not None:
            yield self._fd
            return
        fd = os.open(self.name, os.O_WRONLY | os.O_APPEND)
        try:
            if os.fstat(fd).st_ino != self._inode:
                raise OSError(errno.EBUSY, "another writer has replaced this file", self.name)
            yield fd
        finally:
            os.close(fd)

    def write(self, data: Any) -> None:
        with self._descriptor() as fd:
            _write_all(fd, data, self.name)
            if self._syncer:
                self._syncer.wrote(fd, len(data))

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
            with contextlib.suppress(OSError):
                fcntl.flock(fd, fcntl.LOCK_UN)  # A forked child's copy would keep the lock.
            os.close(fd)


class Folder:
    """The folder that a writer's files go to. Names are relative to it."""

    name: str  # That of the file, or the stem of the shards.

    def shown(self, name: str) -> str:
        raise NotImplementedError

    def path(self, name: str) -> str:
        """What a reader can open, wherever the process has moved to."""
        raise NotImplementedError

    def names(self) -> list[str]:
        raise NotImplementedError

    def partial(self, name: str) -> Sink:
        """A hidden file of its own, to be published later."""
        raise NotImplementedError

    def direct(self, name: str) -> Sink:
        """A new file under its final name. The old one is replaced, never truncated."""
        raise NotImplementedError

    def appending(self, name: str) -> Sink:
        raise NotImplementedError

    def publish(self, sinks: dict[str, Sink], obsolete: list[str], stem: str | None) -> None:
        """Give finished files their names. `stem` is set if they are a set of shards."""
        raise NotImplementedError


class LocalFolder(Folder):
    def __init__(self, path: str) -> None:
        self._shown, self.name = os.path.split(path)
        self._folder = os.path.join(os.getcwd(), self._shown)
        self._opened = 0
        if not self.name or os.path.isdir(path):
            raise IsADirectoryError(errno.EISDIR, "a writer needs a file's name", path)
        os.makedirs(self._folder, exist_ok=True)

    def shown(self, name: str) -> str:
        return os.path.join(self._shown, name)

    def path(self, name: str) -> str:
        return os.path.join(self._folder, name)

    def names(self) -> list[str]:
        return os.listdir(self._folder)

    def _target(self, name: str) -> str:
        return os.path.realpath(self.path(name))  # Writing through a link keeps the link.

    def partial(self, name: str, durable: bool = True) -> Sink:
        folder = os.path.dirname(self._target(name))
        short = os.fsdecode(os.fsencode(name)[:200])
        path = os.path.join(folder, f".{short}.{os.urandom(6).hex()}.partial")
        self._opened += 1
        keep_open = self._opened <= MOST_OPEN_FILES
        return FileSink(path, os.O_CREAT | os.O_EXCL, durable=durable, keep_open=keep_open)

    def direct(self, name: str) -> Sink:
        sink = self.partial(name, durable=False)
        remove_beside(self._folder, [name])
        self._rename(sink, name)
        return sink

    def appending(self, name: str) -> Sink:
        sink = FileSink(self.path(name), os.O_CREAT, durable=False)
        try:
            if LocalFile(sink.name).compression() != "none":
                raise ValueError(f"cannot append to {self.shown(name)}, which is compressed")
            build_index(sink.name, max_record_bytes=2**62)  # Refuses a file with a broken end.
        except BaseException:
            sink.release()
            raise
        return sink

    def publish(self, sinks: dict[str, Sink], obsolete: list[str], stem: str | None) -> None:
        with self._marked(stem) if stem is not None else contextlib.nullcontext():
            remove_beside(self._folder, [*sinks, *obsolete])
            for name, sink in sinks.items():
                self._rename(sink, name)
            for name in obsolete:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(self.path(name))
            self._sync()

    def _rename(self, sink: Sink, name: str) -> None:
        target = self._target(name)
        with contextlib.suppress(OSError):
            os.chmod(sink.name, stat.S_IMODE(os.stat(target).st_mode))
        os.replace(sink.name, target)
        sink.name = target

    @contextlib.contextmanager
    def _marked(self, stem: str) -> Iterator[None]:
        """Readers refuse the set while its marker is there, and other writers wait their turn."""
        marker = self.path(f".{stem}.publishing")
        while True:
            with open(marker, "ab") as file:
                with contextlib.suppress(OSError):
                    fcntl.flock(file, fcntl.LOCK_EX)
                if os.fstat(file.fileno()).st_nlink == 0:
                    continue
                self._sync()
                yield
                os.unlink(marker)
                self._sync()
                return

    def _sync(self) -> None:
        with contextlib.suppress(OSError):  # Not every file system can sync a folder.
            fd = os.open(self._folder, os.O_RDONLY)
            try:
                os.fsync(fd)
            finally:
                os.close(fd)


def is_stream(path: Any) -> bool:
    """Whether `path` is a file object, a pipe or a device, which takes bytes as they come."""
    if hasattr(path, "write"):
        return True
    name = local_name(path)
    return os.path.exists(name) and not os.path.isfile(name) and not os.path.isdir(name)
