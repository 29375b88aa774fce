"""Writes one shard of the documents: `generate_documents.py NAME PATH`."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from generate import entries, nest, packed_rows, write
from suites.documents import SHARDS, documents_of
from workloads import Workload


def payloads(shard: Workload) -> Iterator[bytes]:
    for tokens, mask in documents_of(shard):
        lists = entries("tokens", 3, packed_rows(tokens[None]))
        yield nest(1, b"".join(lists + entries("mask", 3, [mask.tobytes()])))


if __name__ == "__main__":
    (shard,) = (shard for shard in SHARDS if shard.name == sys.argv[1])
    write(shard, payloads(shard), sys.argv[2])
