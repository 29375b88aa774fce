"""NumPy columns and Python dicts, written to a new file."""

from __future__ import annotations

import os
import tempfile
import time

import numpy as np

import workloads
from harness import Contender, Row, Timed, cache_folder


def columns_of(workload, count):
    return workloads.random_columns(workload, count, np.random.default_rng(0))


def as_dicts(columns):
    """Rows of Python values, which protobuf takes fastest, made a cache's worth at a time."""
    count = len(next(iter(columns.values())))
    step = max(4096 // sum(column[0].size for column in columns.values()), 1)
    for start in range(0, count, step):
        lists = (column[start : start + step].tolist() for column in columns.values())
        for row in zip(*lists, strict=True):
            yield dict(zip(columns, row, strict=True))


def timed_writes(write):
    """A pass that leaves out the removal of its file, and counts the first file's records."""
    count = None

    def one_pass():
        nonlocal count
        with tempfile.TemporaryDirectory(dir=cache_folder("scratch")) as folder:
            path = os.path.join(folder, "written.tfrecord")
            start = time.perf_counter()
            write(path)
            seconds = time.perf_counter() - start
            count = count or count_records(path)
        return Timed(count, seconds)

    return one_pass


def count_records(path):
    count = 0
    with open(path, "rb") as file:
        while length := file.read(8):
            file.seek(int.from_bytes(length, "little") + 8, os.SEEK_CUR)
            count += 1
    return count


def tfrio_columns(workload, count, *, step=None, **options):
    import tfrio

    columns, features, step = columns_of(workload, count), workload.features(), step or count

    def write(path):
        with tfrio.ExampleWriter(path, features, **options) as writer:
            for start in range(0, count, step):
                writer.write_batch({k: v[start : start + step] for k, v in columns.items()})

    return timed_writes(write)


def tfrio_dicts(workload, count, *, with_spec=True, **options):
    import tfrio

    records = list(as_dicts(columns_of(workload, count)))
    features = workload.features() if with_spec else None

    def write(path):
        with tfrio.ExampleWriter(path, features, **options) as writer:
            for record in records:
                writer.write(record)

    return timed_writes(write)


def tensorflow_writes(workload, count, *, from_columns):
    """Fills each message in place, which is quicker than the usual nest of constructors."""
    import tensorflow as tf

    columns = columns_of(workload, count)
    records = None if from_columns else list(as_dicts(columns))
    layout = [(key, dtype == "float32", shape) for key, (shape, dtype) in workload.columns.items()]
    new_example = tf.train.Example

    def write(path):
        with tf.io.TFRecordWriter(path) as writer:
            for record in records or as_dicts(columns):
                example = new_example()
                feature = example.features.feature
                for key, is_float, shape in layout:
                    values = (
                        feature[key].float_list if is_float else feature[key].int64_list
                    ).value
                    if shape:
                        values.extend(record[key])
                    else:
                        values.append(record[key])
                writer.write(example.SerializeToString())

    return timed_writes(write)


def plain_write(workload, count):
    """The same number of bytes, ready in memory, written and synced."""
    size = os.path.getsize(workload.path) * count // workload.records
    with open(workload.path, "rb") as file:
        data = file.read(size)

    def one_pass():
        with tempfile.TemporaryFile(dir=cache_folder("scratch")) as file:
            start = time.perf_counter()
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
            return Timed(count, time.perf_counter() - start)

    return one_pass


def tensorflow(workload, count, **options):
    return Contender(
        "TensorFlow", tensorflow_writes, workload, count, env="tensorflow", count=count, **options
    )


def write_batch(workload, count, peer_count, must, goal):
    return Row(
        workload.name,
        f"`write_batch`, {workload.name}",
        Contender("tfrio", tfrio_columns, workload, count),
        peers=[tensorflow(workload, peer_count, from_columns=True)],
        beside=[
            Contender("`atomic=False`", tfrio_columns, workload, count, atomic=False),
            Contender("a batch a call", tfrio_columns, workload, count, step=workload.batch),
            Contender("disk's limit", plain_write, workload, count),
        ],
        count=count,
        must=must,
        goal=goal,
        note=f"tfrio writes and syncs {count:,} records; TensorFlow {peer_count:,}, unsynced.",
    )


ROWS = [
    write_batch(workloads.FIELD, 1_000_000, 30_000, 50, 150),
    write_batch(workloads.TABULAR, 200_000, 10_000, 50, 150),
    write_batch(workloads.TOKENS, 15_000, 3_000, 10, 30),
    write_batch(workloads.EMBEDDINGS, 25_000, 6_000, 10, 30),
    Row(
        "dict",
        "`write(dict)`, field",
        Contender("tfrio", tfrio_dicts, workloads.FIELD, 100_000),
        peers=[tensorflow(workloads.FIELD, 30_000, from_columns=False)],
        beside=[
            Contender("`atomic=False`", tfrio_dicts, workloads.FIELD, 100_000, atomic=False),
            Contender("no spec", tfrio_dicts, workloads.FIELD, 100_000, with_spec=False),
        ],
        count=100_000,
        must=8,
        goal=20,
        note="tfrio writes and syncs 100,000 records; TensorFlow 30,000, unsynced.",
    ),
]
