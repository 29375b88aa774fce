"""Reaching a few records, with what `tfrio index` saved: by key, and inside a gzip file.

`find_many` seeks a million shuffled ids among a million records, and checks each hit against its
record. The gzip file holds the embeddings, in 190 MB that Python's `gzip` wrote. Each look-up opens
it anew, with the saved seek points, and reads one record at random. tfrio checks the file's
identity and the record's checksums; rapidgzip is given the record's offset, and checks neither.
"""

from __future__ import annotations

import os
import tempfile

import numpy as np

from harness import Contender, Row, cache_folder
from workloads import EMBEDDINGS, FIELD, Workload

IDS = 1_000_000
SEEKS = 20
EMBEDDINGS_GZIP = Workload("embeddings-gzip", EMBEDDINGS.records, 1, gzip_of=EMBEDDINGS)


def find_many(*, as_text, saved=True):
    import tfrio

    rng = np.random.default_rng(0)
    ids = rng.permutation(IDS) * 1_000_003
    ids = np.array([f"user-{n}" for n in ids.tolist()], object) if as_text else ids
    sought = rng.permutation(ids)
    with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
        with tfrio.ExampleWriter(os.path.join(folder, "data"), shards=8) as writer:
            writer.write_batch({"id": ids, "x": rng.random((IDS, 16), np.float32)})
        tfrio.write_indexes(folder, key="id" if saved else None)
        yield lambda: len(tfrio.ExampleReader(folder).find_many("id", sought).values)


def chosen(workload):
    return np.random.default_rng(0).integers(workload.records, size=SEEKS).tolist()


def tfrio_seeks(workload):
    import tfrio

    def read(record):
        with tfrio.RecordReader(workload.path, index=folder, cache_dir=cache) as reader:
            return reader[record]

    with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
        cache = os.path.join(folder, "cache")
        tfrio.write_indexes(workload.path, directory=folder)
        yield lambda: sum(1 for record in chosen(workload) if read(record))


def rapidgzip_seeks(workload, *, threads):
    import rapidgzip

    def read(offset, size):
        with rapidgzip.open(workload.path, parallelization=threads) as file:
            file.import_index(index)
            file.seek(offset)
            return file.read(size)

    frames = np.loadtxt(workload.gzip_of.text_index, np.int64)[chosen(workload)].tolist()
    with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
        index = os.path.join(folder, "index")
        with rapidgzip.open(workload.path) as whole:
            whole.export_index(index)
        yield lambda: sum(1 for frame in frames if read(*frame))


def indexing(workload, **options):
    import tfrio

    def one_pass():
        with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
            results = tfrio.write_indexes(workload.path, directory=folder, **options)
            return sum(result.records for result in results)

    return one_pass


ROWS = [
    *(
        Row(
            f"find-{kind}",
            f"`find_many`, a million {kind} ids",
            Contender("tfrio", find_many, as_text=kind == "text"),
            beside=[Contender("no saved table", find_many, as_text=kind == "text", saved=False)],
            count=IDS,
            unit="s",
            must=1.2,
        )
        for kind in ("integer", "text")
    ),
    Row(
        "gzip-seek",
        "one record of a gzip file",
        Contender("tfrio", tfrio_seeks, EMBEDDINGS_GZIP),
        peers=[
            Contender(name, rapidgzip_seeks, EMBEDDINGS_GZIP, threads=threads, env="rapidgzip")
            for name, threads in (("rapidgzip", 1), ("rapidgzip, all cores", 0))
        ],
        count=SEEKS,
        must=1,
        note="20 records a second is 50 ms each.",
    ),
    *(
        Row(
            f"index-{name}",
            f"`write_indexes`, {title}",
            Contender("tfrio", indexing, workload, **options),
            count=workload.records,
        )
        for name, title, workload, options in [
            ("plain", "field", FIELD, {}),
            ("key", "field, with a key table", FIELD, {"key": "density"}),
            ("gzip", "embeddings in gzip, with seek points", EMBEDDINGS_GZIP, {}),
        ]
    ),
]
