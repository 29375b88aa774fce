"""From the flat results of the fields' specs to the nested dicts of `features.json`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._features.forms import USUAL_BUDGET, BadRow, Budget
from .._features.plan import Plan
from ._schema import Field
from ._specs import require_lengths


class NestingPlan(Plan):
    def __init__(self, features: Mapping[str, Any], fields: list[Field]) -> None:
        super().__init__(features)
        self.finishes = True
        self._places = [(field.key, field.path[:-1], field.path[-1]) for field in fields]
        # Each key of a Dataset of any length, with the first key of that Dataset.
        firsts: dict[str, str] = {}
        self._alike = [
            (field.key, firsts.setdefault(field.steps, field.key))
            for field in fields
            if field.steps is not None and field.lengths[0] is None
        ]

    def finish(
        self, columns: dict[Any, Any], single: bool, budget: Budget = USUAL_BUDGET
    ) -> dict[Any, Any]:
        columns = super().finish(columns, single, budget)
        for key, first in self._alike:
            ours, theirs = columns[key], columns[first]
            if len(ours) == len(theirs) if single else _same_splits(ours, theirs):
                continue
            found, expected = (len(c) if single else c.lengths for c in (ours, theirs))
            try:
                require_lengths(found, expected, f"the steps of {first!r} number")
            except BadRow as bad:
                bad.key = key
                raise
        root: dict[str, Any] = {}
        for key, parents, name in self._places:
            node = root
            for parent in parents:
                node = node.setdefault(parent, {})
            node[name] = columns[key]
        return root


def _same_splits(ours: Any, theirs: Any) -> bool:
    """As bytes, which compare in a fraction of the time that short arrays do."""
    return bool(ours.row_splits.tobytes() == theirs.row_splits.tobytes())
