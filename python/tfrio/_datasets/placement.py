"""Where a dataset's rows lie. The loader orders its reads by that, and names its states."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._arrays import Int64s, splits_of
from .part import Part


class Runs(NamedTuple):
    """The rows in a line, in which each run of `lengths` lies in one file.

    `rows` is the row at each place of the line, or `None` if they are in their own order.
    """

    lengths: list[int]
    rows: Int64s | None = None


class Placement:
    """That of rows in no file. Each answer is worked out when it is asked for."""

    def __init__(self, fingerprint: Callable[[], str | None] = str) -> None:
        self._fingerprint = fingerprint

    def runs(self) -> Runs | None:
        """`None` if the rows lie in no file."""
        return None

    def check_full_shuffle(self, share: float = 1) -> None:
        """Raise `ValueError` if that share of the files cannot be at hand at once."""

    def fingerprint(self) -> str | None:
        """Saved states hold this digest of the content. `None` matches any other."""
        return self._fingerprint()

    def fingerprint_of(self, part: Part) -> str:
        return (self.fingerprint() or "") + part.digest()


class PartPlacement(Placement):
    """That of some of a parent's rows."""

    def __init__(self, parent: Placement, part: Part) -> None:
        self._parent, self._part = parent, part

    def runs(self) -> Runs | None:
        whole = self._parent.runs()
        if whole is None:
            return None
        if whole.rows is None and (lengths := self._part.run_lengths(whole.lengths)) is not None:
            return Runs(lengths)
        files = self._files(whole)
        lengths = np.bincount(files).tolist()
        is_in_line = (files[1:] >= files[:-1]).all()
        return Runs(lengths, None if is_in_line else np.argsort(files, kind="stable"))

    def _files(self, whole: Runs) -> Int64s:
        """The parent's run that each row is in."""
        places = self._part.all()
        if whole.rows is not None:
            places = np.argsort(whole.rows)[places]
        return np.searchsorted(splits_of(whole.lengths), places, "right") - 1

    def check_full_shuffle(self, share: float = 1) -> None:
        try:
            self._parent.check_full_shuffle(share)
        except ValueError:  # Only now is it worth finding out how much of it this part needs.
            whole = self._parent.runs() or Runs([])
            needed = len(self._part)
            if self._part.ranges is None:  # Scattered rows need their files whole.
                needed = sum(whole.lengths[file] for file in np.unique(self._files(whole)))
            self._parent.check_full_shuffle(share * needed / max(sum(whole.lengths), 1))

    def fingerprint(self) -> str:
        return self._parent.fingerprint_of(self._part)
