"""What `tfrio info` reports."""

from __future__ import annotations

from typing import Any

from ..._errors import ParseError, TFRecordError
from ..._features.describe import Stored, describe
from ..._reading.infer import infer_features
from ..._reading.readers import RecordReader
from ..._records.indexing import index_state
from ..._storage.sources import Source
from .passes import Advance, count_records, each_file

_SAMPLE_RECORDS = 1000
_SAMPLE_BYTES = 64 << 20


def summarise(sources: list[Source], sample: int | None, advance: Advance) -> dict[str, Any]:
    """Fit for JSON. Without `sample`, the features come from a few first records."""
    files = []
    for _, file in each_file(sources, lambda source: _file_summary(source, advance)):
        if isinstance(file, Exception):
            raise file
        files.append(file)
    counts = [file["records"] for file in files]
    return {
        "records": None if None in counts else sum(counts),
        "bytes": sum(file["bytes"] for file in files),
        "files": files,
        **_payloads(sources, sample),
    }


def _file_summary(source: Source, advance: Advance) -> dict[str, Any]:
    records = error = None
    try:
        records = count_records(source, advance, may_download=False)
    except TFRecordError as fault:
        error = str(fault)
    return {
        "path": source.name,
        "records": records,
        "bytes": source.size(),
        "compression": source.compression(),
        "index": index_state(source),
        "error": error,
    }


def _payloads(sources: list[Source], sample: int | None) -> dict[str, Any]:
    features: dict[tuple[str, bool], dict[str, Any]] = {}
    sampled = size = others = 0
    error = None
    try:
        with RecordReader(sources) as reader:
            for payload in reader:
                try:
                    for stored in describe(payload):
                        _add(features, stored)
                except ParseError:
                    others += 1
                sampled, size = sampled + 1, size + len(payload)
                if sampled == (sample or _SAMPLE_RECORDS) or (not sample and size > _SAMPLE_BYTES):
                    break
    except TFRecordError as fault:
        error = str(fault)
    spec = problem = None
    if features and not others:
        try:
            spec = repr(infer_features(sources, sample=sampled))
        except ParseError as fault:
            problem = str(fault).partition(": ")[2]
    return {
        "sampled": sampled,
        "payload": _payload_kind(sampled, others, any(in_lists for _, in_lists in features)),
        "other_payloads": others,
        "features": [
            {**feature, "present": feature["present"] / sampled}
            for _, feature in sorted(features.items())
        ],
        "spec": spec,
        "spec_problem": problem,
        "error": error,
    }


def _payload_kind(sampled: int, others: int, has_lists: bool) -> str | None:
    if others:
        return "other" if others == sampled else "mixed"
    return None if not sampled else "SequenceExample" if has_lists else "Example"


def _add(features: dict[tuple[str, bool], dict[str, Any]], stored: Stored) -> None:
    feature = features.setdefault(
        (stored.key, stored.in_lists),
        {"key": stored.key, "kinds": [], "length": None, "steps": None, "present": 0},
    )
    if stored.in_lists:
        feature["steps"] = _extended(feature["steps"], [len(stored.counts)])
    elif stored.kind is None:  # TensorFlow also takes this for a missing feature.
        return
    if stored.kind and stored.kind not in feature["kinds"]:
        feature["kinds"].append(stored.kind)
    feature["length"] = _extended(feature["length"], stored.counts)
    feature["present"] += 1


def _extended(extremes: list[int] | None, values: list[int]) -> list[int] | None:
    values = [*(extremes or ()), *values]
    return [min(values), max(values)] if values else None
