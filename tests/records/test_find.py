"""Finding records by the value of a feature."""

import glob
import pickle
import random
from pathlib import Path

import numpy as np
import pytest

import tfrio
from support import frames

pytestmark = pytest.mark.filterwarnings("error")

POOLS = {
    "int": [0, 1, -1, 2**32, 2**63 - 1, -(2**63), 2**53 + 1, 2**53],
    "float": [0.0, 0.1, 1.0, -2.5, float("inf")],
    "a/b é": [b"", b"\0", b"a", b"a\0", b"\xff" * 300, "é".encode()],
}


def write(path, examples, compression=None):
    return frames.write(path, [tfrio.serialize_example(e) for e in examples], compression)


def numbered_ids(first=0):
    return [{"id": first + n, "pad": bytes(60)} for n in range(128, 1128)]


@pytest.mark.parametrize("saved", [None, "beside", "directory"])
@pytest.mark.parametrize("key", POOLS)
def test_find_agrees_with_a_scan(key, saved):
    rng = random.Random(0)
    held = [rng.choices(POOLS[key], k=rng.randrange(4)) for _ in range(300)]
    examples = [{key: values or None, "other": 1} for values in held]
    write("part-0", examples[:100]), write("part-1", []), write("part-2", examples[100:], "gzip")
    directory = "indexes" if saved == "directory" else None
    if saved:
        tfrio.write_indexes("part-*", key=key, directory=directory)
    reader = tfrio.ExampleReader("part-*", ["other"], index=directory)
    for value in [*POOLS[key], 12345, b"absent"]:
        found = reader.find(key, value)
        assert found.tolist() == [n for n, values in enumerate(held) if value in values]
        assert found.dtype == np.int64
    assert pickle.loads(pickle.dumps(reader)).find("other", 1).tolist() == list(range(300))


def test_a_value_may_come_in_any_form():
    reader = tfrio.ExampleReader(write("data", [{}, {"n": -1, "s": "é", "f": [0.1, -0.0]}]))
    forms = {
        "n": [-1, np.int8(-1), np.array([-1]), np.uint64(2**64 - 1)],
        "s": ["é", "é".encode(), np.str_("é"), memoryview("é".encode()), reader[1]["s"]],
        "f": [0.1, np.float32(0.1), 0, 0.0],
    }
    for key, values in forms.items():
        assert [reader.find(key, value).tolist() for value in values] == [[1]] * len(values)
    assert reader.find("f", float("nan")).tolist() == []
    for value in None, [1, 2], 2**64:
        with pytest.raises(TypeError):
            reader.find("n", value)


def test_a_key_that_is_not_there_is_an_error():
    write("data", numbered_ids())
    with pytest.raises(tfrio.ParseError, match="'id'"):
        tfrio.ExampleReader("data").find("ID", 1)
    with pytest.raises(tfrio.ParseError, match="'id'"):
        tfrio.write_indexes("data", key="ID")


def test_a_saved_table_spares_the_scan_and_hits_are_checked():
    examples = numbered_ids()
    tfrio.write_indexes(write("data", examples), key="id")
    examples[200]["id"] = 999  # Between the parts by which a table knows its file.
    content = Path(write("data", examples)).read_bytes()
    Path("data").write_bytes(frames.flip_bit(content, len(content) // 1000 * 300 + 20))
    reader = tfrio.ExampleReader("data")
    assert reader.find("id", 128 + 700).tolist() == [700]
    assert reader.find("id", 128 + 200).tolist() == []
    with pytest.raises(tfrio.CorruptRecordError):
        reader.find("id", 128 + 300)


def test_a_writer_leaves_no_table_of_the_file_that_it_replaces():
    examples = numbered_ids()
    tfrio.write_indexes(write("data", examples), key="id")
    examples[200]["id"] = 5000
    with tfrio.ExampleWriter("data", index=True) as writer:
        for example in examples:
            writer.write(example)
    assert tfrio.ExampleReader("data").find("id", 5000).tolist() == [200]


def test_a_stale_table_is_an_error_if_named_and_a_warning_if_found():
    for directory in None, "indexes":
        tfrio.write_indexes(write("data", numbered_ids()), key="id", directory=directory)
        write("data", numbered_ids(first=5))
        tfrio.write_indexes("data", directory=directory)
    with pytest.raises(tfrio.StaleIndexError):
        tfrio.ExampleReader("data", index="indexes").find("id", 200)
    with pytest.warns(UserWarning, match="stale"):
        assert tfrio.ExampleReader("data").find("id", 200).tolist() == [67]
    assert [tfrio.write_indexes("data", key="id")[0].status for _ in "12"] == ["written", "fresh"]


def test_every_damaged_byte_of_a_table_is_noticed():
    tfrio.write_indexes(write("data", numbered_ids()[:3]), key="id", directory="indexes")
    (table,) = map(Path, glob.glob("indexes/*.keys"))
    image = table.read_bytes()
    for offset in range(len(image)):
        for content in frames.flip_bit(image, offset, offset % 8), image[:offset]:
            table.unlink()
            table.write_bytes(content)
            with pytest.raises(tfrio.StaleIndexError):
                tfrio.ExampleReader("data", index="indexes").find("id", 129)


@pytest.mark.parametrize("repeats", [0, 30_000])
def test_a_large_table_is_searched_whole_however_its_values_are_spread(repeats):
    ids = np.concatenate([np.arange(5000), np.full(repeats, 7)])
    with tfrio.ExampleWriter("data") as writer:
        writer.write_batch({"id": ids})
    tfrio.write_indexes("data", key="id")
    reader = tfrio.ExampleReader("data")
    for value in range(-50, 5050):
        assert np.array_equal(reader.find("id", value), np.flatnonzero(ids == value))
