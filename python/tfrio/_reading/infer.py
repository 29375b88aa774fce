"""Feature specs guessed from the first records of a data set."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from .._errors import ParseError
from .._features.specs import InferredFeatures
from .._records.sampling import later_payloads
from .._summary.survey import Survey
from .readers import RecordReader

__all__ = ["InferredFeatures", "infer_features"]  # Released pickles name the class by this module.


def infer_features(paths: Any, *, sample: int | None = 1000, **options: Any) -> dict[str, Any]:
    """The specs that fit the first `sample` records, or all records if that is `None`.

    The first few records of later files count too, so that a key which was added later is found.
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
    survey = Survey()
    with RecordReader(paths, **options) as reader:
        for record, payload in _sample(reader, sample):
            try:
                survey.add_record(payload)
                if survey.conflict is not None:
                    raise survey.conflict
            except ParseError as error:
                place = "a later file" if record is None else f"record {record}"
                message = f"cannot infer features from {place} of {paths!r}: {error}"
                raise ParseError(message, record=record, key=error.key) from None
    return survey.features()


def _sample(reader: RecordReader, count: int | None) -> Iterator[tuple[int | None, bytes]]:
    """Payloads with their numbers, which those of later files lack."""
    record = -1
    for record, payload in enumerate(itertools.islice(reader, count)):
        yield record, payload
    if record + 1 == count and all(source.repeatable for source in reader._files.sources):
        yield from zip(itertools.repeat(None), later_payloads(reader._files))
