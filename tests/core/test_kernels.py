"""Each kernel against another library. A process chooses its kernels once, so each gets its own."""

import os
import pickle
import subprocess
import sys

import crc32c
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from tfrio import _core

CRC_KERNELS, VARINT_KERNELS = _core.usable_kernels()


def evaluate(kernel, expression, given):
    """The value of `expression` in a process that was asked to use `kernel`."""
    program = (
        "import pickle, sys, tfrio; from tfrio import _core; "
        "given = pickle.load(sys.stdin.buffer); "
        f"pickle.dump(({expression}), sys.stdout.buffer)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", program],
        input=pickle.dumps(given),
        env={**os.environ, "TFRIO_SIMD": kernel},
    )
    return pickle.loads(output)


@pytest.fixture(scope="module")
def example_type():
    """An Example of int64 lists, for the protobuf library."""
    field = descriptor_pb2.FieldDescriptorProto
    one, many = field.LABEL_OPTIONAL, field.LABEL_REPEATED
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    file.message_type.add(name="Ints").field.add(
        name="value", number=1, label=many, type=field.TYPE_INT64
    )
    file.message_type.add(name="Feature").field.add(
        name="ints", number=3, label=one, type_name="Ints"
    )
    entry = file.message_type.add(name="Entry")
    entry.field.add(name="key", number=1, label=one, type=field.TYPE_STRING)
    entry.field.add(name="value", number=2, label=one, type_name="Feature")
    file.message_type.add(name="Features").field.add(
        name="entries", number=1, label=many, type_name="Entry"
    )
    file.message_type.add(name="Example").field.add(
        name="features", number=1, label=one, type_name="Features"
    )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


def test_the_best_kernels_are_the_default_and_portable_ones_are_always_there():
    chosen = evaluate("", "_core.CRC32C_KERNEL, _core.VARINT_KERNEL", None)
    assert chosen == (CRC_KERNELS[0], VARINT_KERNELS[0])
    assert CRC_KERNELS[-1] == VARINT_KERNELS[-1] == "portable"


@pytest.mark.parametrize("kernel", CRC_KERNELS)
def test_checksums_agree_with_the_crc32c_package(kernel):
    random = np.random.default_rng(0)
    data = random.bytes(3 << 20)
    cuts = [(start, size, 0) for start in range(32) for size in range(800)]
    cuts += random.integers([0, 0, 0], [64, 5000, 2**32], (2000, 3)).tolist()
    cuts += random.integers([0, 5000, 0], [64, len(data) - 64, 2**32], (20, 3)).tolist()
    chosen, found = evaluate(
        kernel,
        "_core.CRC32C_KERNEL, [_core.crc32c(memoryview(given[0])[start : start + size], before)"
        " for start, size, before in given[1]]",
        (data, cuts),
    )
    assert chosen == kernel
    assert found == [crc32c.crc32c(data[at : at + size], before) for at, size, before in cuts]


@pytest.mark.parametrize("kernel", VARINT_KERNELS)
def test_varints_agree_with_protobuf(kernel, example_type):
    random = np.random.default_rng(1)
    lists, records = [], []
    for count in [*range(150), 1000, 20_001]:
        for most_bits in (7, 14, 21, 28, 35, 56, 64):
            unused = random.integers(64 - most_bits, 64, count, np.uint64)
            values = (random.integers(0, 2**64, count, np.uint64) >> unused).view(np.int64)
            entry = {"key": "v", "value": {"ints": {"value": values.tolist()}}}
            lists.append(values)
            records.append(example_type(features={"entries": [entry]}).SerializeToString())
    chosen, written, read = evaluate(
        kernel,
        "_core.VARINT_KERNEL, [tfrio.serialize_example({'v': values}) for values in given[0]], "
        "tfrio.parse_example(given[1], {'v': tfrio.VarLenFeature('int64')})['v']",
        (lists, records),
    )
    assert chosen == kernel
    assert written == records
    np.testing.assert_array_equal(read.values, np.concatenate(lists))
    assert np.diff(read.row_splits).tolist() == [len(values) for values in lists]
