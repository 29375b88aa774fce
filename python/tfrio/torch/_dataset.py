"""The map-style dataset."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from .._arrays import Int64s
from .._errors import TFRecordError
from .._features.specs import (
    FeatureList,
    FixedLenSequenceFeature,
    ImageFeature,
    RepeatedFeature,
    TensorFeature,
)
from .._loader.sources import Source
from .._reading.readers import ExampleReader
from .._threads import ReadAhead
from ._records import RAGGED, Record, Records, layouts_of, make_record, split


class TFRecordDataset(torch.utils.data.Dataset[Any]):
    """Records by number, as dicts of NumPy values, for any PyTorch data loader.

    `paths`, `features` and other keywords are those of `ExampleReader`; `paths` may also be such a
    reader. `transform` is called on each record. PyTorch's default collate handles fixed shapes,
    and `tfrio.torch.collate` all.

    >>> import torch
    >>> from tfrio.torch import TFRecordDataset
    >>> dataset = TFRecordDataset("train.tfrecord", features)
    >>> next(iter(torch.utils.data.DataLoader(dataset, 8)))["x"].shape
    torch.Size([8, 3])
    """

    def __init__(
        self,
        paths: Any,
        features: Any = None,
        *,
        transform: Callable[[dict[str, Any]], Any] | None = None,
        **options: Any,
    ) -> None:
        if transform is not None and not callable(transform):
            raise TypeError(f"transform must be a function, got {transform!r}")
        if not hasattr(paths, "_with_copies"):
            paths = ExampleReader(paths, features, **options)
        elif features is not None or options:
            raise TypeError("a reader has its own features and options, so pass none beside it")
        self.transform = transform
        self._reader = paths._with_copies()
        self._features = getattr(paths, "_features", None)
        self._known_layouts: Mapping[str, Any] | None = None
        # Indexing here lets forked workers share the index.
        getattr(self._reader, "_expect_random_access", bool)()
        self._length = len(self._reader)

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return f"TFRecordDataset({self._reader!r})"

    def __getitem__(self, index: int) -> Any:
        return self._transformed(self._record(self._reader[index]))

    def __getitems__(self, indices: Sequence[int]) -> Sequence[Any]:
        """The records of one batch, from one read."""
        if type(self).__getitem__ is not TFRecordDataset.__getitem__:
            return [self[index] for index in indices]
        if len(indices) and not self._batches_split_exactly():
            return [self._transformed(self._record(row)) for row in self._one_by_one(indices)]
        records = Records.of_batch(self._reader.read(indices), self._layouts())
        return records if self.transform is None else [self._transformed(r) for r in records]

    def _batches_split_exactly(self) -> bool:
        """With no spec, a batch hides which keys a record has."""
        if isinstance(self._features, Mapping):
            return all(map(_splits_exactly, self._features.values()))
        return self._features is not None

    def _one_by_one(self, indices: Sequence[int]) -> Iterator[Any]:
        for index in indices:
            try:
                rows = [self._reader[index]]
            except TFRecordError:
                rows = None
            # Unlike `[]`, `read` heeds `on_error`.
            yield from rows or split(self._reader.read([index]))

    def _layouts(self) -> Mapping[str, Any]:
        if self._known_layouts is None:
            self._known_layouts = layouts_of(self._reader.read([]), self._features)
        return self._known_layouts

    def _record(self, values: Mapping[str, Any]) -> Record:
        layouts = self._layouts()
        if self._features is None and not layouts:
            layouts = dict.fromkeys(values, RAGGED)
        return make_record(values, layouts)

    def _transformed(self, record: Record) -> Any:
        if self.transform is None:
            return record
        layouts = record.layouts
        given = {key: record[key] for key in layouts}
        result = self.transform(record)
        if type(result) not in (dict, Record):
            return result
        kept = {key: layouts[key] for key, value in given.items() if result.get(key) is value}
        return make_record(result, kept)

    def _is_plain(self) -> bool:
        """Whether its records are exactly its reader's."""
        methods = ("__getitem__", "__getitems__", "__len__")
        return self.transform is None and all(
            getattr(type(self), name) is getattr(TFRecordDataset, name) for name in methods
        )

    def _as_source(self) -> Source:
        return Items(self, as_lists=True)


def _splits_exactly(spec: Any) -> bool:
    """Padding hides a sequence's length, and a record's list of arrays is no list in a batch."""
    if isinstance(spec, RepeatedFeature | FeatureList):
        return not isinstance(spec.spec, TensorFeature | ImageFeature | RepeatedFeature)
    return not isinstance(spec, FixedLenSequenceFeature)


class Items(Source):
    """A map-style dataset as a source, whose batches are records yet to be collated."""

    def __init__(self, dataset: Any, as_lists: bool = False) -> None:
        has_files = isinstance(dataset, TFRecordDataset) and len(dataset) == len(dataset._reader)
        super().__init__(dataset._reader if has_files else dataset)
        self._dataset, self._as_lists = dataset, as_lists

    def read(self, indices: Int64s) -> Any:
        if read_many := getattr(self._dataset, "__getitems__", None):
            records = read_many(indices.tolist())
            return list(records) if self._as_lists else records
        return [self._dataset[index] for index in indices.tolist()]

    def read_ahead(self, batches: Iterator[Int64s], threads: int, prefetch: int) -> Any:
        return ReadAhead(batches, self.read, threads=threads, depth=prefetch)
