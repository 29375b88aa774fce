"""A file in the page cache, read in order into batches."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import mmap
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import workloads
from harness import Contender, Row, Timed

THREADS = 2


def first_column(workload):
    return "label" if "label" in workload.columns else next(iter(workload.columns))


def tfrio_features(workload, bytes_type=bytes):
    import tfrio

    features = workload.features()
    if workload == workloads.IMAGES:
        features["image"] = tfrio.FixedLenFeature([], bytes_type)
    elif workload == workloads.SEQUENCE:
        features["frames"] = tfrio.FeatureList(tfrio.RawFeature(np.uint8, [1024]))
    elif workload == workloads.TENSOR:
        features["tensor"] = tfrio.TensorFeature(np.float32, [64, 64])
    return features


def tfrio_batches(workload, *, keys=None, bytes_type=bytes, threads=None):
    import tfrio

    features = tfrio_features(workload, bytes_type)
    features = {key: features[key] for key in keys or features}
    counted = first_column(workload)

    def one_pass():
        with tfrio.ExampleReader(workload.path, features, threads=threads) as reader:
            return sum(len(batch[counted]) for batch in reader.batches(workload.batch))

    return one_pass


def tfdata_batches(workload, *, keys=None, parse_then_batch=False):
    import tensorflow as tf

    features = workload.features(tf.io)
    features = {key: features[key] for key in keys or features}
    counted = first_column(workload)

    def parse_tensor(data):
        return tf.io.parse_tensor(data, tf.float32)

    def parse(records):
        if workload == workloads.SEQUENCE:
            lists = {"frames": tf.io.FixedLenSequenceFeature([], tf.string)}
            context, lists, _ = tf.io.parse_sequence_example(records, features, lists)
            return {**context, "frames": tf.io.decode_raw(lists["frames"], tf.uint8)}
        parsed = tf.io.parse_example(records, features)
        if workload == workloads.TENSOR and parse_then_batch:
            parsed["tensor"] = parse_tensor(parsed["tensor"])
        elif workload == workloads.TENSOR:
            parsed["tensor"] = tf.map_fn(
                parse_tensor, parsed["tensor"], fn_output_signature="float32"
            )
        return parsed

    # Traced once, outside the clock. Each iteration opens the file anew.
    compression = "GZIP" if workload.gzip_of else ""
    dataset = tf.data.TFRecordDataset(workload.path, compression, buffer_size=8 << 20)
    if parse_then_batch:
        dataset = dataset.map(parse, tf.data.AUTOTUNE).batch(workload.batch)
    else:
        dataset = dataset.batch(workload.batch).map(parse, tf.data.AUTOTUNE)
    dataset = dataset.prefetch(tf.data.AUTOTUNE)
    return lambda: sum(len(batch[counted]) for batch in dataset)


def dali_batches(workload, steps):
    from nvidia.dali import Pipeline, fn, tfrecord

    kinds = {"float32": (tfrecord.float32, 0.0), "int64": (tfrecord.int64, 0)}
    features = {
        key: tfrecord.FixedLenFeature(shape, *kinds.get(dtype, (tfrecord.string, "")))
        for key, (shape, dtype) in workload.columns.items()
    }

    def one_pass():
        pipeline = Pipeline(workload.batch, THREADS, device_id=None)
        with pipeline:
            columns = fn.readers.tfrecord(
                path=workload.path, index_path=index.name, features=features
            )
            pipeline.set_outputs(*columns.values())
        start = time.perf_counter()
        pipeline.build()
        count = sum(len(pipeline.run()[0]) for _ in range(steps))
        return Timed(count, time.perf_counter() - start)

    # DALI loads its whole index first, so it is given only the lines that it will use.
    with tempfile.NamedTemporaryFile("w") as index, open(workload.text_index) as lines:
        index.writelines(itertools.islice(lines, steps * workload.batch))
        index.flush()
        yield one_pass


def checksum_and_copy(workload):
    """No parsing: map the file, checksum each byte and move it once, on all cores."""
    import tfrio

    chunk = 1 << 19

    def work(data):
        target = np.empty(chunk, np.uint8)
        for start in range(0, len(data), chunk):
            piece = data[start : start + chunk]
            tfrio.crc32c(piece)
            target[: len(piece)] = piece

    def one_pass():
        with open(workload.path, "rb") as file:
            data = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
        list(pool.map(work, np.array_split(data, threads)))
        return workload.records

    threads = min(len(os.sched_getaffinity(0)), 8)
    with ThreadPoolExecutor(threads) as pool:
        yield one_pass


def tfdata(workload, name="tf.data", **options):
    return Contender(name, tfdata_batches, workload, env="tensorflow", **options)


def dali(workload, records):
    steps = records // workload.batch
    return Contender(
        "DALI", dali_batches, workload, steps, env="dali", count=steps * workload.batch
    )


def reading(
    workload,
    must,
    goal=None,
    *,
    dali_records=None,
    peers=(),
    beside=(),
    title="",
    note="",
    headline="",
):
    peers = [tfdata(workload), *peers]
    if dali_records:
        peers.append(dali(workload, dali_records))
        if dali_records < workload.records:
            note += f"DALI is timed on the first {peers[-1].count:,} records."
    return Row(
        workload.name,
        title or workload.name,
        Contender("tfrio", tfrio_batches, workload),
        peers=peers,
        beside=[
            Contender("one thread", tfrio_batches, workload, threads=1),
            Contender("peak heap", tfrio_batches, workload, heap=True),
            *beside,
        ],
        count=workload.records,
        must=must,
        goal=goal,
        note=note,
        headline=headline,
    )


@contextlib.contextmanager
def just_written(workload):
    """Replaces the file with a copy that reaches the page cache one record at a time."""
    copy = f"{workload.path}.partial"
    with open(workload.path, "rb") as old, open(copy, "wb", buffering=0) as new:
        for line in Path(workload.text_index).read_text().splitlines():
            new.write(old.read(int(line.split()[1])))
        os.fsync(new.fileno())
    os.replace(copy, workload.path)
    yield


AS_VIEWS = Contender(
    "as `memoryview`", tfrio_batches, workloads.IMAGES, bytes_type=memoryview, compare=True
)
THREE_KEYS = ["dense_0", "sparse_9", "sparse_20"]

ROWS = [
    reading(workloads.FIELD, 35, 100, dali_records=102_400, headline="small records → batches"),
    reading(workloads.TABULAR, 25, 50, dali_records=20_480, headline="40 scalar columns → batches"),
    reading(workloads.TABULAR_MIXED, 5, 12, dali_records=20_480),
    reading(workloads.TOKENS, 12, 25, dali_records=30_000, headline="tokens → batches"),
    reading(
        workloads.EMBEDDINGS,
        8,  # The goal is 90% of the side figure.
        dali_records=50_000,
        beside=[Contender("a checksum and a copy", checksum_and_copy, workloads.EMBEDDINGS)],
        headline="embeddings → batches",
    ),
    reading(
        workloads.IMAGES,
        1.5,
        2.5,
        dali_records=2_000,
        beside=[AS_VIEWS],
        title="images, as `bytes`",
        note="A `memoryview` points into the mapped file, so nothing is copied.",
        headline="encoded images → batches",
    ),
    reading(workloads.SPARSE, 25, 60),
    reading(workloads.SEQUENCE, 4, note="Both sides decode the steps to one uint8 array."),
    reading(
        workloads.TENSOR,
        4,
        peers=[tfdata(workloads.TENSOR, "tf.data by record", parse_then_batch=True)],
    ),
    reading(
        workloads.TABULAR_GZIP,
        5,
        10,
        title="tabular, one gzip file",
        headline="one gzip file → batches",
    ),
    dataclasses.replace(
        reading(
            workloads.IMAGES,
            None,
            dali_records=2_000,
            beside=[AS_VIEWS],
            title="images, just written",
        ),
        name="images-just-written",
        context=lambda: just_written(workloads.IMAGES),
        note="The file is in the page cache in the small pieces in which it was written.",
    ),
    Row(
        "three-keys",
        "tabular, three keys of forty",
        Contender("tfrio", tfrio_batches, workloads.TABULAR, keys=THREE_KEYS),
        peers=[tfdata(workloads.TABULAR, keys=THREE_KEYS)],
        beside=[Contender("all forty", tfrio_batches, workloads.TABULAR)],
        count=workloads.TABULAR.records,
    ),
]
