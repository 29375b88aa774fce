"""Runs a row: alternating passes, medians, and the ratios to the best peer and to a baseline."""

from __future__ import annotations

import collections
import contextlib
import copy
import statistics
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from harness import Amount, Contender, Row, Timed
from worker import ContenderError, Worker

# The fewest passes, however slow they are, and the most for a side figure.
SUBJECT_PASSES, FEW_PASSES = 5, 3
# A peer that another beats by this factor cannot set the ratio, so it is timed no further.
OUTPACED = 2


class Runner:
    """Keeps one worker for each peer environment, since some take many seconds to import."""

    def __init__(
        self,
        passes: int,
        seconds: float,
        *,
        with_peers: bool,
        with_beside: bool,
        baseline: str | None,
    ) -> None:
        self._passes, self._seconds, self._baseline = passes, seconds, baseline
        self._with_peers, self._with_beside = with_peers, with_beside
        self._shared: dict[str, Worker] = {}

    def close(self) -> None:
        for worker in self._shared.values():
            worker.close()

    def run(self, row: Row) -> dict[str, Any]:
        """The row's entry in the results file."""
        chosen = [row.subject, *row.peers, *(row.beside if self._with_beside else ())]
        chosen = [c for c in chosen if self._with_peers or c is row.subject or c.env is None]
        compared = [c for c in chosen if (c is row.subject or c.compare) and not c.heap]
        twins = {contender: copy.copy(contender) for contender in compared if self._baseline}
        prepare(chosen)
        with contextlib.ExitStack() as stack:
            extra = stack.enter_context(row.context()) or {}
            workers = {contender: self._worker(contender, stack) for contender in chosen}
            workers |= {twin: self._worker(twin, stack, self._baseline) for twin in twins.values()}
            race = _Race(row, workers, twins)
            race.set_up(extra)
            race.run(min(self._passes, row.max_passes or self._passes), self._seconds)
        return _summary(row, race.samples, twins)

    def _worker(
        self, contender: Contender, stack: contextlib.ExitStack, baseline: str | None = None
    ) -> Worker:
        if contender.env is None or contender.heap or baseline:
            worker = stack.enter_context(contextlib.closing(Worker(contender.env, baseline)))
        else:
            if contender.env not in self._shared or not self._shared[contender.env].alive:
                self._shared[contender.env] = Worker(contender.env)
            worker = self._shared[contender.env]
        stack.callback(worker.tear_down)
        return worker


class _Race:
    """The passes of one row. `twins` maps a contender to its copy on the baseline."""

    def __init__(
        self, row: Row, workers: dict[Contender, Worker], twins: dict[Contender, Contender]
    ) -> None:
        self._row, self._workers, self._twins = row, workers, twins
        self.samples: dict[Contender, list[float]] = {contender: [] for contender in workers}
        self._warm_ups: dict[Contender, list[float]] = collections.defaultdict(list)
        self._took: dict[Contender, float] = {}

    def set_up(self, extra: dict[str, Any]) -> None:
        """Two workers at a time, since nothing is timed yet."""
        hosted = collections.defaultdict(list)
        for contender, worker in self._workers.items():
            hosted[worker].append(contender)

        def set_up(worker: Worker) -> None:
            for contender in hosted[worker]:
                with self._sparing_the_baseline(contender):
                    worker.set_up(contender, extra)

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(set_up, hosted))

    def run(self, passes: int, seconds: float) -> None:
        for contender in list(self.samples):
            name, count, worker = contender.name, self._count(contender), self._workers[contender]
            with self._sparing_the_baseline(contender):
                if contender.heap:
                    self.samples[contender].append(worker.heap_growth(name, count).value)
                elif self._row.warm_up:
                    result = worker.sample(name, count, seconds=0)
                    self._warm_ups[contender].append(_figure(result, self._unit(contender)))
        timed = [c for c in self.samples if not c.heap and c not in self._twins.values()]
        for turn in range(passes):
            for contender in timed:
                # One that has fewer passes takes them at even intervals.
                done = len(self.samples[contender])
                if not done or done * passes <= turn * self._share(contender, seconds):
                    pair = [c for c in (contender, self._twins.get(contender)) if c in self.samples]
                    for each in reversed(pair) if done % 2 else pair:
                        self._time(each)

    def _share(self, contender: Contender, seconds: float) -> float:
        """How many passes it is to have, to judge by those so far."""
        row, fitting = self._row, seconds / self._took[contender]
        if contender is row.subject:
            return max(fitting, SUBJECT_PASSES)
        if contender in row.peers and self._is_outpaced(contender):
            return 1
        if contender in row.peers or contender in self._twins:
            return max(fitting, FEW_PASSES)
        return min(fitting, FEW_PASSES)

    def _is_outpaced(self, peer: Contender) -> bool:
        """Its warm-up counts in its favour, so that one disturbed pass cannot rule it out."""
        timed = [each for each in self._row.peers if self.samples[each]]
        own = self._warm_ups[peer] + self.samples[peer]
        return any(
            all(_speed(median, figure, self._unit(peer)) > OUTPACED for figure in own)
            for median in (statistics.median(self.samples[each]) for each in timed)
        )

    def _time(self, contender: Contender) -> None:
        with self._sparing_the_baseline(contender):
            start = time.perf_counter()
            result = self._workers[contender].sample(contender.name, self._count(contender))
            self._took[contender] = time.perf_counter() - start
            self.samples[contender].append(_figure(result, self._unit(contender)))

    def _unit(self, contender: Contender) -> str:
        return contender.unit or self._row.unit

    def _count(self, contender: Contender) -> int | None:
        return self._row.count if contender.count is None else contender.count

    @contextlib.contextmanager
    def _sparing_the_baseline(self, contender: Contender) -> Iterator[None]:
        """An older build may lack what a row uses, and the row then goes on without it."""
        try:
            yield
        except ContenderError as error:
            if contender not in self._twins.values():
                raise
            del self.samples[contender]
            cause = str(error).strip().splitlines()[-1]
            print(f"the baseline cannot run {self._row.name}: {cause}", file=sys.stderr)


def prepare(contenders: list[Contender]) -> None:
    """Generate the workloads that these contenders name."""
    arguments = (a for c in contenders for a in (*c.args, *c.kwargs.values()))
    for workload in {id(a): a for a in arguments if hasattr(a, "prepare")}.values():
        workload.prepare()


def _figure(result: Amount | Timed, unit: str) -> float:
    if isinstance(result, Amount):
        return result.value
    if unit.endswith("/s"):
        return result.count / result.seconds
    return result.seconds * {"s": 1, "ms": 1000}[unit]


def _speed(ours: float, theirs: float, unit: str) -> float:
    """Above 1 if ours is the better figure."""
    return ours / theirs if unit.endswith("/s") else theirs / ours


def _summary(
    row: Row, samples: dict[Contender, list[float]], twins: dict[Contender, Contender]
) -> dict[str, Any]:
    def figure(contender: Contender) -> dict[str, Any]:
        values, unit = samples[contender], contender.unit or row.unit
        median = statistics.median(values)
        return {"name": contender.name, "value": median, "unit": unit, "samples": values}

    def comparison(contender: Contender, twin: Contender) -> dict[str, Any]:
        baseline, pairs = figure(twin), zip(samples[contender], samples[twin], strict=True)
        return {**baseline, "ratios": [_speed(*pair, baseline["unit"]) for pair in pairs]}

    subject = figure(row.subject)
    more_is_better = subject["unit"].endswith("/s")
    peers = [figure(peer) for peer in row.peers if peer in samples]
    peers.sort(key=lambda peer: peer["value"], reverse=more_is_better)
    ratio = None
    if peers and len(peers) == len(row.peers):
        ratio = _speed(subject["value"], peers[0]["value"], subject["unit"])

    def reaches(target: float | None) -> bool | None:
        if target is None:
            return None
        if row.peers:
            return None if ratio is None else bool(ratio >= target)
        return bool(subject["value"] >= target if more_is_better else subject["value"] <= target)

    return {
        "title": row.title,
        "subject": subject,
        "peers": peers,
        "beside": [figure(contender) for contender in row.beside if contender in samples],
        "baseline": [comparison(*pair) for pair in twins.items() if pair[1] in samples],
        "ratio": ratio,
        "scale": row.scale if row.peers else "absolute",
        "must": row.must,
        "goal": row.goal,
        "reaches_must": reaches(row.must),
        "reaches_goal": reaches(row.goal),
        "note": row.note,
        "headline": row.headline,
    }
