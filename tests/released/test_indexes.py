"""Indexes saved by a release must open in every later one. Never change these fixtures."""

import gzip
import shutil
from pathlib import Path

import pytest

import tfrio
from released import cases
from support import frames

pytestmark = pytest.mark.filterwarnings("error")

VERSION_1 = cases.FIXTURES / "index-v1"
RECORDS = 4200  # More than one block of a table, and more bytes than are sampled.


def name(number):
    return b"name-%d" % (number % 4000)


def write_data():
    """The file that the fixtures describe, encoded by hand so that it never changes."""
    payloads = []
    for number in range(RECORDS):
        entry = b"\x0a\x04name\x12%c\x0a%c\x0a%c%s" % (
            *(len(name(number)) + more for more in (4, 2, 0)),
            name(number),
        )
        if number % 100:
            payloads.append(b"")
        else:
            payloads.append(b"\x0a%c\x0a%c%s" % (len(entry) + 2, len(entry), entry))
    frames.write("data.tfrecord", payloads)
    return payloads


def test_version_1_opens():
    payloads = write_data()
    index = tfrio.Index.load(VERSION_1 / "data.tfrecord.index")
    assert index.offsets.tolist() == frames.offsets(payloads)[:-1]
    assert tfrio.RecordReader("data.tfrecord", index=VERSION_1).read(range(RECORDS)) == payloads
    reader = tfrio.ExampleReader("data.tfrecord", index=VERSION_1)
    assert reader.find("name", name(100)).tolist() == [100, 4100]
    assert reader.find("name", name(3900)).tolist() == [3900]
    shutil.copytree(VERSION_1, ".tfrio")
    assert tfrio.write_indexes("data.tfrecord", key="name")[0].status == "fresh"


def test_version_1_is_reproduced_byte_for_byte():
    write_data()
    tfrio.write_indexes("data.tfrecord", key="name")
    saved, released = (
        {path.name: path.read_bytes() for path in folder.iterdir()}
        for folder in (Path(".tfrio"), VERSION_1)
    )
    assert len(released) == 2
    assert saved == released


KEYED = ["keyed.tfrecord", "keyed.tfrecord.gz"]


@pytest.mark.parametrize("path", KEYED)
@pytest.mark.parametrize("index", ["binary/{}.index", "text/{}.idx"])
def test_both_forms_open_for_raw_and_gzip_files(path, index):
    payloads = frames.unframe(gzip.decompress(Path(KEYED[1]).read_bytes()))
    index = index.format(path)
    assert tfrio.Index.load(index).offsets.tolist() == frames.offsets(payloads)[:-1]
    assert tfrio.RecordReader(path, index=index).read([19, 3]) == [payloads[19], payloads[3]]


@pytest.mark.parametrize("path", KEYED)
def test_key_tables_of_each_kind_are_fresh_and_find_their_records(path):
    for key in cases.KEYS:
        assert tfrio.write_indexes(path, key=key, directory="binary")[0].status == "fresh"
    reader = tfrio.ExampleReader(path, index="binary")
    found = {key: reader.find(key, value).tolist() for key, value in cases.KEYS.items()}
    assert found == {"id": [5], "score": [3, 7, 11, 15, 19], "name": [2, 9, 16]}
