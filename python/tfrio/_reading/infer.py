"""Feature specs guessed from the first records of a data set."""

from __future__ import annotations

import itertools
from typing import Any

from .._errors import ParseError
from .._features import specs
from .._features.describe import Stored, describe, fitting_spec, recognise, values_of
from .readers import RecordReader

_UNSEEN = object()


class InferredFeatures(dict[str, Any]):
    """A dict of specs that prints as Python, and lets an error say that it came from a sample."""

    _sampled: int = 0

    def __repr__(self) -> str:
        lines = "".join(f"\n    {key!r}: {spec!r}," for key, spec in self.items())
        return f"{{{lines}\n}}" if lines else "{}"


def infer_features(paths: Any, *, sample: int | None = 1000, **options: Any) -> dict[str, Any]:
    """The specs that fit the first `sample` records, or all records if that is `None`.

    A key with the same count in every record gets a `FixedLenFeature`, and one that varies or is
    sometimes missing a `VarLenFeature`. Serialized tensors are recognised, and so are JPEG and PNG
    images if Pillow is installed. `options` go to `RecordReader`. The result prints as Python.

    >>> tfrio.infer_features("train.tfrecord")
    {
        'label': tfrio.FixedLenFeature([], np.int64),
        'x': tfrio.FixedLenFeature([3], np.float32),
    }
    """
    if sample is not None and sample < 1:
        raise ValueError(f"sample must be at least 1, or None for every record; got {sample}")
    surveys: dict[str, _Survey] = {}
    records = 0
    with RecordReader(paths, **options) as reader:
        for payload in itertools.islice(reader, sample):
            try:
                for stored in describe(payload):
                    if stored.key not in surveys:
                        surveys[stored.key] = _Survey(stored.in_lists)
                    surveys[stored.key].add(stored, payload)
            except ParseError as error:
                message = f"cannot infer features from record {records} of {paths!r}: {error}"
                raise ParseError(message, record=records, key=error.key) from None
            records += 1
    features = InferredFeatures((key, surveys[key].spec(records)) for key in sorted(surveys))
    features._sampled = records
    return features


class _Survey:
    """What one key has held so far."""

    def __init__(self, in_lists: bool) -> None:
        self.in_lists = in_lists
        self.kind: str | None = None
        self.records = 0
        self.counts: set[int] = set()
        self.content: Any = _UNSEEN  # the spec that fits every bytes value, or None for plain bytes

    def add(self, stored: Stored, payload: bytes) -> None:
        if stored.in_lists != self.in_lists:
            raise _no_spec_fits(stored.key, "is both a context feature and a feature list")
        if self.kind and stored.kind and stored.kind != self.kind:
            raise _no_spec_fits(stored.key, f"holds {stored.kind} here and {self.kind} before")
        self.kind = self.kind or stored.kind
        self.records += 1
        self.counts.update(stored.counts)
        if stored.kind == "bytes" and self.content is not None:
            for value in values_of(stored, payload):
                content = recognise(value)
                self.content = (
                    content if self.content is _UNSEEN else _merged(self.content, content)
                )

    def spec(self, records: int) -> Any:
        always = self.records == records
        content = None if self.content is _UNSEEN else self.content
        # A feature list that is missing has no steps, so those that it has may still be fixed.
        counts = self.counts if always or self.in_lists else {0, *self.counts}
        spec = fitting_spec(self.kind, counts, content)
        return specs.FeatureList(spec, allow_missing=not always) if self.in_lists else spec


def _no_spec_fits(key: str, why: str) -> ParseError:
    error = ParseError(f"{key!r} {why}, so no one spec fits it; write a spec without that key")
    error.key = key
    return error


def _merged(first: Any, second: Any) -> Any:
    """The narrowest spec that reads what both do."""
    if first is None or type(first) is not type(second):
        return None
    shape = first.shape if first.shape == second.shape else None
    if isinstance(first, specs.ImageFeature):
        return specs.ImageFeature(shape)
    if first.dtype is None or first.dtype != second.dtype:
        return specs.TensorFeature()
    return specs.TensorFeature(first.dtype, shape)
