"""Views of a reader. The selection is a random half of the file, and its making is not timed."""

from __future__ import annotations

import workloads
from harness import Contender, Row
from suites.training import count_records, reader_options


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
]
