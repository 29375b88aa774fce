"""Write a sample data set, or take the given files; index them, and read them back as batches."""

from __future__ import annotations

import os
import sys
import tempfile
import time

import numpy as np

import tfrio

SAMPLE_RECORDS = 1_000_000
BATCH_SIZE = 1024


def report(what: str, records: int, since: float) -> None:
    seconds = time.perf_counter() - since
    print(
        f"{what:8} {records:>10,} records in {seconds:7.3f} s ({records / seconds:,.0f} a second)"
    )


def write_sample(folder: str) -> str:
    rng = np.random.default_rng(0)
    columns = {
        "position": rng.standard_normal((SAMPLE_RECORDS, 3), np.float32),
        "pressure": rng.standard_normal(SAMPLE_RECORDS, np.float32),
        "label": rng.integers(10, size=SAMPLE_RECORDS),
    }
    start = time.perf_counter()
    with tfrio.ExampleWriter(os.path.join(folder, "sample.tfrecord"), shards=4) as writer:
        writer.write_batch(columns)
    report("wrote", SAMPLE_RECORDS, start)
    return folder


def demonstrate(paths: str, index_folder: str) -> None:
    start = time.perf_counter()
    indexes = tfrio.write_indexes(paths, directory=index_folder)
    for index in indexes:
        if index.error is not None:
            raise index.error
    report("indexed", sum(index.records or 0 for index in indexes), start)

    try:
        features = tfrio.infer_features(paths, sample=10_000)
    except tfrio.ParseError:
        start = time.perf_counter()
        report("read", sum(map(len, tfrio.RecordReader(paths).batches(BATCH_SIZE))), start)
        print("\nThe payloads are not Examples, so they were read as bytes.")
        return

    start = time.perf_counter()
    with tfrio.ExampleReader(paths, features, index=index_folder) as reader:
        batches = reader.batches(BATCH_SIZE)
        report("read", sum(len(next(iter(batch.values()), ())) for batch in batches), start)
    print(f"\nfeatures = {features!r}")


def main() -> None:
    info = tfrio.build_info()
    print(f"tfrio {info['version']}, checksums on {info['crc32c']}, varints on {info['varint']}\n")
    with tempfile.TemporaryDirectory() as folder:
        paths = sys.argv[1] if len(sys.argv) > 1 else write_sample(os.path.join(folder, "data"))
        try:
            demonstrate(paths, os.path.join(folder, "indexes"))
        except (tfrio.TFRecordError, OSError) as error:
            sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
