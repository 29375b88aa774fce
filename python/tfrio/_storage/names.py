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

# The patterns stay text, since only a process that reads a folder needs them compiled.
SIDE_FOLDER = (
    r"\.|_temporary|beam-temp-"
    r"|(_delta_log|_spark_metadata|__MACOSX|__pycache__|@eaDir|lost\+found)\Z"
)
_SIDE_NAME = (
    r"(?s)\..*|_(SUCCESS|temporary|metadata|common_metadata|started_.*|committed_.*)"
    r"|(README|LICEN[CS]E|(MD5|SHA\d+)SUMS)(\.\w+)?|Thumbs\.db|[Dd]esktop\.ini|Icon\r"
)
_SIDE_ENDS = tuple(
    """.idx .index .tfindex .json .jsonl .txt .md .csv .tsv .yaml .yml .pbtxt .crc .md5 .sha1
    .sha256 .sha512 .aria2 .torrent .dvc _$folder$ :Zone.Identifier
    .index.npy .index.npz .index.parquet -index.npy -index.npz -index.parquet""".split()  # noqa: SIM905
)
# Records could have these names too, in any case, so the file's first bytes decide.
_LIKELY_SIDE_NAME = (
    r"wget-log(\.\d+)?|_?(done|success|manifest|checksums?)|readme|licen[cs]e|notice|makefile"
)
_LIKELY_SIDE_ENDS = tuple(
    """.log .out .err .lock .done .success .htm .html .xml .toml .ini .cfg .rst .pdf .png .jpg .jpeg
    .svg .py .sh .ipynb .asc .sig .metadata .manifest .sum .sums .checksum .checksums .txt .md
    .json .csv""".split()  # noqa: SIM905
)
_UNFINISHED = ".part", ".partial", ".crdownload", ".incomplete", ".tmp", ".gstmp", "._COPYING_"
_COPY_MARK = r" ?\(\d+\)|[ _-]+\(?[Cc]opy\)?( \d+)?|Copy of |~\Z"
_LAST_SUFFIX = r"\.([A-Za-z]+|(?P<number>\d+)|~\d+~?)\Z"
_COMPARED_BYTES = 1 << 15


def is_data(path: str, paths: Container[str]) -> bool:
    """Whether a match may hold records. A download's leftover beside the whole file does not."""
    name = path.rpartition("/")[2]
    if not name or name.endswith(_SIDE_ENDS) or re.fullmatch(_SIDE_NAME, name):
        return False
    if not name.endswith(_UNFINISHED):
        return True
    return re.sub(r"_?\.gstmp\Z|\.\w+\Z", "", path, count=1) not in paths


def holds_data(source: Source) -> bool:
    """False for a file that is named as other tools' side files are, and has no records."""
    name = source.name.rpartition("/")[2].lower()
    is_suspect = name.endswith(_LIKELY_SIDE_ENDS) or re.fullmatch(_LIKELY_SIDE_NAME, name)
    if not is_suspect or not source.repeatable:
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
    related: dict[object, list[Source]] = {}
    eldest: dict[object, Source] = {}
    for source in (source for source in sources if source.repeatable):
        for kin in _original(source.name, names), source.inode or source:
            if eldest.setdefault(kin, source) is not source:
                related.setdefault(kin, [eldest[kin]]).append(source)
    twins: dict[str, str] = {}
    for group in related.values():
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
    name = re.sub(_COPY_MARK, "", name)
    while "." in name and (suffix := re.search(_LAST_SUFFIX, name)):
        if suffix["number"] and folder + slash + name[: suffix.start()] not in paths:
            break  # It numbers a shard.
        name = name[: suffix.start()]
    return folder + slash + name


def _start(source: Source) -> int | None:
    """The checksum of a file's first content, if it has any. Reading reports what fails here."""
    content = b""
    with contextlib.suppress(StreamDamage, OSError):
        stored, kind = [source.read_range(0, 2 * _COMPARED_BYTES)], source.compression()
        for piece in stored if kind == "none" else inflate(stored, kind):
            if len(content := content + piece) >= _COMPARED_BYTES:
                break
    return _core.crc32c(content[:_COMPARED_BYTES], 0) if content else None
