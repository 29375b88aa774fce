"""Distinct payloads, and sets of shards that hold them."""

import random

from support import frames


def payloads(count, size=100, seed=0):
    """Each starts with its seed and number; the rest does not compress."""
    rng = random.Random(seed)
    return [(b"%d:%d:" % (seed, i) + rng.randbytes(size))[:size] for i in range(count)]


def shards(count, records, size=100, compression=None, stem="train"):
    """The bytes of each shard by its name, and all their payloads in order."""
    parts = [payloads(records, size, seed) for seed in range(count)]
    files = {
        f"{stem}-{i:05}-of-{count:05}": frames.framed(part, compression)
        for i, part in enumerate(parts)
    }
    return files, [payload for part in parts for payload in part]


def write_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def read_until(error_type, records):
    """What `records` gives before it raises `error_type`, which it must, and that error."""
    given = []
    try:
        for record in records:
            given.append(record)
    except error_type as error:
        return given, error
    raise AssertionError(f"{len(given)} items, and no {error_type}")
