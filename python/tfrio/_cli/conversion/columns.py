"""Records as columns of one shape each, for the formats that hold nothing else."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from ..._arrays import Ragged
from ..._errors import ParseError
from ..._features import specs
from ..._features.spec_files import load_features
from ..._reading.infer import infer_features
from ..._reading.readers import ExampleReader
from ..._storage.sources import Source
from ..tools.passes import batch_size_for, count_records
from ..tools.stats import Feature, survey
from .request import Request

_ELSEWHERE = "JSON Lines and Parquet can hold it, or --keys leaves it out"


class Column(NamedTuple):
    spec: Any
    shape: tuple[int, ...]
    missing: int  # The number of records that lack it.


class Cells(NamedTuple):
    values: npt.NDArray[Any]  # A row for each record that has one. Text is `str` objects.
    present: npt.NDArray[np.bool_] | None


def plan_columns(request: Request, sources: list[Source]) -> tuple[int, dict[str, Column]]:
    """The number of records, and their columns. This takes a pass over the data."""
    if request.features is not None:
        given = _given_features(request, request.features)
        records = sum(count_records(source, request.advance) or 0 for source in sources)
        request.advance(-records)
        return records, {key: _given_column(key, spec) for key, spec in given.items()}
    records, features = _surveyed(request, sources)
    tensors = _tensor_specs(sources)
    return records, {k: _column(k, f, tensors.get(k), records) for k, f in features.items()}


def fitting_features(request: Request, sources: list[Source]) -> dict[str, Any]:
    """The spec that gives Arrow the plainest column for each key."""
    if request.features is not None:
        return _given_features(request, request.features)
    records, features = _surveyed(request, sources)
    tensors, fitting = _tensor_specs(sources), dict[str, Any]()
    for key, feature in features.items():
        shortest, longest = feature.lengths or (1, 1)
        if feature.in_lists:
            fitting[key] = specs.FeatureList(specs.VarLenFeature(_dtype(feature)))
        elif key in tensors:
            is_one = longest == 1 and feature.records == records
            fitting[key] = tensors[key] if is_one else specs.RepeatedFeature(tensors[key])
        elif shortest == longest and not feature.has_empty_lists:
            fitting[key] = specs.FixedLenFeature([longest] * (longest > 1), _dtype(feature))
        else:
            fitting[key] = specs.VarLenFeature(_dtype(feature))
    return fitting


def _given_features(request: Request, path: str) -> dict[str, Any]:
    if not (features := request.select(load_features(path))):
        raise ValueError(f"{path} lists no feature")
    return features


def _surveyed(request: Request, sources: list[Source]) -> tuple[int, dict[str, Feature]]:
    records, features = survey(sources, request.keys, request.advance, with_values=False)
    request.advance(-records)
    if empty := [key for key, feature in features.items() if feature.kind is None]:
        request.notes["empty"] = f"left out {', '.join(map(repr, empty))}: no record has a value"
    if len(empty) == len(features):
        raise ParseError("there are no values to make columns of", path=sources[0].name)
    return records, {key: feature for key, feature in features.items() if feature.kind}


def _dtype(feature: Feature) -> Any:
    if feature.kind == "bytes":
        return str if feature.is_text else bytes
    return np.float32 if feature.kind == "float" else np.int64


def _tensor_specs(sources: list[Source]) -> dict[str, Any]:
    """The keys that hold serialized tensors of one dtype and shape, as `--float64` writes."""
    with contextlib.suppress(ParseError):
        found = {
            key: spec.spec if isinstance(spec, specs.RepeatedFeature) else spec
            for key, spec in infer_features(sources, sample=100).items()
        }
        return {
            k: s for k, s in found.items() if isinstance(s, specs.TensorFeature) and _is_fixed(s)
        }
    return {}


def _is_fixed(spec: Any) -> bool:
    kinds = specs.FixedLenFeature | specs.TensorFeature | specs.RawFeature | specs.ImageFeature
    if not isinstance(spec, kinds) or spec.shape is None or getattr(spec, "dtype", 0) is None:
        return False
    return all(size is not None and size >= 0 for size in spec.shape)


def _given_column(key: str, spec: Any) -> Column:
    if not _is_fixed(spec):
        raise ParseError(f"its spec has no fixed shape; {_ELSEWHERE}", key=key)
    return Column(spec, tuple(spec.shape), 0)


def _column(key: str, feature: Feature, tensor: Any, records: int) -> Column:
    shortest, longest = feature.lengths or (1, 1)
    if feature.in_lists:
        raise ParseError(f"this is a feature list, which no column fits; {_ELSEWHERE}", key=key)
    if shortest != longest:
        raise ParseError(
            f"records have {shortest} to {longest} values, which no column fits; {_ELSEWHERE}",
            key=key,
        )
    shape = (longest,) if longest > 1 else ()
    if tensor is not None:
        shape = (*shape, *tensor.shape)
        return Column(specs.RepeatedFeature(tensor), shape, records - feature.records)
    spec = specs.VarLenFeature(_dtype(feature))
    return Column(spec, shape, records - feature.records)


def column_batches(
    sources: list[Source], columns: dict[str, Column]
) -> Iterator[tuple[int, dict[str, Cells]]]:
    features = {key: column.spec for key, column in columns.items()}
    with ExampleReader(sources, features) as reader:
        for batch in reader.batches(batch_size_for(sources)):
            size = len(next(iter(batch.values())))
            yield size, {key: _cells(key, batch[key], columns[key]) for key in columns}


def _cells(key: str, values: Any, column: Column) -> Cells:
    present = None
    if isinstance(values, Ragged):
        present = values.lengths > 0
        values = values.values.reshape(int(present.sum()), *column.shape)
    if values.dtype == object:
        try:
            texts = [v if isinstance(v, str) else str(v, "utf-8") for v in values.flat]
        except UnicodeDecodeError:
            raise ParseError(f"these bytes are not UTF-8 text; {_ELSEWHERE}", key=key) from None
        values = np.array(texts, object).reshape(values.shape)
    return Cells(values, present if column.missing else None)
