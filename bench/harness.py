"""What a suite is made of. A suite is a module in `suites/` with a list named `ROWS`.

    def tfrio_side(workload):                # runs once, in a worker process, and is not timed
        import tfrio                         # import here: the peers load this file too

        def one_pass():                      # timed; returns how many items it produced
            return sum(1 for _ in tfrio.RecordReader(workload.path))

        return one_pass

    ROWS = [
        Row(
            "raw", "field, raw records",
            Contender("tfrio", tfrio_side, FIELD),
            peers=[Contender("tf.data", tfdata_side, FIELD, env="tensorflow")],
            count=FIELD.records, must=8, goal=20,
        )
    ]

A pass returns a count, a `Timed` if it keeps its own clock, or an `Amount` if it measures
something other than speed. A setup function may instead be a generator that yields the pass
once and then cleans up. A new suite's docstring becomes the start of its section in the report.
"""

from __future__ import annotations

import contextlib
import fnmatch
import importlib
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

BENCH = Path(__file__).resolve().parent


def cache_folder(*parts: str) -> Path:
    """A folder, made if need be, under the one that holds workloads, environments and results."""
    root = os.environ.get("TFRIO_BENCH_DIR") or BENCH.parent / "build" / "bench"
    folder = Path(root).resolve().joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


class Timed(NamedTuple):
    """The result of a pass that keeps its own clock, to leave out such work as emptying a cache."""

    count: int
    seconds: float


class Amount(NamedTuple):
    """The result of a pass that measures something itself, in the unit of its row or contender."""

    value: float


class Contender:
    """One side of a row: `setup(*args, **kwargs)` runs in a worker and returns the pass.

    The arguments are pickled. One that has a `prepare` method, as a workload has, gets it called
    first. `env` names a file in `requirements/`; without it the contender has a new process of
    this interpreter to itself. `count` and `unit` replace the row's. With `heap=True` the figure
    is not a speed but the peak growth, in MiB, of the worker's anonymous memory over one pass.
    `--baseline` runs a row's subject on the other build too, and a side figure if it has `compare`.
    """

    def __init__(
        self,
        name: str,
        setup: Callable[..., Any],
        /,
        *args: Any,
        env: str | None = None,
        count: int | None = None,
        unit: str | None = None,
        heap: bool = False,
        compare: bool = False,
        **kwargs: Any,
    ) -> None:
        self.name, self.setup, self.args, self.kwargs = name, setup, args, kwargs
        self.env, self.count, self.heap, self.compare = env, count, heap, compare
        self.unit = "MiB" if heap else unit


@dataclass(frozen=True)
class Row:
    """One line of the results.

    With `peers`, `must` and `goal` are ratios of `subject` to the best peer. Without, they are
    absolute figures in `unit`. A unit that ends in "/s" is a rate, where more is better; "s" and
    "ms" are the time of a pass; any other needs an `Amount`. For those, less is better.
    `beside` are reported, but take no part in the ratio. `--no-peers` leaves out the peers that
    have an `env`.

    `count` is what every pass must return. `context` is entered in the parent around the row, for
    a server say; the dict that it yields, if any, is added to each contender's keywords.
    `scale="percent"` prints the ratio as a share; `must` and `goal` stay plain ratios. With a
    `headline`, the row is in the report's summary under that name.
    """

    name: str
    title: str
    subject: Contender
    peers: Sequence[Contender] = ()
    beside: Sequence[Contender] = ()
    count: int | None = None
    unit: str = "records/s"
    must: float | None = None
    goal: float | None = None
    scale: Literal["times", "percent"] = "times"
    note: str = ""
    headline: str = ""
    warm_up: bool = True
    max_passes: int | None = None
    context: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext


def find_rows(patterns: list[str]) -> dict[str, Row]:
    """The rows that match, by `suite.row`. Only the suites named are imported."""
    suites = sorted(path.stem for path in (BENCH / "suites").glob("[!_]*.py"))
    rows = {}
    for pattern in patterns or ["*"]:
        suite_pattern, _, row_pattern = pattern.partition(".")
        found = {
            f"{suite}.{row.name}": row
            for suite in fnmatch.filter(suites, suite_pattern)
            for row in importlib.import_module(f"suites.{suite}").ROWS
            if fnmatch.fnmatch(row.name, row_pattern or "*")
        }
        if not found:
            sys.exit(f"no row matches {pattern!r}; --list shows them all")
        rows.update(found)
    return rows
