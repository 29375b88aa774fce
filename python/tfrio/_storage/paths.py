"""From a `paths` argument to the files that it names."""

from __future__ import annotations

import errno
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

from .._errors import TFRecordError
from .._threads import map_on_threads
from .._wording import plain
from .compression import SUFFIXES
from .names import (
    LOOKUPS_IN_FLIGHT,
    SHARD,
    SIDE_FOLDER,
    check_shard_sets,
    holds_data,
    is_data,
    warn_of_twins,
)
from .sources import (
    LocalFile,
    Options,
    Pipe,
    Source,
    from_file_object,
    local_name,
    write_atomically,
)
from .urls import is_url, public, split_url

_SHARD_SET = re.compile(r"(?P<stem>.+)@(?P<count>[1-9]\d{0,6})(?P<suffix>(?:\.[^@]*)?)")
_ENDS = (*SUFFIXES, *map(str.upper, SUFFIXES))
_WILDCARD = re.compile(r"[*?\[]")


class Tree(Protocol):
    """A file system, as far as finding files goes. A folder is "" or ends in a slash."""

    lists_every_file: bool  # A web server's page for a folder need not.

    def find(self, path: str) -> Source | bool:
        """The file at `path`; otherwise whether a folder is there."""

    def entries(self, folder: str) -> Mapping[str, bool] | None:
        """Whether each name in `folder` is a folder itself; `None` if it may not be listed."""

    def listed(self, path: str) -> Source:
        """The file at `path`, which a listing showed or which is taken on trust."""

    def is_hidden_file(self, path: str) -> bool: ...


class _LocalTree:
    lists_every_file = True

    def find(self, path: str) -> Source | bool:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return False
        if stat.S_ISDIR(status.st_mode):
            return True
        is_file = stat.S_ISREG(status.st_mode)
        return LocalFile(path, (status.st_dev, status.st_ino)) if is_file else Pipe(path)

    def entries(self, folder: str) -> Mapping[str, bool]:
        try:
            with os.scandir(folder or ".") as entries:
                return {entry.name: entry.is_dir() for entry in entries}
        except (FileNotFoundError, NotADirectoryError):
            return {}

    def listed(self, path: str) -> Source:
        found = self.find(path)
        if not isinstance(found, Source):  # A link to nothing, which may be a shard not fetched.
            raise _not_found("No such file", path)
        return found

    def is_hidden_file(self, path: str) -> bool:
        return os.path.lexists(path)


def write_file(path: str | os.PathLike[str], data: Any, storage_options: Options = None) -> None:
    """Make a file at a path or a URL, and its folders. No one sees a part of it."""
    if not is_url(path):
        return write_atomically(local_name(path), data)
    from .remote.files import Server

    Server(str(path), storage_options).change("write", str(path), bytes(data))


def expand(paths: Any, storage_options: Options = None, *, any_name: bool = False) -> list[Source]:
    """The files of a path, glob, folder, URL, `name@N`, file object, or list of those.

    With `any_name`, a glob may be one that matches only what readers pass over, such as `*.csv`.
    """
    is_single = isinstance(paths, (str, bytes, os.PathLike, Source)) or hasattr(paths, "read")
    if not is_single and not isinstance(paths, Iterable):
        raise TypeError(f"paths must be a path, a list of paths or a file object, got {paths!r}")
    if isinstance(paths, (set, frozenset)):
        paths = sorted(paths, key=str)  # A set's own order differs between processes.
    items = [paths] if is_single else list(paths)
    if not items:
        raise FileNotFoundError(errno.ENOENT, "The list of paths is empty")
    finder = _Finder(storage_options, any_name)
    threads = LOOKUPS_IN_FLIGHT if all(map(is_url, items)) else 1
    sources = [
        source for found in map_on_threads(finder.sources, items, threads) for source in found
    ]
    # A file that is listed twice is one source, which notices a change between its two readings.
    first: dict[object, Source] = {}
    return [first.setdefault((s.name, s.local_path), s) if s.local_path else s for s in sources]


class _Finder:
    def __init__(self, storage_options: Options, any_name: bool) -> None:
        self._options, self._any_name = storage_options, any_name
        self._trees: dict[object, Tree] = {}
        self._published: set[str] = set()

    def sources(self, item: Any) -> list[Source]:
        if isinstance(item, Source):
            return [item]
        if hasattr(item, "read") and not isinstance(item, os.PathLike):
            return [from_file_object(item)]
        if isinstance(item, bytes) and b"\0" in item:
            raise TypeError("paths holds data, not a path; wrap it in io.BytesIO")
        if not isinstance(item, (str, bytes, os.PathLike)):
            raise TypeError(f"a path must be a str, a PathLike or a file object, got {item!r}")
        tree, path = self._tree(os.fsdecode(item))
        shard_set = _SHARD_SET.fullmatch(_split(path)[1])
        try:
            found = tree.find(path)
        except PermissionError:  # To those who may not list, S3 says this of a missing key too.
            if not shard_set and not _WILDCARD.search(path):
                raise
            found = False
        if isinstance(found, Source):
            self._refuse_unpublished(tree, [path])
            return [found]
        if shard_set and not found:
            sources = list(map(tree.listed, self._shards(tree, _split(path)[0], shard_set)))
        else:
            sources = self._matches(tree, path, is_folder=found)
        warn_of_twins(sources)
        return sources

    def _tree(self, name: str) -> tuple[Tree, str]:
        if not is_url(name):
            return _LocalTree(), local_name(name)
        from .remote.files import RemoteTree

        path, rest = split_url(name)
        server = (*path.split("/")[:3], rest)
        return self._trees.setdefault(server, RemoteTree(name, self._options)), path

    def _matches(self, tree: Tree, path: str, is_folder: bool) -> list[Source]:
        if is_folder:
            folder, patterns = path if path.endswith("/") else path + "/", ["*"]
        elif wildcard := _WILDCARD.search(path, _path_start(path)):
            folder = _split(path[: wildcard.start()])[0]
            patterns = [part for part in path[len(folder) :].split("/") if part]
            if path.endswith("/") or patterns[-1] == "**":
                patterns.append("*")
        else:
            raise _not_found("No such file or directory" + _shard_hint(tree, path), path)
        matches = dict.fromkeys(sorted(_glob(tree, folder, patterns)))
        names = [name for name in matches if is_data(name, matches)]
        self._refuse_unpublished(tree, names)
        found = {name: tree.listed(name) for name in names}
        if not self._any_name:
            found = {name: source for name, source in found.items() if holds_data(source)}
        if not found and self._any_name and not is_folder:
            hidden = () if patterns[-1].startswith(".") else "."
            names = [n for n in matches if _split(n)[1] and not _split(n)[1].startswith(hidden)]
            found = {name: tree.listed(name) for name in names}
        if not found:
            hint = _passed_over(list(matches), folder + "/".join(patterns))
            raise _not_found(f"No data file {'is in' if is_folder else 'matches'} it{hint}", path)
        check_shard_sets(found)
        return list(found.values())

    def _shards(self, tree: Tree, folder: str, shard_set: re.Match[str]) -> list[str]:
        stem, count, suffix = shard_set["stem"], int(shard_set["count"]), shard_set["suffix"]
        spellings = [(stem, suffix)]
        if not suffix:
            spellings += [(stem.removesuffix(end), end) for end in _ENDS]
        entries = tree.entries(folder) if tree.lists_every_file else None
        best: tuple[list[str], list[str]] | None = None
        denied: PermissionError | None = None
        for start, end in spellings:
            for width in sorted({5, max(5, len(str(count)))}):
                names = [f"{start}-{i:0{width}}-of-{count:05}{end}" for i in range(count)]
                if entries is not None:
                    missing = [name for name in names if name not in entries]
                else:
                    try:
                        missing = [] if tree.find(folder + names[0]) else names
                    except PermissionError as error:  # As above, it may only be missing.
                        missing, denied = names, denied or error
                if best is None or len(missing) < len(best[1]):
                    best = names, missing
            if best and not best[1]:
                break
        assert best is not None
        paths = [folder + name for name in best[0]]
        self._refuse_unpublished(tree, paths[:1])
        if missing := best[1]:
            message = f"{len(missing)} of {count} shards are missing"
            raise denied or _not_found(message, folder + missing[0])
        return paths

    def _refuse_unpublished(self, tree: Tree, paths: list[str]) -> None:
        for path in paths:
            folder, name = _split(path)
            shard = SHARD.fullmatch(name)
            marker = shard and f"{folder}.{shard['stem']}.publishing"
            if not marker or marker in self._published:
                continue
            if tree.is_hidden_file(marker):
                raise TFRecordError(
                    "a writer is publishing these shards, or was stopped while it did, so old and "
                    "new ones may be mixed: wait, or write them again "
                    f"({plain(public(marker))} exists)",
                    path=public(path),
                )
            self._published.add(marker)


def _split(path: str) -> tuple[str, str]:
    folder, slash, name = path.rpartition("/")
    return folder + slash, name


def _path_start(path: str) -> int:
    """Where the path starts in a URL. The brackets of an IPv6 host are no wildcard."""
    host = re.match(r"\w+://[^/]*\[[0-9a-fA-F:]*:[0-9a-fA-F:]*\]", path)
    return host.end() if host else 0


def _passed_over(matches: list[str], pattern: str) -> str:
    names = [_split(match.rstrip("/"))[1] + "/" * match.endswith("/") for match in matches]
    hint = f"passed over: {', '.join(names[:3])}"
    if "**" not in pattern and any(
        n.endswith("/") and not re.match(SIDE_FOLDER, n[:-1]) for n in names
    ):
        deeper = pattern + "*" if pattern.endswith("/*") or pattern == "*" else pattern + "/**"
        hint += (
            f"; for the files in subfolders, use '{public(deeper) if is_url(deeper) else deeper}'"
        )
    return plain(f" ({hint})") if names else ""


def _not_found(message: str, path: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, message, public(path) if is_url(path) else path)


def _shard_hint(tree: Tree, path: str) -> str:
    folder, name = _split(path)
    try:
        entries = tree.entries(folder) if tree.lists_every_file else None
    except OSError:
        return ""
    shards = filter(None, map(SHARD.fullmatch, entries or ()))
    shard = next((s for s in shards if name in (s["stem"], s["stem"] + s["suffix"])), None)
    return f" (for its shards, use '{plain(name)}@{int(shard['count'])}')" if shard else ""


def _glob(tree: Tree, folder: str, patterns: list[str]) -> Iterator[str]:
    """What matches `patterns`, one a level, below `folder`. Folders end in a slash."""
    import fnmatch

    pattern, deeper = patterns[0], patterns[1:]
    if deeper and not _WILDCARD.search(pattern):
        yield from _glob(tree, f"{folder}{pattern}/", deeper)
        return
    entries = tree.entries(folder)
    if entries is None:
        raise PermissionError(
            errno.EACCES,
            "The folder cannot be listed; name its files, or use name@N",
            public(folder),
        )
    if pattern == "**":
        yield from _glob(tree, folder, deeper)
        deeper, pattern = patterns, "*"
    is_literal = pattern in entries and pattern != "*"
    for name in [pattern] if is_literal else fnmatch.filter(entries, pattern):
        if not deeper:
            yield folder + name + "/" * entries[name]
            continue
        is_hidden = not is_literal and re.match(SIDE_FOLDER, name)
        # As in a shell, "**" does not follow links, which could list a file many times.
        is_link = patterns[0] == "**" and os.path.islink(folder + name)
        if entries[name] and not is_hidden and not is_link:
            yield from _glob(tree, f"{folder}{name}/", deeper)
