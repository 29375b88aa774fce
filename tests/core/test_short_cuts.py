"""What a batch does to be quick changes no result. Each kernel gets a process of its own."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest

import tfrio

# Each key with its number of floats, or with 0 for one int64. Keys are stored in sorted order.
LAYOUTS = [
    {"a": 1},
    {"a": 0, "b": 0, "c": 0, "d": 0},
    {"a": 1, "b": 0, "c": 1, "d": 0, "e": 1},
    {"a": 3, "bb": 1, "c" * 30: 2, "d" * 14: 0, "e" * 15: 0, "f": 0, "g": 9},
]


def last_row(records, features):
    try:
        batch = tfrio.parse_example(records, features)
    except tfrio.ParseError:
        return None
    return {key: column[-1].tobytes() for key, column in batch.items()}


def check_layouts():
    """After records that teach a layout, any record decodes as it does alone."""
    random = np.random.default_rng(0)

    def record(layout, bits):
        values = {
            key: random.random(n) if n else int(random.integers(2**bits))
            for key, n in layout.items()
        }
        return tfrio.serialize_example(values)

    for layout, step in itertools.product(LAYOUTS, (1, 4)):  # All keys are read, or few.
        features = {
            key: tfrio.FixedLenFeature([n or 1], "float32" if n else "int64", [7] * (n or 1))
            for key, n in list(layout.items())[::step]
        }
        lesson = [record(layout, 20) for _ in range(8)]
        others = [record(layout, bits) for bits in range(1, 64)]
        usual = lesson[0]
        for at in range(len(usual)):
            others += [usual[:at] + bytes([usual[at] ^ b]) + usual[at + 1 :] for b in (1, 2, 128)]
            if len(usual) < 128:
                others.append(b"\n" + bytes([at]) + usual[2 : 2 + at])
        alone = [last_row([other], features) for other in others]
        assert None in alone
        assert None not in alone[:63]
        assert [last_row([*lesson, other], features) for other in others] == alone


def check_sparse():
    random = np.random.default_rng(1)
    counts = [0, 0, *random.permutation(70), 0, 1, 0]
    for size in 5, 300:  # Indices of one byte each, and not.
        rows = np.repeat(np.arange(len(counts)), counts)
        i, j = random.integers(size, size=(2, len(rows)))
        values = np.arange(len(rows), dtype=np.float32)
        records = [
            tfrio.serialize_example({"i": i[own], "j": j[own], "v": values[own]})
            for own in (rows == row for row in range(len(counts)))
        ]
        spec = tfrio.SparseFeature(["i", "j"], "v", "float32", [size, size])
        found = tfrio.parse_example(records, {"s": spec})["s"]
        order = np.lexsort((j, i, rows))
        np.testing.assert_array_equal(found.indices, np.stack([rows, i, j], 1)[order])
        np.testing.assert_array_equal(found.values, values[order])


@pytest.mark.parametrize("kernel", ["", "portable"])
def test_layouts_and_sparse_features(kernel):
    subprocess.run([sys.executable, __file__], env={**os.environ, "TFRIO_SIMD": kernel}, check=True)


@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize("damaged", range(10))
def test_a_damaged_record_is_found_among_those_checked_together(tmp_path, damaged):
    path, payloads = tmp_path / "data.tfrecord", [bytes([n]) * (40 + 3 * n) for n in range(10)]
    with tfrio.RecordWriter(path, atomic=False) as writer:
        writer.write_batch(payloads)
    data = bytearray(path.read_bytes())
    data[data.index(payloads[damaged]) + 39] ^= 0x40
    path.write_bytes(data)
    del payloads[damaged]
    with tfrio.RecordReader(path, on_error="skip") as reader:
        assert list(reader) == payloads
        assert [loss.record for loss in reader.errors] == [damaged]


if __name__ == "__main__":
    check_layouts()
    check_sparse()
