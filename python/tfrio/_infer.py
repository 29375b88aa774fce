"""Feature specs guessed from the first records of a data set."""

from __future__ import annotations

import io
import itertools
from typing import Any

import numpy as np

from . import _specs
from ._describe import Stored, describe
from ._errors import ParseError, TFRecordError
from ._parse import parse_single_example, parse_tensor
from ._readers import RecordReader

_DTYPES = {"bytes": bytes, "float": np.float32, "int64": np.int64, None: bytes}
_IMAGE_MAGICS = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff")
_CHANNELS = {"L": 1, "LA": 2, "RGB": 3, "RGBA": 4}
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
            for value in self._values(stored.key, payload):
                content = _as_tensor(value) or _as_image(value)
                self.content = (
                    content if self.content is _UNSEEN else _merged(self.content, content)
                )

    def spec(self, records: int) -> Any:
        always = self.records == records
        # A feature list that is missing has no steps, so those that it has may still be fixed.
        count = min(self.counts) if len(self.counts) == 1 and (always or self.in_lists) else 0
        content = None if self.content is _UNSEEN else self.content
        spec: Any
        if content is not None:
            spec = content if count == 1 else _specs.RepeatedFeature(content)
        elif count:
            spec = _specs.FixedLenFeature([] if count == 1 else [count], _DTYPES[self.kind])
        else:
            spec = _specs.VarLenFeature(_DTYPES[self.kind])
        return _specs.FeatureList(spec, allow_missing=not always) if self.in_lists else spec

    def _values(self, key: str, payload: bytes) -> Any:
        spec = _specs.VarLenFeature(bytes)
        if self.in_lists:
            return parse_single_example(payload, {key: _specs.FeatureList(spec)})[key].values
        return parse_single_example(payload, {key: spec})[key]


def _no_spec_fits(key: str, why: str) -> ParseError:
    error = ParseError(f"{key!r} {why}, so no one spec fits it; write a spec without that key")
    error.key = key
    return error


def _merged(first: Any, second: Any) -> Any:
    """The narrowest spec that reads what both do."""
    if first is None or type(first) is not type(second):
        return None
    shape = first.shape if first.shape == second.shape else None
    if isinstance(first, _specs.ImageFeature):
        return _specs.ImageFeature(shape)
    if first.dtype is None or first.dtype != second.dtype:
        return _specs.TensorFeature()
    return _specs.TensorFeature(first.dtype, shape)


def _as_tensor(value: bytes) -> _specs.TensorFeature | None:
    # Many messages would parse as a TensorProto, so ask for a dtype, a shape and then data.
    if len(value) < 4 or value[0] != 0x08 or value[2] != 0x12:
        return None
    try:
        array = parse_tensor(value)
    except (TFRecordError, ModuleNotFoundError):
        return None
    if array.size and len(value) == 4 + value[3]:
        return None
    return _specs.TensorFeature(bytes if array.dtype == object else array.dtype, array.shape)


def _as_image(value: bytes) -> _specs.ImageFeature | None:
    if not value.startswith(_IMAGE_MAGICS):
        return None
    try:
        from PIL import Image
    except ModuleNotFoundError:
        return None
    try:
        with Image.open(io.BytesIO(value), formats=["JPEG", "PNG"]) as image:
            channels = _CHANNELS.get(image.mode)
            return _specs.ImageFeature((image.height, image.width, channels) if channels else None)
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
