"""`Loader`'s order and state over PyTorch's datasets and workers."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from typing import Any

import numpy as np
import torch

from .._arrays import Int64s
from .._datasets.dataset import Dataset
from .._keys import derive_key
from .._loader.loader import Loader, Transforms
from .._loader.order import Shuffle
from .._loader.sources import Source, as_source
from .._loader.steps import Steps, integer
from .._threads import Guarded
from ._collation import collate
from ._dataset import Samples, TFRecordDataset
from ._tensors import to_torch
from ._workers import Workers, unchanged


class DataLoader(Loader):
    """A `Loader` of tensors, with its order and its state, and with PyTorch's workers if wanted.

    `dataset` is a `TFRecordDataset`, any other map-style dataset, or a source of `Loader`. The
    rank and world size default to those of the process group. `transform` and `random_transform`
    get collated batches. Other keywords (`pin_memory`, `persistent_workers`, `prefetch_factor`,
    `multiprocessing_context`, ...) are those of `torch.utils.data.DataLoader`.

    With `num_workers=0` batches are read on threads. Workers help only if Python code runs for
    each record.

    >>> from tfrio.torch import DataLoader, TFRecordDataset
    >>> loader = DataLoader(TFRecordDataset("train.tfrecord", features), 64, shuffle=True)
    >>> [batch["x"].shape for batch in loader]
    [torch.Size([64, 3]), torch.Size([36, 3])]
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        *,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        shuffle: bool = False,
        seed: int = 0,
        shuffle_files: int | None = None,
        groups: int = 1,
        repeat: bool = False,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        transform: Callable[[Any], Any] | None = None,
        random_transform: Callable[[Any, np.random.Generator], Any] | None = None,
        threads: int | None = None,
        prefetch: int | None = None,
        **torch_options: Any,
    ) -> None:
        self.dataset, self.batch_size = dataset, batch_size
        self.num_workers = integer("num_workers", num_workers, 0)
        _check(torch_options, num_workers)
        if rank is None and world_size is None:
            rank, world_size = _process_group()
        source = _as_source(dataset, wants_records=collate_fn is not None)
        super().__init__(
            source,
            batch_size,
            shuffle=shuffle,
            seed=seed,
            shuffle_files=shuffle_files,
            groups=groups,
            repeat=repeat,
            drop_last=drop_last,
            rank=rank,
            world_size=world_size,
            transform=transform,
            random_transform=random_transform,
            threads=threads,
            prefetch=prefetch,
        )
        gives_samples = source.dataset._gives_samples()
        to_batch = collate_fn or (collate if gives_samples else to_torch)
        self._fetch = _Fetch(source.dataset, to_batch, self._transforms)
        self._finish = self._fetch.finish
        # As in PyTorch, a dataset's own code need not be safe on threads, unless told otherwise.
        if gives_samples and threads is None:
            self._threads = self._finish_threads = 0
        elif to_batch is to_torch and not self._transforms:
            self._finish_threads = 0  # Wrapping arrays costs less than handing them over.
        self._options = torch_options
        self._workers: Workers | None = None
        self._seeds = torch.Generator()

    def _batches(self, epoch: int, position: int) -> Guarded[Any]:
        # PyTorch would draw the workers' seeds from the global generator at each `iter`, so a
        # resumed run would get other dropout than an unbroken one.
        self._seeds.manual_seed(
            derive_key(self._settings.seed, "workers", epoch, position, self._steps.rank)
        )
        options = {**self._options, "generator": self._options.get("generator") or self._seeds}
        if not self.num_workers:
            batches = super()._batches(epoch, position)
            return Guarded(_pinned(batches, options)) if options.get("pin_memory") else batches
        if self._workers is None:
            self._workers = Workers(self._fetch, {**options, "num_workers": self.num_workers})
        tasks = functools.partial(
            _tasks, self._steps, self._source, self._settings, epoch, position
        )
        return Guarded(self._workers.map(tasks))

    def close(self) -> None:
        """End a live iterator, and persistent workers too.

        >>> from tfrio.torch import DataLoader
        >>> with DataLoader({"n": np.arange(4)}, 4, num_workers=1, persistent_workers=True) as one:
        ...     list(one)
        [{'n': tensor([0, 1, 2, 3])}]
        """
        super().close()
        if self._workers is not None:
            self._workers.close()

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_workers": None, "_seeds": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _seeds=torch.Generator())


class _Fetch:
    """From indices to a finished batch. Workers get a copy."""

    def __init__(self, dataset: Dataset, to_batch: Any, transforms: Transforms) -> None:
        self.dataset, self.to_batch, self.transforms = dataset, to_batch, transforms

    def __call__(self, task: tuple[Int64s, tuple[int, int]]) -> Any:
        indices, start = task
        return self.finish(self.dataset.read(indices), start)

    def finish(self, records: Any, start: tuple[int, int]) -> Any:
        batch = self.to_batch(records)
        return to_torch(self.transforms(batch, start)) if self.transforms else batch


def _tasks(steps: Steps, source: Source, settings: Shuffle, *cursor: int) -> Iterator[Any]:
    return zip(steps.indices(source.order(settings), *cursor), steps.starts(*cursor), strict=True)


class _Stream(torch.utils.data.IterableDataset[Any]):
    def __init__(self, batches: Iterator[Any]) -> None:
        self._batches = batches

    def __iter__(self) -> Iterator[Any]:
        return self._batches


def _pinned(batches: Guarded[Any], options: dict[str, Any]) -> Generator[Any, None, None]:
    with closing(batches):
        yield from torch.utils.data.DataLoader(
            _Stream(batches), None, collate_fn=unchanged, **options
        )


def _check(options: dict[str, Any], num_workers: int) -> None:
    for name in ("sampler", "batch_sampler"):
        if options.pop(name, None) is not None:
            raise ValueError(
                f"{name} cannot be used: this loader decides the order, and splits it over the "
                "ranks. For a sampler of your own, use torch.utils.data.DataLoader"
            )
    if not options.get("in_order", True):
        raise ValueError("in_order=False cannot be used: a state counts batches in their order")
    if not num_workers and options.get("timeout"):
        raise ValueError("timeout needs num_workers > 0")
    torch.utils.data.DataLoader(torch.utils.data.Dataset(), num_workers=num_workers, **options)


def _process_group() -> tuple[int | None, int | None]:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    if os.environ.get("WORLD_SIZE", "1") not in ("", "0", "1"):
        raise ValueError(
            f"WORLD_SIZE is {os.environ['WORLD_SIZE']}, but there is no process group: call "
            "torch.distributed.init_process_group() first, or pass rank and world_size"
        )
    return None, None


def _as_source(dataset: Any, wants_records: bool) -> Source:
    if isinstance(dataset, TFRecordDataset) and dataset._is_plain() and not wants_records:
        return Source(dataset._reader)
    is_torch = isinstance(dataset, torch.utils.data.Dataset)
    if isinstance(dataset, Mapping) or (hasattr(dataset, "read") and not is_torch):
        return as_source(dataset).with_copies()
    is_map_style = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
    if not is_map_style or isinstance(dataset, str | bytes | torch.utils.data.IterableDataset):
        raise TypeError(
            "dataset must have len() and [i], as TFRecordDataset(paths, features) has, or be a "
            f"source of tfrio.Loader; got {type(dataset).__name__}"
        )
    return Source(Samples(dataset))
