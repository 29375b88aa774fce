"""Input that asks for much memory, in a process that may have 1 GiB."""

import gzip
import json

import pytest

from support import frames
from support.isolation import python

CAPPED = """
    import json, resource, time, warnings
    import numpy as np
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    warnings.simplefilter("ignore")
    path, outcomes = sys.argv[1], []
    for call in sys.argv[2:]:
        began = time.process_time()
        try:
            outcome = repr(eval(call))
        except tfrio.TFRecordError as error:
            outcome = type(error).__name__
        outcomes.append((outcome, time.process_time() - began))
    print(json.dumps(outcomes))
"""
EVERY_WAY = [
    "list(tfrio.RecordReader(path))",
    "list(tfrio.RecordReader(path, io='pread'))",
    "list(tfrio.RecordReader(path, threads=4).batches(8))",
    "list(tfrio.ExampleReader(path, threads=4).batches(8))",
    "tfrio.RecordReader(path)[0]",
    "tfrio.build_index(path)",
]
SKIPPING = [
    f"list(tfrio.RecordReader(path, on_error='{mode}', io='{io}'))"
    for mode in ("skip", "salvage")
    for io in ("mmap", "pread")
]


def capped(path, calls):
    """What each call gives or raises. Each has a second of processor time."""
    outcomes = json.loads(python(CAPPED, path, *calls).stdout)
    assert max(seconds for _, seconds in outcomes) < 1
    return [outcome for outcome, _ in outcomes]


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, content):
    return bytes([number << 3 | 2]) + varint(len(content)) + content


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize(
    ("length", "error"),
    [(2**60, "LimitError"), (2**64 - 1, "LimitError"), (2**31, "TruncatedFileError")],
)
def test_a_valid_header_with_a_huge_length(tmp_path, compression, length, error):
    content = frames.frame(b"") + frames.header(length) + b"short"
    (path := tmp_path / "data").write_bytes(frames.CODECS[compression](content))
    assert capped(path, EVERY_WAY + SKIPPING) == [error] * 6 + ["[b'']"] * 4


def test_a_small_gzip_file_that_inflates_to_one_huge_record(tmp_path):
    zeros = gzip.compress(bytes(1 << 24))
    content = gzip.compress(frames.header(3 << 30)) + zeros * 192 + gzip.compress(bytes(4))
    (path := tmp_path / "data").write_bytes(content)
    assert capped(path, EVERY_WAY) == ["LimitError"] * 6


@pytest.mark.parametrize("shape", [[2**40], [2**31, 2**31], [2**62, 8], [2**30]])
def test_a_tensor_with_a_huge_shape_and_one_value(tmp_path, shape):
    dimensions = b"".join(field(2, b"\x08" + varint(size)) for size in shape)
    tensor = b"\x08\x01" + field(2, dimensions) + field(5, b"\x00\x00\x80\x3f")
    example = field(1, field(1, field(1, b"t") + field(2, field(1, field(1, tensor)))))
    reader = "tfrio.ExampleReader(path, {'t': tfrio.TensorFeature()})"
    calls = [f"{reader}[0]", f"list({reader}.batches(2))", f"tfrio.parse_tensor({tensor!r})"]
    assert capped(frames.write(tmp_path / "data", [example]), calls) == ["LimitError"] * 3


def test_a_text_index_that_lists_a_huge_record(tmp_path):
    frames.write(path := tmp_path / "data", [b"a", b"b"], "gzip")
    (tmp_path / "data.idx").write_text(f"0 17\n17 {2**31 - 1}\n")
    calls = [
        f"tfrio.RecordReader(path, index=path + '.idx', io='{io}')[1]" for io in ("mmap", "pread")
    ]
    assert capped(path, calls) == ["StaleIndexError"] * 2


def test_a_file_too_large_to_map_is_read_by_position(tmp_path):
    with open(path := tmp_path / "data", "wb") as file:
        file.write(frames.frame(b"first") + frames.header(2**31))
        file.seek(2**31 + 4, 1)
        file.write(frames.frame(b"last"))
    calls = ["tfrio.RecordReader(path).read([2, 0])", "next(iter(tfrio.RecordReader(path)))"]
    assert capped(path, calls) == ["[b'last', b'first']", "b'first'"]
