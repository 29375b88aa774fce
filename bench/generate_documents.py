"""Writes one shard of the documents: `generate_documents.py NAME PATH`."""

from __future__ import annotations

import sys
from collections.abc import Iterator

import numpy as np

from generate import entries, nest, packed_rows, write
from suites.documents import LENGTH, SHARDS


def payloads(count: int, seed: int) -> Iterator[bytes]:
    """The mask is 0 for a prompt, and 1 for the rest."""
    rng = np.random.default_rng(seed)
    for length in rng.lognormal(np.log(400), 1, count).clip(1, LENGTH).astype(int):
        tokens = (50_000 ** rng.random((1, length))).astype(np.int64)
        mask = np.arange(length) >= rng.integers(length)
        lists = entries("tokens", 3, packed_rows(tokens)) + entries("mask", 3, [mask.tobytes()])
        yield nest(1, b"".join(lists))


if __name__ == "__main__":
    number = [shard.name for shard in SHARDS].index(sys.argv[1])
    write(SHARDS[number], payloads(SHARDS[number].records, number), sys.argv[2])
