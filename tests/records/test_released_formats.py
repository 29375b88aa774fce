"""Indexes saved by a release must open in every later one. Never change these fixtures."""

import shutil
from pathlib import Path

import pytest

import tfrio
from support import frames

pytestmark = pytest.mark.filterwarnings("error")

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "index-v1"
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
