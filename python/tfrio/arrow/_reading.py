"""Records as Arrow batches of one schema."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from .. import _core
from .._errors import ParseError, TFRecordError
from .._features import specs
from .._features.plan import AsStored, Plan
from .._reading.readers import ExampleReader, RecordReader
from .._records.sampling import sampled_spec
from . import _arrays as arrays

_BATCH_BYTES = 4 << 20
_MOST_BATCH_RECORDS = 16_384
_PIPE_BATCH_RECORDS = 1024
_SAMPLED_FILES = 8


class Decoded(NamedTuple):
    columns: dict[Any, Any]
    job: _core.Job


class ColumnReader(ExampleReader):
    """Batches in the form that Arrow can wrap, each with the job that knows its records' places."""

    def __init__(self, paths: Any, features: Mapping[str, Any] | None, **options: Any) -> None:
        super().__init__(paths, **options)
        self._features = features

    def _plan(self) -> Plan:
        if self._compiled is None:
            given = self._features
            stored = given and {key: arrays.stored_spec(spec) for key, spec in given.items()}
            self._compiled = Plan(stored, packed=True)
        return self._compiled

    def _batch(self, job: _core.Job) -> Any:
        return Decoded(super()._batch(job), job)

    def decoded(self, batch_size: int) -> Iterator[Decoded]:
        batches: Iterator[Any] = self.batches(batch_size)
        return batches

    def misfit(self, batch: Decoded, row: int, key: str, message: str) -> ParseError:
        file, record, offset = batch.job.place(row)
        path = self._files.sources[file].name
        return ParseError(message, path=path, record=record, offset=offset, key=key)


class Layout(NamedTuple):
    """All that turns records into batches. It pickles, so that other processes can agree on it."""

    features: dict[str, Any] | None
    schema: pa.Schema
    batch_size: int

    def only(self, keys: Sequence[str]) -> Layout:
        for key in set(keys) - set(self.schema.names):
            raise KeyError(f"there is no column {key!r}; there are {self.schema.names}")
        schema = pa.schema([self.schema.field(key) for key in keys])
        known = self.features or {
            field.name: AsStored(field.type.value_type.num_fields > 0) for field in schema
        }
        return Layout({key: known[key] for key in keys}, schema, self.batch_size)

    def record_batches(
        self, reader: ColumnReader, batches: Iterable[Decoded] | None = None
    ) -> Iterator[pa.RecordBatch]:
        kinds = dict(zip(self.schema.names, self.schema.types, strict=True))
        with reader:
            for batch in reader.decoded(self.batch_size) if batches is None else batches:
                rows, found = len(batch.job), _arrays(reader, batch)
                for key in found.keys() - kinds.keys():
                    _refuse_unless_null(reader, batch, key, found[key], None)
                columns = []
                for key, kind in kinds.items():
                    array = found.get(key)
                    if array is None or not array.type.equals(kind):
                        array = _as_type(reader, batch, key, array, kind)
                    columns.append(array)
                if columns:
                    yield pa.RecordBatch.from_arrays(columns, schema=self.schema)
                else:
                    yield pa.RecordBatch.from_arrays([pa.nulls(rows)], ["rows"]).select([])


def _arrays(reader: ColumnReader, batch: Decoded) -> dict[str, pa.Array]:
    found, features, rows = {}, reader._features or {}, len(batch.job)
    for key in reader._features or batch.columns:
        spec = features.get(key)
        try:
            spec = None if isinstance(spec, AsStored) else spec
            found[key] = arrays.to_array(batch.columns[key], spec, rows)
        except arrays.Misfit as misfit:
            row, message = misfit.args
            raise reader.misfit(batch, min(row, rows - 1), key, message) from None
        except TypeError as error:
            raise TypeError(f"cannot read '{key}': {error}") from None
    return found


def _as_type(
    reader: ColumnReader, batch: Decoded, key: str, array: pa.Array | None, kind: pa.DataType
) -> pa.Array:
    if array is not None and not arrays.is_settled(array.type):
        with contextlib.suppress(pa.ArrowException):
            return array.cast(kind)
    if array is not None:
        _refuse_unless_null(reader, batch, key, array, kind)
    return pa.nulls(len(batch.job), kind)


def _refuse_unless_null(
    reader: ColumnReader, batch: Decoded, key: str, array: pa.Array, kind: pa.DataType | None
) -> None:
    if array.null_count == len(array):
        return
    if kind is None or not arrays.is_settled(kind):
        message = (
            "this key had no value in the sampled records, so the schema has no place for it: "
            "give features, or sample=None to look at every record first"
        )
    else:
        message = f"found {array.type} in a column of {kind}"
    raise reader.misfit(batch, array.is_valid().to_pylist().index(True), key, message)


def prepare(
    paths: Any, features: specs.Features, batch_size: int | None, sample: int | None, **options: Any
) -> tuple[Layout, ColumnReader, Iterator[Decoded] | None]:
    """Looks at the data for its schema. A pipe is read once, so its batches are returned too."""
    if sample is not None and sample < 1:
        raise ValueError(f"sample must be positive or None, got {sample}")
    if batch_size is not None and batch_size < 1:
        raise ValueError(f"batch_size must be positive, got {batch_size}")
    reader = ColumnReader(paths, None, **options)
    checked = specs.checked(features)
    checked = sampled_spec(reader._files, checked) if isinstance(checked, list) else checked
    reader._features = checked
    batches = None
    if all(source.repeatable for source in reader._files.sources):
        batch_size = batch_size or _fitting_batch_size(reader)
        sampled: Iterable[Decoded] = _sample(reader, batch_size, sample)
    else:
        batch_size = batch_size or _PIPE_BATCH_RECORDS
        rest, sampled = itertools.tee(reader.decoded(batch_size))
        sampled, batches = _first(sampled, sample), rest
    return Layout(checked, _schema(reader, sampled), batch_size), reader, batches


def _schema(reader: ColumnReader, sampled: Iterable[Decoded]) -> pa.Schema:
    features = reader._features
    kinds: dict[str, pa.DataType] = {}

    def learn(found: Iterable[tuple[str, pa.Array]]) -> None:
        for key, array in found:
            if key not in kinds or not arrays.is_settled(kinds[key]):
                kinds[key] = array.type

    if features is not None:
        # These two leave the dtype to the data, even when there is none.
        plain = {key: spec for key, spec in features.items() if not _has_open_dtype(spec)}
        learn(_of_no_records(reader, plain))
    if features is None or len(kinds) < len(features):
        for batch in sampled:
            with contextlib.suppress(ParseError):  # It is raised in its turn, when all is read.
                learn(_arrays(reader, batch).items())
            if (
                features
                and len(kinds) == len(features)
                and all(map(arrays.is_settled, kinds.values()))
            ):
                break
    if features is None:
        return pa.schema(sorted(kinds.items()))
    learn(_of_no_records(reader, {k: spec for k, spec in features.items() if k not in kinds}))
    return pa.schema([(key, kinds[key]) for key in features])


def _has_open_dtype(spec: Any) -> bool:
    if isinstance(spec, specs.FeatureList | specs.RepeatedFeature):
        return _has_open_dtype(spec.spec)
    return isinstance(spec, AsStored | specs.ImageFeature | specs.TensorFeature)


def _of_no_records(reader: ColumnReader, features: Any) -> Iterator[tuple[str, pa.Array]]:
    plan = reader._plan()
    columns = plan.decode_images(plan.core.parse([], False))
    for key, spec in features.items():
        try:
            yield (
                key,
                arrays.to_array(columns[key], None if isinstance(spec, AsStored) else spec, 0),
            )
        except TypeError as error:
            raise TypeError(f"cannot read '{key}': {error}") from None


def _first(batches: Iterable[Decoded], records: int | None) -> Iterator[Decoded]:
    for batch in batches:
        yield batch
        if records is not None and (records := records - len(batch.job)) <= 0:
            return


def _sample(reader: ColumnReader, batch_size: int, records: int | None) -> Iterator[Decoded]:
    """The first records of files from all over the list, and of others if those are too few."""
    sources = reader._files.sources
    spread = sources[:: -(-len(sources) // _SAMPLED_FILES)]
    each = records and -(-records // len(spread))
    seen = 0
    for number, source in enumerate([*spread, *(s for s in sources if s not in spread)]):
        if records and number >= len(spread) and seen >= records:
            return
        one = reader._copy()
        one._files = reader._files.only(source, threads=1 if each else reader._files.threads)
        batches = one.decoded(min(batch_size, each or batch_size))
        with contextlib.suppress(TFRecordError), one:  # The reading proper reports damage.
            for batch in _first(batches, each):
                seen += len(batch.job)
                yield batch


def _fitting_batch_size(reader: ColumnReader) -> int:
    settings = reader._files.settings
    records = RecordReader(reader._files.sources, compression=settings.compression, threads=1)
    sizes: list[int] = []
    with contextlib.suppress(TFRecordError), records:
        sizes += map(len, itertools.islice(records, 4))
    mean = sum(sizes) // max(len(sizes), 1) + 1
    return min(max(_BATCH_BYTES // mean, 1), _MOST_BATCH_RECORDS)
