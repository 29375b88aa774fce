"""Views of a reader. The selection is a random half of the file, and its making is not timed."""

from __future__ import annotations

import multiprocessing

import numpy as np

import workloads
from harness import Amount, Contender, Row
from suites.training import count_records, reader_options

VIEW_ROWS, WORKERS = 20_000_000, 4


def shuffled_epochs(workload, *, selected):
    import tfrio

    with reader_options(workload) as options:
        reader = tfrio.ExampleReader(workload.path, workload.features(), **options)
        dataset = reader.split([0.5, 0.5])[0] if selected else reader
        loader = tfrio.Loader(dataset, workload.batch, shuffle=True)
        yield lambda: sum(count_records(loader, workload) for _ in range(1 + selected))


def one_key(workload, key, *, filtered):
    import tfrio

    features = workload.features()

    def filter_pass():
        reader = tfrio.ExampleReader(workload.path, features)
        assert len(reader.where(lambda batch: batch[key] > 0.5, keys=[key]))
        return workload.records

    def read_pass():
        reader = tfrio.ExampleReader(workload.path, {key: features[key]})
        return sum(len(batch[key]) for batch in reader.batches(workload.batch))

    return filter_pass if filtered else read_pass


def own_memory():
    """This process's share of the memory that no file backs."""
    with open("/proc/self/smaps_rollup") as lines:
        fields = dict(line.split()[:2] for line in lines)
    return 1024 * (int(fields["Pss_Anon:"]) + int(fields["Pss_Shmem:"]))


def hold(view, barrier, total):
    view.read(np.arange(0, len(view), 512))  # This touches every page of its row numbers.
    barrier.wait()
    with total.get_lock():
        total.value += own_memory()
    barrier.wait()


def memory_of_a_row(workload, *, method):
    """What a large view adds to a process and its workers together, beyond a small one."""
    import tfrio

    context, reader = multiprocessing.get_context(method), tfrio.RecordReader(workload.path)

    def memory(rows):
        view = reader.take(np.arange(rows) % workload.records)
        shared = view, context.Barrier(WORKERS + 1), context.Value("q")
        workers = [context.Process(target=hold, args=shared) for _ in range(WORKERS)]
        for worker in workers:
            worker.start()
        hold(*shared)
        for worker in workers:
            worker.join()
        return shared[2].value

    return lambda: Amount((-memory(1) + memory(VIEW_ROWS)) / VIEW_ROWS)


def selection(workload):
    return Row(
        f"selection-{workload.name}",
        f"a shuffled selection, {workload.name}",
        Contender("tfrio", shuffled_epochs, workload, selected=True),
        peers=[Contender("its parent", shuffled_epochs, workload, selected=False)],
        count=workload.records,
        scale="percent",
        must=0.9,
    )


def where(workload, key):
    return Row(
        f"where-{workload.name}",
        f"`where` on one key, {workload.name}",
        Contender("tfrio", one_key, workload, key, filtered=True),
        peers=[Contender("reading that key", one_key, workload, key, filtered=False)],
        count=workload.records,
        scale="percent",
        must=1 / 1.2,
    )


ROWS = [
    *map(selection, [workloads.FIELD, workloads.TABULAR, workloads.TOKENS]),
    where(workloads.FIELD, "density"),
    where(workloads.TABULAR, "dense_0"),
    Row(
        "memory",
        "a selection, with four spawned workers",
        Contender("tfrio", memory_of_a_row, workloads.FIELD, method="spawn"),
        beside=[Contender("forked", memory_of_a_row, workloads.FIELD, method="fork")],
        unit="B a row",
        must=8,
        warm_up=False,
        max_passes=1,
    ),
]
