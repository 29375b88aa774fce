"""Runs a row: alternating passes, medians, and the ratio to the best peer."""

from __future__ import annotations

import contextlib
import statistics
from typing import Any

from harness import Amount, Contender, Row, Timed
from worker import Worker


class Runner:
    """Keeps one worker for each peer environment, since some take many seconds to import."""

    def __init__(self, passes: int, with_peers: bool, with_beside: bool) -> None:
        self._passes, self._with_peers, self._with_beside = passes, with_peers, with_beside
        self._shared: dict[str, Worker] = {}

    def close(self) -> None:
        for worker in self._shared.values():
            worker.close()

    def run(self, row: Row) -> dict[str, Any]:
        """The row's entry in the results file."""
        chosen = [row.subject, *row.peers, *(row.beside if self._with_beside else ())]
        chosen = [c for c in chosen if self._with_peers or c is row.subject or c.env is None]
        prepare(chosen)
        with contextlib.ExitStack() as stack:
            extra = stack.enter_context(row.context()) or {}
            workers = {contender: self._worker(contender, stack) for contender in chosen}
            for contender, worker in workers.items():
                worker.set_up(contender, extra)
            samples = self._samples(row, workers)
        return _summary(row, samples)

    def _worker(self, contender: Contender, stack: contextlib.ExitStack) -> Worker:
        if contender.env is None or contender.heap:
            worker = stack.enter_context(contextlib.closing(Worker(contender.env)))
        else:
            if contender.env not in self._shared or not self._shared[contender.env].alive:
                self._shared[contender.env] = Worker(contender.env)
            worker = self._shared[contender.env]
        stack.callback(worker.tear_down)
        return worker

    def _samples(self, row: Row, workers: dict[Contender, Worker]) -> dict[Contender, list[float]]:
        samples: dict[Contender, list[float]] = {contender: [] for contender in workers}
        counts = {c: row.count if c.count is None else c.count for c in workers}
        for contender, worker in workers.items():
            if contender.heap:
                samples[contender] = [worker.heap_growth(contender.name, counts[contender]).value]
            elif row.warm_up:
                worker.sample(contender.name, counts[contender], seconds=0)
        for _ in range(min(self._passes, row.max_passes or self._passes)):
            for contender, worker in workers.items():
                if not contender.heap:
                    result = worker.sample(contender.name, counts[contender])
                    samples[contender].append(_figure(result, contender.unit or row.unit))
        return samples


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


def _summary(row: Row, samples: dict[Contender, list[float]]) -> dict[str, Any]:
    def figure(contender: Contender) -> dict[str, Any]:
        values, unit = samples[contender], contender.unit or row.unit
        median = statistics.median(values)
        return {"name": contender.name, "value": median, "unit": unit, "samples": values}

    subject = figure(row.subject)
    more_is_better = subject["unit"].endswith("/s")
    peers = [figure(peer) for peer in row.peers if peer in samples]
    peers.sort(key=lambda peer: peer["value"], reverse=more_is_better)
    ratio = None
    if peers and len(peers) == len(row.peers):
        ours, theirs = subject["value"], peers[0]["value"]
        ratio = ours / theirs if more_is_better else theirs / ours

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
        "ratio": ratio,
        "scale": row.scale if row.peers else "absolute",
        "must": row.must,
        "goal": row.goal,
        "reaches_must": reaches(row.must),
        "reaches_goal": reaches(row.goal),
        "note": row.note,
    }
