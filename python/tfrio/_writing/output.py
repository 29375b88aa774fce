"""Takes a writer's frames: deals them to shards, compresses them, and publishes the files."""

from __future__ import annotations

import contextlib
import errno
import operator
import os
import warnings
from typing import Any, NamedTuple

from .. import _core, _os
from .._storage.compression import Deflater, from_suffix, normalise
from .._storage.sources import Options, local_name
from .._storage.urls import is_url, split_url
from .._threads import map_on_threads, thread_count
from .folders import Folder, LocalFolder
from .sinks import ObjectSink, Sink, is_stream

_BUFFER_BYTES = 1 << 20
_BUFFER_BYTES_A_SHARD = 8 << 10


class WriteSettings(NamedTuple):
    compression: str | None
    level: int | None
    append: bool
    atomic: bool
    shards: int | None
    max_shard_bytes: int | None
    save_index: bool
    overwrite: bool
    storage_options: Options
    threads: int | None

    def check(self, compressed: bool) -> None:
        for name, value in ("shards", self.shards), ("max_shard_bytes", self.max_shard_bytes):
            if value is not None and operator.index(value) < 1:
                raise ValueError(f"{name} must be positive, got {value}")
        if self.shards and self.max_shard_bytes:
            raise ValueError("give shards or max_shard_bytes, not both")
        if self.append and (self.shards or self.max_shard_bytes or compressed):
            raise ValueError("append=True takes one uncompressed file")
        if self.max_shard_bytes and not self.atomic:
            raise ValueError("max_shard_bytes needs atomic=True: names wait for the shard count")


def open_folder(path: Any, storage_options: Options) -> Folder:
    if not is_url(path):
        return LocalFolder(local_name(path))
    from .uploads import RemoteFolder

    return RemoteFolder(path, storage_options)


class _Shard:
    def __init__(self, sink: Sink, deflater: Deflater | None) -> None:
        self.sink, self._deflater = sink, deflater
        self.size = 0  # Of its frames, before compression.

    def write(self, frames: memoryview) -> None:
        self.size += len(frames)
        for data in self._deflater.compress(frames) if self._deflater else (frames,):
            self.sink.write(data)

    def flush(self) -> None:
        for data in self._deflater.flush() if self._deflater else ():
            self.sink.write(data)
        self.sink.flush()

    def end_stream(self) -> None:
        deflater, self._deflater = self._deflater, None
        for data in deflater.finish() if deflater else ():
            self.sink.write(data)


class Output:
    """For one thread at a time. After an error of the disk it refuses all but `abandon`."""

    def __init__(self, path: Any, settings: WriteSettings) -> None:
        self.frames = _core.Frames()  # Not yet written.
        self.buffer_bytes = max(_BUFFER_BYTES, (settings.shards or 1) * _BUFFER_BYTES_A_SHARD)
        self.process = _os.process
        self._settings = settings
        self._shards: list[_Shard] = []
        self._turn = 0
        self._failed = False
        self._sharded = bool(settings.shards or settings.max_shard_bytes)
        target = path if hasattr(path, "write") or is_url(path) else local_name(path)
        plain_name = split_url(target)[0] if is_url(target) else target
        suffix_says = from_suffix(plain_name) if isinstance(target, str) else "none"
        chosen = normalise(settings.compression)
        self._compression = suffix_says if chosen == "auto" else chosen
        settings.check(self._compression != "none")
        self._threads = thread_count(settings.threads)
        # Many shards take a thread each, so that none has to gather blocks for all the threads.
        is_many = self._compression != "none" and (settings.shards or 1) >= self._threads
        self._shards_at_once = self._threads if is_many else 1
        self._deflater()  # Refuses a bad level before any file is made.
        self._folder: Folder | None = None
        self._atomic = False
        if not is_url(target) and is_stream(target):
            if self._sharded or settings.save_index:
                raise ValueError("a file object or pipe cannot be sharded or indexed")
            self._shards.append(_Shard(ObjectSink(target), self._deflater()))
            return
        self._atomic = settings.atomic and not settings.append
        if is_url(target) and not self._atomic:
            raise ValueError(
                "a remote file appears whole, so a URL needs atomic=True and append=False"
            )
        self._folder = folder = open_folder(target, settings.storage_options)
        names = self._names(folder, settings.shards or 1)
        self._obsolete(folder, names if settings.shards else [])
        try:
            for name in names:
                self._open(folder, name)
        except BaseException:
            self.discard()
            raise

    @property
    def paths(self) -> list[str]:
        if (folder := self._folder) is None:
            return []
        return [folder.shown(name) for name in self._names(folder, len(self._shards))]

    def _deflater(self) -> Deflater | None:
        if self._compression == "none":
            return None
        return Deflater(
            self._compression, self._settings.level, self._threads // self._shards_at_once
        )

    def _names(self, folder: Folder, count: int) -> list[str]:
        return folder.shard_names(count) if self._sharded else [folder.stem + folder.suffix]

    def _obsolete(self, folder: Folder, own: list[str]) -> list[str]:
        return folder.other_shards(own, self._settings.overwrite) if self._sharded else []

    def _open(self, folder: Folder, name: str) -> None:
        if self._atomic:
            sink = folder.partial(name)
        else:
            assert isinstance(folder, LocalFolder)
            sink = folder.appending(name) if self._settings.append else folder.direct(name)
        self._shards.append(_Shard(sink, self._deflater()))

    def _begin(self) -> None:
        if self._failed:
            raise OSError(errno.EIO, "an earlier write failed part way, so the output is not whole")
        self._failed = True  # Until the step is through.

    def write(self, frames: memoryview | None = None) -> None:
        """Pass on the buffered frames, and then `frames`."""
        self._begin()
        for data in self.frames.take(), frames:
            if data:
                self._distribute(data)
        self._failed = False

    def _distribute(self, frames: memoryview) -> None:
        if (limit := self._settings.max_shard_bytes) and (folder := self._folder):
            while frames:
                shard = self._shards[-1]
                size = _core.frames_that_fit(frames, max(limit - shard.size, 0), shard.size == 0)
                shard.write(frames[:size])
                frames = frames[size:]
                if frames:
                    shard.end_stream()
                    shard.sink.finish()
                    self._open(folder, f"{folder.stem}-{len(self._shards):05}{folder.suffix}")
        elif len(self._shards) == 1:
            self._shards[0].write(frames)
        else:
            hands, self._turn = _core.deal_frames(frames, len(self._shards), self._turn)
            dealt = [pair for pair in zip(self._shards, hands, strict=True) if pair[1]]
            map_on_threads(lambda pair: pair[0].write(pair[1]), dealt, self._shards_at_once)

    def flush(self) -> None:
        self.write()
        self._begin()
        for shard in self._shards:
            shard.flush()
        self._failed = False

    def _end_streams(self) -> None:
        self.write()
        self._begin()
        map_on_threads(_Shard.end_stream, self._shards, self._shards_at_once)

    def publish(self) -> None:
        try:
            self._end_streams()
            for shard in self._shards:
                shard.sink.finish()
            if (folder := self._folder) is None:
                return
            names = self._names(folder, len(self._shards))
            partials = [shard.sink.name for shard in self._shards] if self._atomic else []
            obsolete = self._obsolete(folder, names)
            if partials or obsolete:
                folder.publish(dict(zip(names, partials, strict=False)), obsolete, self._sharded)
        except BaseException:
            self.abandon("could not be closed")
            raise
        if self._settings.save_index:
            self._index([folder.path(name) for name in names])

    def _index(self, paths: list[str]) -> None:
        from .._records.indexing import write_indexes

        options = self._settings.storage_options
        for result in write_indexes(paths, max_record_bytes=2**62, storage_options=options):
            if result.error is not None:
                raise result.error

    def abandon(self, why: str) -> None:
        """Keep what was written, without publishing it."""
        if self.process is not _os.process:
            return
        try:
            if not self._failed:
                self._end_streams()
        finally:
            self._release()
            if self._atomic:
                more = f" and {len(self._shards) - 1} more beside it" * (len(self._shards) > 1)
                warnings.warn(
                    f"a writer {why}, so {self.paths[0]} was not published; its records are in "
                    f"{self._shards[0].sink.name}{more}",
                    stacklevel=2,
                )

    def discard(self) -> None:
        self._release()
        for shard in self._shards if self._atomic else ():
            with contextlib.suppress(OSError):
                os.unlink(shard.sink.name)

    def _release(self) -> None:
        for shard in self._shards:
            with contextlib.suppress(OSError):
                shard.sink.release()
