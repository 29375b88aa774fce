"""Writes a workload and its text index with NumPy and `crc32c` alone: `generate.py NAME PATH`."""

from __future__ import annotations

import struct
import sys
from collections.abc import Iterator

import crc32c
import numpy as np

from workloads import ALL, CHUNK, Workload, random_columns

# The dtype and shape of a 64x64 float32 TensorProto, as `tf.io.serialize_tensor` writes them.
TENSOR_HEAD = bytes.fromhex("0801 1208 12020840 12020840")


def varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 127:
        encoded.append(value & 127 | 128)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def nest(number: int, body: bytes) -> bytes:
    size = len(body)
    head = (
        bytes((number << 3 | 2, size)) if size < 128 else bytes((number << 3 | 2,)) + varint(size)
    )
    return head + body


def packed_rows(rows: np.ndarray) -> list[bytes]:
    """Each row of a matrix of floats, or of integers from 0 to 2**35, as a packed list's body."""
    if rows.dtype.kind == "f":
        return [row.tobytes() for row in rows]
    groups = rows[..., None] >> (7 * np.arange(5))
    used = groups > 0
    used[..., 0] = True
    data = ((groups & 127) | ((groups > 127) << 7)).astype(np.uint8)[used].tobytes()
    ends = used.sum(axis=(1, 2)).cumsum().tolist()
    return [data[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def entries(key: str, kind: int, bodies: list[bytes]) -> list[bytes]:
    """One map entry for each body, as a BytesList (1), FloatList (2) or Int64List (3)."""
    name = nest(1, key.encode())
    heads = {}
    for size in set(map(len, bodies)):
        entry = nest(1, name + nest(2, nest(kind, nest(1, bytes(size)))))
        heads[size] = entry[: len(entry) - size]
    return [heads[len(body)] + body for body in bodies]


def stored_columns(workload: Workload, rng: np.random.Generator) -> list[list[bytes]]:
    columns = [
        entries(key, 2 if values.dtype.kind == "f" else 3, packed_rows(values.reshape(CHUNK, -1)))
        for key, values in random_columns(workload, CHUNK, rng).items()
    ]
    if workload.name == "images":
        sizes = rng.integers(60_000, 160_001, CHUNK)
        columns.append(entries("image", 1, [rng.bytes(size) for size in sizes]))
    elif workload.name == "tensor":
        contents = packed_rows(rng.standard_normal((CHUNK, 64 * 64), np.float32))
        columns.append(entries("tensor", 1, [TENSOR_HEAD + nest(4, data) for data in contents]))
    elif workload.name == "sparse":
        cells = [rng.permutation(144)[:n].astype(np.uint8) for n in rng.integers(5, 25, CHUNK)]
        values = [rng.standard_normal(len(cell), np.float32).tobytes() for cell in cells]
        columns += [
            entries("rows", 3, [(cell // 12).tobytes() for cell in cells]),
            entries("cols", 3, [(cell % 12).tobytes() for cell in cells]),
            entries("channels", 3, [bytes(len(cell)) for cell in cells]),
            entries("values", 2, values),
        ]
    return columns


def payloads(workload: Workload) -> Iterator[bytes]:
    rng = np.random.default_rng(0)
    for _ in range(workload.records // CHUNK):
        for record in zip(*stored_columns(workload, rng), strict=True):
            if workload.name == "tabular-mixed":
                kept = rng.permutation(len(record))[: rng.binomial(len(record), 0.9)]
                record = [record[i] for i in kept.tolist()]
            payload = nest(1, b"".join(record))
            if workload.name == "sequence":
                frames = rng.integers(256, size=(300, 1024), dtype=np.uint8)
                steps = b"".join(nest(1, nest(1, nest(1, frame.tobytes()))) for frame in frames)
                payload += nest(2, nest(1, nest(1, b"frames") + nest(2, steps)))
            yield payload


def checksummed(data: bytes) -> bytes:
    crc = crc32c.crc32c(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def write(workload: Workload, records: Iterator[bytes], path: str) -> None:
    offset = 0
    with open(path, "wb", 1 << 20) as data, open(workload.text_index, "w") as index:
        for payload in records:
            size = data.write(checksummed(struct.pack("<Q", len(payload))) + checksummed(payload))
            index.write(f"{offset} {size}\n")
            offset += size


if __name__ == "__main__":
    chosen = ALL[sys.argv[1]]
    write(chosen, payloads(chosen), sys.argv[2])
