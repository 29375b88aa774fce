"""tfrio beside the libraries that have their own protobuf."""

import importlib.util

import pytest

from support.isolation import python

ROUND_TRIP = """
with tfrio.ExampleWriter("data") as writer:
    writer.write({"n": 7})
assert next(tfrio.ExampleReader("data", threads=2).batches(2))["n"].values.tolist() == [7]
try:
    tfrio.parse_example(b"\\xff")  # An exception passes through the C++ runtime.
except tfrio.ParseError:
    print("ok")
"""
USES = {
    "tensorflow": "assert tensorflow.train.Example.FromString(tfrio.RecordReader('data')[0])"
    ".features.feature['n'].int64_list.value == [7]",
    "google.protobuf.empty_pb2": "assert google.protobuf.empty_pb2.Empty"
    ".FromString(tfrio.RecordReader('data')[0]).ByteSize() == 14",
}


@pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="needs TensorFlow")
@pytest.mark.parametrize("tfrio_first", [True, False])
@pytest.mark.parametrize("module", USES)
def test_imported_before_or_after(tmp_path, module, tfrio_first):
    order = f"tfrio, {module}" if tfrio_first else f"{module}, tfrio"
    done = python(ROUND_TRIP + USES[module], cwd=tmp_path, imports=order)
    assert done.stdout == "ok\n"


def test_reading_and_writing_load_no_optional_package(tmp_path):
    loaded = python(ROUND_TRIP + "print(*sys.modules)", cwd=tmp_path).stdout.split()
    optional = {"tensorflow", "google.protobuf", "torch", "PIL", "scipy", "pyarrow", "fsspec"}
    assert "tfrio._core" in loaded
    assert not (optional | {"click", "rich"}) & set(loaded)
