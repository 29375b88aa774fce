"""A row for each step of each episode, with windows of the values around it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core, _rows
from .._arrays import Int64s, Ragged, as_integers, objects, runs, splits_of, unchecked_ragged
from .._datasets.dataset import Dataset
from .._datasets.part import as_indices, in_range
from .._datasets.placement import Runs
from .._datasets.wrapping import Table
from .._keys import digest
from .._threads import Guarded, mapped
from .._wording import check_choice
from .base import Samples, agreed_lengths, check_keys, numbered

_ADDED = "episode", "step", "length", "masks"
_STEPS_AT_ONCE = 64
_BYTES_A_PREFETCH = 16 << 20


def steps(
    source: Any,
    windows: Mapping[str, ArrayLike | None],
    *,
    pad: str = "edge",
    columns: Mapping[str, Ragged] | None = None,
) -> Steps:
    """A dataset with a row for each step of the episodes in `source`. It reads only what it gives.

    `windows` maps a key to offsets from the step: an int, a range, or an integer array of any
    rank. A batch has the key as `[B, *offsets.shape, ...]`. `None` marks a key of the whole
    episode. Beside the keys stand `"episode"`, `"step"`, `"length"`, and `"masks"`: a dict by key,
    true where the offset lies inside the episode. Outside, `pad` repeats the `"edge"` or gives
    `"zero"`.

    `columns` adds keys of your own, each a `Ragged` with a row for each episode. The result's
    `index(episode, step)` gives row numbers.

    >>> episodes = {"action": tfrio.Ragged([10, 11, 12, 20, 21], [0, 3, 5])}
    >>> steps = tfrio.steps(episodes, {"action": range(3)})
    >>> batch = steps.read([0, steps.index(1, 0)])
    >>> batch["action"].tolist(), batch["masks"]["action"].tolist()
    ([[10, 11, 12], [20, 21, 21]], [[True, True, True], [True, True, False]])
    """
    if not isinstance(windows, Mapping):
        raise TypeError(f"windows is a dict of offsets by key, got {type(windows).__name__}")
    if not isinstance(columns, Mapping | None):
        raise TypeError(f"columns is a dict of Ragged by key, got {type(columns).__name__}")
    check_keys(windows, _ADDED)
    check_choice("pad", pad, "edge", "zero")
    offsets = {
        key: None if given is None else as_integers(given, f"the offsets of {key!r}").copy()
        for key, given in windows.items()
    }
    if all(given is None for given in offsets.values()):
        raise ValueError("windows must give offsets for some key: its length counts the steps")
    own = {key: Table({key: column}) for key, column in (columns or {}).items()}
    return Steps(numbered(source, "steps"), offsets, pad, own)


class Steps(Samples):
    """`_keys` has the offsets of each. The user's `_columns` hide the source's of their names."""

    def __init__(
        self, source: Dataset, offsets: dict[str, Any], pad: str, columns: dict[str, Table]
    ) -> None:
        self._parent, self._keys, self._pad, self._columns = source, offsets, pad, columns
        for key, column in columns.items():
            if len(column) != (count := source._count()):
                raise ValueError(f"the column {key!r} has {len(column)} rows for {count} episodes")
        source._prepare_lists([key for key in offsets if key not in columns])
        stepwise = {key: self._holder(key) for key, given in offsets.items() if given is not None}
        self._counts = agreed_lengths(source, stepwise, "steps")
        self._starts = splits_of(self._counts)

    def _holder(self, key: str) -> Dataset:
        return self._columns.get(key, self._parent)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __repr__(self) -> str:
        return f"tfrio.steps({self._parent!r}, {self._windows()}, pad={self._pad!r})"

    def index(self, episode: ArrayLike, step: ArrayLike) -> Any:
        """The row of each step. The two broadcast, and negative numbers count from the end."""
        episodes, numbers = as_integers(episode, "episode"), as_integers(step, "step")
        episodes, numbers = np.broadcast_arrays(episodes, numbers)
        episodes = in_range(episodes.flatten(), len(self._counts)).reshape(episodes.shape)
        counts = np.asarray(self._counts[episodes])
        if (outside := (numbers < -counts) | (numbers >= counts)).any():
            number, row, count = (each[outside][0] for each in (numbers, episodes, counts))
            raise IndexError(f"step {number} is out of range: episode {row} has {count}")
        return self._starts[episodes] + numbers % counts

    def read(self, indices: ArrayLike) -> dict[str, Any]:
        rows = in_range(as_indices(indices), len(self))
        episodes = np.searchsorted(self._starts, rows, "right") - 1
        steps, lengths = rows - self._starts[episodes], self._counts[episodes]
        stored = self._at_hand([key for key in self._keys if key not in self._columns], episodes)
        batch, masks = {}, {}
        for key, offsets in self._keys.items():
            holder, numbers = (self._columns[key], episodes) if key in self._columns else stored
            if offsets is None:
                distinct, picks = np.unique(numbers, return_inverse=True)
                batch[key] = _rows.take(holder._read_key(key, distinct), picks)
            else:
                batch[key], masks[key] = self._window(holder, key, numbers, steps, lengths)
        return batch | dict(zip(_ADDED, (episodes, steps, lengths, masks), strict=True))

    def _window(
        self, holder: Dataset, key: str, episodes: Int64s, steps: Int64s, lengths: Int64s
    ) -> tuple[Any, NDArray[np.bool_]]:
        offsets, pads_with_edge = self._keys[key], self._pad == "edge"
        *ranges, picks, inside = _core.plan_windows(
            episodes, steps, lengths, offsets, pads_with_edge
        )
        has_zeros = not (pads_with_edge or inside.all())
        if has_zeros and not inside.any():  # A step must show what kind of zero it is to be.
            ranges = [episodes[:1], steps[:1], steps[:1] + 1]
        values = holder._read_picked(key, ranges, picks)
        if has_zeros:
            values = _zeroed(values, ~inside.ravel())
        return _shaped(values, inside.shape), inside

    def _read_ahead(self, batches: Iterable[Int64s], threads: int, prefetch: int) -> Guarded[Any]:
        """Batches of pixels are large, so fewer are made ahead.

        Where that would leave a thread without one, each takes a key at a time.
        """
        rest = iter(batches)
        first = list(itertools.islice(rest, 1))
        batches, size = itertools.chain(first, rest), sum(map(len, first)) * self._row_bytes()
        depth = min(prefetch, max(prefetch * _BYTES_A_PREFETCH // max(size, 1), 1))
        if depth >= min(prefetch, threads):
            return super()._read_ahead(batches, threads, depth)
        by_key = [self._changed(_keys={key: offsets}) for key, offsets in self._keys.items()]
        tasks = ((alone, rows) for rows in batches for alone in by_key)
        parts = mapped(lambda task: Steps.read(*task), tasks, threads, depth * len(by_key))
        return Guarded(_merged(parts, list(self._keys)))

    def _row_bytes(self) -> int:
        """As far as specs tell. The user's code is not asked for a batch of no rows."""
        columns = () if self._parent._runs_user_code() else self.read([]).values()
        arrays = (column for column in columns if isinstance(column, np.ndarray))
        return sum(math.prod(array.shape[1:]) * array.itemsize for array in arrays)

    def _runs(self, parent: Runs) -> Runs:
        line = slice(None) if parent.rows is None else parent.rows
        counts = self._counts[line]
        lengths = np.diff(splits_of(counts)[splits_of(parent.lengths)]).tolist()
        return Runs(lengths, None if parent.rows is None else runs(self._starts[line], counts))

    def _windows(self) -> dict[str, Any]:
        return {key: np.asarray(self._keys[key]).tolist() for key in sorted(self._keys)}

    def _identity(self) -> str:
        return digest("steps", str(self._windows()), self._pad, _core.crc32c(self._counts, 0))

    def _spec_by_key(self) -> Mapping[Any, Any] | None:
        specs = {}
        for key, offsets in self._keys.items():
            if (known := self._holder(key)._spec_by_key()) is None:
                return None
            how = "an episode" if offsets is None else f"offsets of shape {list(offsets.shape)}"
            specs[key] = f"{known.get(key, 'a key with no spec')} for {how}"
        return specs

    def _paddings(self) -> Mapping[Any, Any]:
        padded = self._parent._paddings()
        return {key: padded[key] for key in padded if self._keys.get(key, 0) is None}

    def _splits_exactly(self) -> bool:
        return not self._paddings()

    def _handy_batch_size(self) -> int:
        return _STEPS_AT_ONCE


def _merged(parts: Guarded[Any], keys: list[str]) -> Generator[Any, None, None]:
    """Whole batches, from one of each key in turn."""

    def whole() -> dict[str, Any] | None:
        if len(each := list(itertools.islice(parts, len(keys)))) < len(keys):
            return None
        columns = {key: part[key] for key, part in zip(keys, each, strict=True)}
        masks = {key: mask for part in each for key, mask in part["masks"].items()}
        return {**columns, **each[0], "masks": masks}

    with closing(parts):
        yield from iter(whole, None)


def _zeroed(values: Any, outside: NDArray[np.bool_]) -> Any:
    """A value with no fixed size becomes empty."""
    if isinstance(values, Ragged):
        lengths = values.lengths * ~outside
        kept = _rows.take(values.values, runs(values.row_splits[:-1], lengths))
        return unchecked_ragged(kept, splits_of(lengths))
    is_object = values.dtype == object and values.size
    values[outside] = objects([values.flat[0][:0]]) if is_object else np.zeros((), values.dtype)
    return values


def _shaped(values: Any, shape: tuple[int, ...]) -> Any:
    """With `shape` in place of the first axis."""
    if not isinstance(values, Ragged):
        return values.reshape(shape + values.shape[1:])
    for axis in range(len(shape) - 1, 0, -1):
        values = unchecked_ragged(values, np.arange(math.prod(shape[:axis]) + 1) * shape[axis])
    return values
