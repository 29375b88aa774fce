"""The `tfrio` command, and the indexes that it saves."""

from __future__ import annotations

import contextlib
import io
import itertools
import mmap
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from harness import Amount, Contender, Row, Timed, cache_folder
from workloads import FIELD, IMAGES

TABLE_ROWS = 1_000_000
LOOP_ROWS = 50_000
SHARDS, SHARD_RECORDS, BATCH = 5000, 200, 256
KEYS, LOOKUPS = 1_000_000, 10_000


def table_columns(rows):
    rng = np.random.default_rng(0)
    floats = {f"f{i}": rng.standard_normal(rows, np.float32) for i in range(8)}
    return floats | {f"n{i}": rng.integers(10**6, size=rows) for i in range(2)}


class Generated:
    """Data in a folder of its own, which `fill` makes once."""

    @property
    def folder(self):
        return cache_folder("command") / self.name

    def prepare(self):
        if not self.folder.exists():
            partial = self.folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            self.fill(partial)
            partial.rename(self.folder)


@dataclass(frozen=True)
class Table(Generated):
    name: str
    rows: int
    delimiter: str

    def fill(self, folder):
        columns = table_columns(min(self.rows, 100_000))
        cells = zip(*(column.astype(str).tolist() for column in columns.values()), strict=True)
        lines = "".join(self.delimiter.join(row) + "\n" for row in cells)
        with open(folder / "table", "w") as file:
            file.write(self.delimiter.join(columns) + "\n")
            file.writelines([lines] * (self.rows // 100_000))


class ManyShards(Generated):
    name = "shards"

    def fill(self, folder):
        import tfrio

        options = {"shards": SHARDS, "index": True, "atomic": False}
        with tfrio.ExampleWriter(folder / "train", **options) as writer:
            writer.write_batch(table_columns(SHARDS * SHARD_RECORDS))


class Keyed(Generated):
    name = "keyed"

    def fill(self, folder):
        import tfrio

        with tfrio.ExampleWriter(folder / "train", shards=8) as writer:
            writer.write_batch({"id": [f"user-{i}" for i in range(KEYS)]})
        tfrio.write_indexes(folder, key="id")


CSV = Table("csv", TABLE_ROWS, ",")
SPACED = Table("spaced", TABLE_ROWS, "  ")
LONG_CSV = Table("long-csv", 10 * TABLE_ROWS, ",")


def in_new_process(*arguments):
    command = [sys.executable, "-m", "tfrio", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def in_this_process(*arguments):
    text = io.TextIOWrapper(io.BytesIO(), write_through=True)
    sys.argv[1:] = map(str, arguments)
    with contextlib.redirect_stdout(text), contextlib.redirect_stderr(io.StringIO()):
        try:
            runpy.run_module("tfrio", run_name="__main__")
        except SystemExit as end:
            assert not end.code, f"the exit status is {end.code}"
    return text.buffer.getvalue().decode()


def first_number(text):
    return next(int(word.replace(",", "")) for word in text.split() if word[0].isdigit())


def convert(table):
    def one_pass():
        with tempfile.TemporaryDirectory(dir=cache_folder("command")) as folder:
            start = time.perf_counter()
            records = first_number(
                in_new_process("convert", table.folder / "table", f"{folder}/out")
            )
            return Timed(records, time.perf_counter() - start)

    return one_pass


def tensorflow_loop(in_place):
    import tensorflow as tf

    columns = table_columns(LOOP_ROWS)
    rows = list(zip(*(column.tolist() for column in columns.values()), strict=True))

    def filled(row):
        example = tf.train.Example()
        features = example.features.feature
        for name, value in zip(columns, row, strict=True):
            feature = features[name]
            (feature.float_list if name[0] == "f" else feature.int64_list).value.append(value)
        return example

    def constructed(row):
        features = {
            name: tf.train.Feature(float_list=tf.train.FloatList(value=[value]))
            if name[0] == "f"
            else tf.train.Feature(int64_list=tf.train.Int64List(value=[value]))
            for name, value in zip(columns, row, strict=True)
        }
        return tf.train.Example(features=tf.train.Features(feature=features))

    def one_pass():
        with (
            tempfile.TemporaryDirectory(dir=cache_folder("command")) as folder,
            tf.io.TFRecordWriter(f"{folder}/out") as writer,
        ):
            for example in map(filled if in_place else constructed, rows):
                writer.write(example.SerializeToString())
        return len(rows)

    return one_pass


def verify(workload):
    return lambda: first_number(in_this_process("verify", workload.path))


def bare_checksum(workload, threads):
    import tfrio

    def one_pass():
        with (
            open(workload.path, "rb") as file,
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapping,
            memoryview(mapping) as data,
            ThreadPoolExecutor(threads) as pool,
        ):
            cuts = np.linspace(0, len(data), threads + 1, dtype=int)
            list(pool.map(lambda cut: tfrio.crc32c(data[slice(*cut)]), itertools.pairwise(cuts)))
        return workload.records

    return one_pass


def start(workload):
    return lambda: in_new_process("head", "-n", 1, workload.path).count("record 0")


def start_numpy():
    return lambda: subprocess.run([sys.executable, "-c", "import numpy"]).returncode == 0


def open_shards(shards):
    import tfrio

    rng = np.random.default_rng(0)

    def one_pass():
        with tfrio.ExampleReader(shards.folder / "train-*") as reader:
            return len(reader.read(rng.integers(len(reader), size=BATCH))["f0"])

    return one_pass


def find(keyed):
    import tfrio

    reader, rng = tfrio.ExampleReader(keyed.folder), np.random.default_rng(0)

    def one_pass():
        wanted = [f"user-{i}" for i in rng.integers(KEYS, size=LOOKUPS)]
        start = time.perf_counter()
        hits = sum(len(reader.find("id", value)) for value in wanted)
        assert hits == LOOKUPS
        return Amount((time.perf_counter() - start) / LOOKUPS * 1e6)

    return one_pass


def peak_memory(table):
    """Of a new process, whole: the interpreter, the libraries and the work."""
    # A child's peak starts from its parent's size, so a small process stands between.
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )

    def one_pass():
        with tempfile.TemporaryDirectory(dir=cache_folder("command")) as folder:
            command = [
                sys.executable,
                "-m",
                "tfrio",
                "convert",
                table.folder / "table",
                f"{folder}/a",
            ]
            text = subprocess.run(
                [sys.executable, "-c", script, *command], check=True, capture_output=True
            ).stdout
        return Amount(int(text.split()[-1]) / 2 ** (20 if sys.platform == "darwin" else 10))

    return one_pass


def loop(name, in_place):
    return Contender(name, tensorflow_loop, in_place, env="tensorflow", count=LOOP_ROWS)


THREADS = min(len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count(), 8)

ROWS = [
    Row(
        "convert",
        "`tfrio convert`, a CSV file of a million rows and ten columns",
        Contender("tfrio", convert, CSV),
        peers=[loop("TensorFlow, filling messages in place", True)],
        beside=[
            loop("TensorFlow, a constructor a feature", False),
            Contender("tfrio, between spaces", convert, SPACED),
        ],
        count=TABLE_ROWS,
        must=12,
        note="tfrio's time includes starting, parsing the text and syncing; the loop's does not.",
    ),
    Row(
        "verify",
        "`tfrio verify`, images",
        Contender("tfrio", verify, IMAGES),
        peers=[Contender("bare checksum", bare_checksum, IMAGES, THREADS)],
        beside=[Contender("checksum on one thread", bare_checksum, IMAGES, 1)],
        count=IMAGES.records,
        must=0.8,
        scale="percent",
        note="Both map the file and use the same threads. Starting Python is left out.",
    ),
    Row(
        "start",
        "`tfrio head -n 1`, from start to exit",
        Contender("tfrio", start, FIELD),
        beside=[Contender("Python that only imports NumPy", start_numpy)],
        count=1,
        unit="s",
        must=0.3,
    ),
    Row(
        "shards",
        "open 5,000 indexed shards and read a random batch",
        Contender("tfrio", open_shards, ManyShards()),
        count=BATCH,
        unit="s",
        must=1,
    ),
    Row(
        "find", "`find` among a million keys", Contender("tfrio", find, Keyed()), unit="µs", must=50
    ),
    Row(
        "memory",
        "`tfrio convert`, peak memory at ten times the input",
        Contender("ten million rows", peak_memory, LONG_CSV),
        peers=[Contender("a million rows", peak_memory, CSV)],
        unit="MiB",
        must=0.9,
        scale="percent",
        warm_up=False,
        max_passes=1,
    ),
]
