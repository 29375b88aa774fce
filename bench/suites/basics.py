"""Indexing, checksums, start-up, memory and growth."""

from __future__ import annotations

import contextlib
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from harness import Amount, Contender, Row, Timed, cache_folder
from suites.reading import tfrio_batches
from workloads import FIELD, IMAGES, TABULAR_GZIP, TOKENS, read_from_disk

CRC_BYTES, CRC_CALLS = 512 << 10, 200


@contextlib.contextmanager
def scratch_file():
    with tempfile.TemporaryDirectory(dir=cache_folder("scratch")) as folder:
        yield os.path.join(folder, "file")


def writing_text(write_index):
    """A pass that leaves out the counting of the lines."""

    def one_pass():
        with scratch_file() as path:
            start = time.perf_counter()
            write_index(path)
            seconds = time.perf_counter() - start
            return Timed(Path(path).read_bytes().count(b"\n"), seconds)

    return one_pass


def tfrio_text_index(workload):
    import tfrio

    return writing_text(lambda path: tfrio.build_index(workload.path).save(path, format="text"))


def tfrecord_index(workload):
    from tfrecord.tools.tfrecord2idx import create_index

    return writing_text(lambda path: create_index(workload.path, path))


def tfrio_index(workload, *, saved):
    import tfrio

    def one_pass():
        index = tfrio.build_index(workload.path)
        if saved:
            index.save(path)
        return len(index)

    with scratch_file() as path:
        yield one_pass


def checksum(module):
    crc32c = importlib.import_module(module).crc32c
    data = np.random.default_rng(0).bytes(CRC_BYTES)

    def one_pass():
        for _ in range(CRC_CALLS):
            crc32c(data)
        return CRC_BYTES * CRC_CALLS

    return one_pass


def import_time(module):
    script = (
        "import numpy, time; start = time.perf_counter(); "
        f"import {module}; print(1000 * (time.perf_counter() - start))"
    )
    # As in an installed package, the bytecode is there: the warm-up pass writes it.
    command, env = [sys.executable, "-c", script], {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    return lambda: Amount(float(subprocess.check_output(command, env=env)))


def index_heap(workload, *, saved):
    """The heap that a new process needs for random access, over and above an open reader."""
    import tfrio

    script = """if True:
        import sys, tfrio
        def heap():
            lines = open("/proc/self/status")
            return next(1024 * int(line.split()[1]) for line in lines if "RssAnon" in line)
        tfrio.RecordReader(sys.argv[1])[0]  # loads the code, on a small file
        reader = tfrio.RecordReader(sys.argv[2], index=sys.argv[3:] or None)
        before = heap()
        reader[len(reader) - 1]
        print((heap() - before) / len(reader))
    """
    with scratch_file() as small, scratch_file() as index:
        with tfrio.RecordWriter(small) as writer:
            writer.write(b"record")
        command = [sys.executable, "-c", script, small, workload.path]
        if saved:
            tfrio.build_index(workload.path).save(index)
            command.append(index)
        yield lambda: Amount(float(subprocess.check_output(command)))


def index_file_size(workload):
    import tfrio

    with scratch_file() as path:
        tfrio.build_index(workload.path).save(path)
        yield lambda: Amount(os.path.getsize(path) / workload.records)


def ten_times(workload):
    """The time for a file of ten copies, over the time for the file itself."""
    import tfrio

    def seconds(path, records):
        start = time.perf_counter()
        with tfrio.ExampleReader(path, workload.features()) as reader:
            count = sum(len(batch["u"]) for batch in reader.batches(workload.batch))
        if count != records:
            raise RuntimeError(f"read {count} records of {records}")
        return time.perf_counter() - start

    with scratch_file() as large:
        with open(large, "wb") as target:
            for _ in range(10):
                with open(workload.path, "rb") as source:
                    shutil.copyfileobj(source, target, 1 << 20)
        read_from_disk(large)
        yield lambda: Amount(
            seconds(large, 10 * workload.records) / seconds(workload.path, workload.records)
        )


def heap(workload, name):
    return Contender(name, tfrio_batches, workload, heap=True, count=workload.records)


ROWS = [
    Row(
        "index",
        "write a text index, field",
        Contender("tfrio", tfrio_text_index, FIELD),
        peers=[Contender("`tfrecord`", tfrecord_index, FIELD, env="tfrecord")],
        beside=[
            Contender("a binary index", tfrio_index, FIELD, saved=True, compare=True),
            Contender("in memory only", tfrio_index, FIELD, saved=False, compare=True),
        ],
        count=FIELD.records,
        note="tfrio checks each header's checksum and syncs the index; the peer does neither.",
        headline="writing a text index",
    ),
    Row(
        "crc32c",
        "CRC32C, 512 KiB",
        Contender("tfrio", checksum, "tfrio"),
        peers=[Contender("`crc32c`", checksum, "crc32c", env="crc32c")],
        unit="B/s",
        must=1.3,
        goal=2,
    ),
    Row(
        "import",
        "import tfrio and name `ExampleReader`, after NumPy",
        Contender("tfrio", import_time, "tfrio; tfrio.ExampleReader"),
        beside=[
            Contender("`import tfrio` alone", import_time, "tfrio"),
            Contender("`import tensorflow`", import_time, "tensorflow", env="tensorflow"),
        ],
        unit="ms",
        must=30,
        goal=10,
    ),
    Row(
        "heap",
        "peak heap while streaming tabular from gzip",
        heap(TABULAR_GZIP, "tfrio"),
        beside=[heap(TOKENS, "tokens"), heap(IMAGES, "images")],
        must=64,
        note="The figures include the batches that are read ahead.",
    ),
    Row(
        "index-size",
        "heap of an index built in memory, field",
        Contender("tfrio", index_heap, FIELD, saved=False),
        beside=[
            Contender("heap with a saved index", index_heap, FIELD, saved=True),
            Contender("the saved file", index_file_size, FIELD),
        ],
        unit="B a record",
        must=8,
        warm_up=False,
        max_passes=1,
    ),
    Row(
        "ten-times",
        "ten times the data, field",
        Contender("tfrio", ten_times, FIELD),
        unit="times as long",
        must=12,
    ),
]
