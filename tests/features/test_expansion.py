"""Nothing small may ask for huge memory."""

import json

import numpy as np
import pytest

import tfrio
from support import isolation
from support.wire import example, floats, nest, strings, varint

PRELUDE = """
import resource
import numpy as np
from tfrio import *
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
empty, long = serialize_example({}), serialize_example({"a": np.zeros(10**6, np.float32)})
steps = serialize_example({}, feature_lists={"a": np.zeros((10**5, 1), np.float32)})
blank = serialize_example({"a": b""})
uneven = [empty] * 5000 + [long] + [empty] * 5000
def parse(records, spec):
    return parse_example(records, {"a": spec})
def refusal(call):
    try:
        eval(call)
    except TFRecordError as error:
        return f"{type(error).__name__}: {error}"
"""
PADDING, DENSE = "LimitError: padding and defaults", "LimitError: this would add"
REFUSED = {
    "parse(uneven, FixedLenSequenceFeature([], 'f4', True))": PADDING,
    "parse_sequence_example([steps] + [empty] * 10**4, {}, "
    "{'a': FixedLenSequenceFeature([], 'f4', True)})": PADDING,
    "parse(uneven, FixedLenFeature([10**6], 'f4', 0))": PADDING,
    "parse(empty, FixedLenFeature([2**39], 'i8', 0))": PADDING,
    "parse(empty, FixedLenFeature([2**39], bytes, b''))": PADDING,
    "parse(empty, FixedLenFeature([10**5], bytes, bytes(10**5)))": PADDING,
    "parse([blank], RawFeature('u1', [2**39, -1]))": PADDING,
    "parse(uneven, VarLenFeature('f4'))['a'].to_dense()": DENSE,
    "Ragged([1], [0, 1]).to_dense(length=2**40)": DENSE,
    "Sparse([[0, 0]], [1], [2**40, 2**40]).to_dense()": DENSE,
    # Within the limit, but not within this process's memory.
    "parse(empty, FixedLenFeature([2**28], 'f4', 0))": "LimitError: there is not enough memory",
    "Sparse([0], [1.0], [2**27]).to_dense()": "LimitError: there is not enough memory",
    # A shape that no record bears out takes no room.
    "parse([long] * 9, FixedLenFeature([2**39], 'f4'))": "ParseError: found 1000000 values",
    "parse([long] + [blank] * 10**4, FixedLenFeature([10**6], 'f4'))": "ParseError: found",
}


def refusals(calls):
    script = f"{PRELUDE}\nprint(json.dumps([refusal(call) for call in json.loads(sys.argv[1])]))"
    done = isolation.python(script, json.dumps(list(calls)), imports="json, sys")
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def answers():
    return dict(zip(REFUSED, refusals(REFUSED), strict=True))


@isolation.needs_proc
@pytest.mark.parametrize("call", REFUSED)
def test_it_is_refused_under_a_memory_cap(answers, call):
    assert answers[call].startswith(REFUSED[call])


@isolation.needs_proc
def test_the_long_row_is_named(answers):
    assert answers[next(iter(REFUSED))].endswith("[record 5000, key 'a']")


@isolation.needs_proc
def test_shapes_that_tfds_declares(tmp_path):
    shape = {"dimensions": [str(2**39)]}
    tensors = {
        name: {"tensor": {"shape": shape, "dtype": "int64", "optional": True, "encoding": name}}
        for name in ("none", "bytes", "zlib")
    }
    info = {"name": "d", "splits": [{"name": "train", "shardLengths": ["1"]}]}
    (tmp_path / "dataset_info.json").write_text(json.dumps(info))
    (tmp_path / "features.json").write_text(json.dumps({"featuresDict": {"features": tensors}}))
    with tfrio.ExampleWriter(tmp_path / "d-train.tfrecord-00000-of-00001") as writer:
        writer.write({"other": 1})
    reader = f"__import__('tfrio.tfds').tfds.DatasetReader({str(tmp_path)!r}, keys="
    calls = [f"{reader}{name!r}){use}" for name in tensors for use in ("[0]", ".read([0])")]
    assert [answer.partition(":")[0] for answer in refusals(calls)] == ["LimitError"] * 6


def test_a_long_string_that_a_tensor_repeats():
    data = b"\x08\x07" + nest(2, nest(2, b"\x08" + varint(10**4))) + nest(8, bytes(10**5))
    with pytest.raises(tfrio.LimitError, match="256 MiB"):
        tfrio.parse_tensor(data)
    with pytest.raises(tfrio.LimitError, match="256 MiB"):
        tfrio.parse_example([example(a=strings(data))], {"a": tfrio.TensorFeature()})


@pytest.mark.parametrize("size", [1, 5, 32, 33, 100])
def test_defaults_land_between_the_stored_rows(size):
    rng = np.random.default_rng(size)
    for default in -1, -np.arange(size):
        rows, stored = rng.integers(99, size=(20, size)), rng.random(20) < 0.5
        records = [
            example(a=floats(*r)) if s else example() for r, s in zip(rows, stored, strict=True)
        ]
        spec = {"a": tfrio.FixedLenFeature([size], np.float32, default)}
        expected = np.where(stored[:, None], rows, default)
        np.testing.assert_array_equal(tfrio.parse_example(records, spec)["a"], expected)
