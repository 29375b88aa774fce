"""Indexing a data set, and how readers find the result."""

import glob
import os
from pathlib import Path

import pytest

import tfrio
from support import frames
from support.outcomes import numbered

pytestmark = pytest.mark.filterwarnings("error")

PARTS = {"train-0": (numbered(3), None), "train-1": ([], None), "train-2.gz": (numbered(5), "gzip")}
ALL = numbered(3) + numbered(5)


@pytest.fixture(autouse=True)
def data_set(in_folder):
    for name, part in PARTS.items():
        frames.write(name, *part)


def statuses(**options):
    return [result.status for result in tfrio.write_indexes("train-*", **options)]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("form", ["binary", "text"])
def test_indexes_lie_where_no_glob_finds_them(form, threads):
    results = tfrio.write_indexes(".", format=form, threads=threads)
    assert [(Path(r.path).name, r.records, r.status, r.error) for r in results] == [
        (name, len(payloads), "written", None) for name, (payloads, _) in PARTS.items()
    ]
    assert sorted(Path(".tfrio").iterdir()) == [Path(result.index_path) for result in results]
    assert sorted(glob.glob("**", recursive=True)) == list(PARTS)
    for paths in ".", "train-*", "**":
        assert tfrio.RecordReader(paths).read(range(8)) == ALL


def test_a_reader_uses_the_index_that_it_finds():
    payloads = numbered(1000, 84)
    tfrio.write_indexes(frames.write("data", payloads))
    Path("data").write_bytes(frames.zero(frames.framed(payloads), 20_000, 12))  # A scan would fail.
    assert tfrio.RecordReader("data")[-1] == payloads[-1]


def test_fresh_indexes_are_left_alone():
    assert statuses() == ["written"] * 3
    inode = os.stat(".tfrio/train-0.index").st_ino
    os.utime("train-0", (0, 0))
    frames.write("train-1", [b"new"])
    assert statuses() == ["fresh", "written", "fresh"]
    assert os.stat(".tfrio/train-0.index").st_ino == inode


@pytest.mark.parametrize("form", ["binary", "text"])
def test_indexes_in_another_directory(form):
    results = tfrio.write_indexes("train-*", directory=Path("far/away"), format=form)
    assert not os.path.exists(".tfrio")
    paths = [result.index_path for result in results]
    for index in "far/away", Path("far/away"), paths:
        assert tfrio.RecordReader("train-*", index=index).read(range(8)) == ALL
    with pytest.raises(tfrio.StaleIndexError):
        len(tfrio.RecordReader("train-*", index=paths[::-1]))
    os.unlink(paths[0])
    with pytest.raises(FileNotFoundError, match="train-0"):
        len(tfrio.RecordReader("train-*", index="far/away"))


def test_two_files_of_one_name_cannot_share_a_directory():
    os.mkdir("other")
    paths = ["train-0", frames.write("other/train-0", [b"a"])]
    with pytest.raises(ValueError, match="share"):
        tfrio.write_indexes(paths, directory="indexes")
    assert [result.records for result in tfrio.write_indexes(paths)] == [3, 1]


def test_a_bad_file_does_not_stop_the_others():
    Path("train-1").write_bytes(frames.frame(b"cut")[:-1])
    with pytest.warns(UserWarning, match="train-1"):
        results = tfrio.write_indexes("train-*")
    assert [result.status for result in results] == ["written", "failed", "written"]
    assert isinstance(results[1].error, tfrio.TruncatedFileError)
    assert len(os.listdir(".tfrio")) == 2


@pytest.mark.parametrize("layout", [{}, {"shards": 2}, {"max_shard_bytes": 60}])
@pytest.mark.parametrize("name", ["new", "new.gz"])
def test_a_writer_saves_indexes_and_leaves_no_stale_one(layout, name):
    with tfrio.RecordWriter(name, index=True, **layout) as writer:
        writer.write_batch(numbered(4))
    assert {result.status for result in tfrio.write_indexes(writer.paths)} == {"fresh"}
    with tfrio.RecordWriter(name, overwrite=True, **layout) as writer:
        writer.write_batch(numbered(4, 10))
    assert len(tfrio.RecordReader(writer.paths)) == 4  # With no warning.


def test_appending_renews_the_index():
    for count in 4, 5:
        with tfrio.RecordWriter("train-0", append=True, index=True) as writer:
            writer.write(b"more")
        assert len(tfrio.RecordReader("train-0")) == count
