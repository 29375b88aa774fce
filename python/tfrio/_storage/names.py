"""What the names in a folder say: which files are data, and which may repeat one another."""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict
from collections.abc import Container, Iterable

from .. import _core
from .._errors import TFRecordError
from .._faults import warn
from .._threads import map_on_threads
from .._wording import plain
from .compression import HEAD_BYTES, StreamDamage, inflate
from .sources import Source
from .urls import is_url, public

SHARD = re.compile(r"(?P<stem>.*)-(?P<number>\d{5,})-of-(?P<count>\d{5,})(?P<suffix>(?:\..*)?)")
LOOKUPS_IN_FLIGHT = 8

SIDE_FOLDER = re.compile(
    r"\.|_temporary|beam-temp-|(_delta_log|_spark_metadata|__MACOSX|__pycache__|@eaDir|lost\+found)\Z"
)
_SIDE_FILE = re.compile(
    r"\..*|_(SUCCESS|temporary|metadata|common_metadata|started_.*|committed_.*)|.*_\$folder\$"
    r"|(README|LICEN[CS]E|(MD5|SHA\d+)SUMS)(\.\w+)?|.*[.-]index\.(npy|npz|parquet)"
    r"|.*\.(idx|index|tfindex|json|jsonl|txt|md|csv|tsv|yaml|yml|pbtxt|crc|md5|sha1|sha256)"
    r"|.*\.(sha512|aria2|torrent|dvc)|Thumbs\.db|[Dd]esktop\.ini|Icon\r|.*:Zone\.Identifier",
    re.DOTALL,
)
# Records could have these names too, so the file's first bytes decide.
_LIKELY_SIDE_FILE = re.compile(
    r"(\.(log|out|err|lock|done|success|html?|xml|toml|ini|cfg|rst|pdf|png|jpe?g|svg|py|sh|ipynb"
    r"|asc|sig|metadata|manifest|sums?|checksums?|txt|md|json|csv)"
    r"|(^|/)(wget-log(\.\d+)?|_?(done|success|manifest|checksums?)|readme|licen[cs]e|notice|makefile))\Z",
    re.IGNORECASE,
)
_UNFINISHED = re.compile(r"(\.(part|partial|crdownload|incomplete|tmp)|_?\.gstmp|\._COPYING_)\Z")
_COPY_MARK = re.compile(r" ?\(\d+\)|[ _-]+\(?[Cc]opy\)?( \d+)?|Copy of |~\Z")
_LAST_SUFFIX = re.compile(r"\.([A-Za-z]+|(?P<number>\d+)|~\d+~?)\Z")
_COMPARED_BYTES = 1 << 15


def is_data(path: str, paths: Container[str]) -> bool:
    """Whether a match may hold records. A download's leftover beside the whole file does not."""
    if path.endswith("/") or _SIDE_FILE.fullmatch(path.rpartition("/")[2]):
        return False
    leftover = _UNFINISHED.search(path, max(len(path) - 12, 0))
    return not leftover or path[: leftover.start()] not in paths


def holds_data(source: Source) -> bool:
    """False for a file that is named as other tools' side files are, and has no records."""
    if not source.repeatable or not _LIKELY_SIDE_FILE.search(source.name, len(source.name) - 16):
        return True
    return source.compression() != "none" or _core.is_record_header(
        source.read_range(0, HEAD_BYTES)
    )


def check_shard_sets(paths: Iterable[str]) -> None:
    sets: dict[str, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    for shard in filter(None, map(SHARD.fullmatch, paths)):
        sets[shard["stem"]][int(shard["count"])].add(int(shard["number"]))
    for stem, numbers_by_count in sets.items():
        name = plain(public(stem) if is_url(stem) else stem)
        if len(numbers_by_count) > 1:
            choices = " and ".join(f"'{name}@{count}'" for count in sorted(numbers_by_count))
            raise TFRecordError(
                f"the paths match several sets of shards, {choices}, which may hold the same "
                "records: name one, or remove the old one"
            )
        ((count, numbers),) = numbers_by_count.items()
        if len(numbers) < count:
            first = next(i for i in range(count) if i not in numbers)
            warn(
                f"only {len(numbers)} of the {count} shards of {name} were found; "
                f"the first one missing is number {first}"
            )


def warn_of_twins(sources: list[Source]) -> None:
    """Links and related names only raise the suspicion. Files must also start alike."""
    names = {source.name for source in sources}
    related: dict[object, list[Source]] = defaultdict(list)
    for source in filter(lambda source: source.repeatable, sources):
        related[_original(source.name, names)].append(source)
        related[source.inode or source].append(source)
    twins: dict[str, str] = {}
    for group in (group for group in related.values() if len(group) > 1):
        starts = map_on_threads(_start, group, LOOKUPS_IN_FLIGHT if group[0].remote else 1)
        first: dict[int | None, str] = {}
        for source, start in zip(group, starts, strict=True):
            if start is not None and first.setdefault(start, source.name) != source.name:
                twins[source.name] = first[start]
    if twins:
        twin, original = min(twins.items())
        more = f" ({len(twins) - 1} more files repeat others)" * (len(twins) > 1)
        warn(
            f"{plain(original)} and {plain(twin)} seem to hold the same records, which are then "
            f"read twice{more}: remove one, or name the files that you want"
        )


def _original(path: str, paths: Container[str]) -> str:
    """`path` without what copying, compressing and downloading again add to a name."""
    folder, slash, name = path.rpartition("/")
    path = folder + slash + _COPY_MARK.sub("", name)
    while suffix := _LAST_SUFFIX.search(path, len(folder)):
        if suffix["number"] and path[: suffix.start()] not in paths:
            break  # It numbers a shard.
        path = path[: suffix.start()]
    return path


def _start(source: Source) -> int | None:
    """The checksum of a file's first content, if it has any. Reading reports what fails here."""
    content = b""
    with contextlib.suppress(StreamDamage, OSError):
        stored, kind = [source.read_range(0, 2 * _COMPARED_BYTES)], source.compression()
        for piece in stored if kind == "none" else inflate(stored, kind):
            if len(content := content + piece) >= _COMPARED_BYTES:
                break
    return _core.crc32c(content[:_COMPARED_BYTES], 0) if content else None
