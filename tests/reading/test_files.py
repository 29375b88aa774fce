"""Files of every size and spelling, read each way."""

import io
import itertools
import os
import random
import threading

import pytest

import tfrio
from support import frames
from support.outcomes import numbered

STORED = pytest.mark.parametrize(
    ("how", "compression"), [("mmap", None), ("pread", None), ("auto", "gzip"), ("auto", "zlib")]
)


def assert_holds(reader, payloads):
    assert [payload for payload in reader] == payloads  # noqa: C416  (`list` would call `len`)
    assert list(itertools.chain.from_iterable(reader.batches(3))) == payloads
    assert len(reader) == len(payloads)
    assert reader.read(range(len(payloads))[::-1]) == payloads[::-1]
    assert [reader[n] for n in range(len(payloads))] == payloads


@pytest.mark.parametrize("name", ["data", "data.gz", "data.zlib"])
@pytest.mark.parametrize("compression", [None, "gzip", "zlib"])
def test_compression_is_found_from_the_content(tmp_path, name, compression):
    path = frames.write(tmp_path / name, numbered(5), compression)
    assert_holds(tfrio.RecordReader(path), numbered(5))
    assert_holds(tfrio.RecordReader(path, compression=compression), numbered(5))


@pytest.mark.parametrize("length", [376, 35_615, 40_056, 55_928, 559_903])
def test_a_raw_file_that_starts_like_a_compressed_one(tmp_path, length):
    payloads = [bytes(length), b"next"]
    assert_holds(tfrio.RecordReader(frames.write(tmp_path / "data", payloads)), payloads)


@STORED
@pytest.mark.parametrize("payloads", [[], [b"one"], [b""], [b"", b"", b"\0", b""]])
def test_the_smallest_files(tmp_path, how, compression, payloads):
    path = frames.write(tmp_path / "data", payloads, compression)
    assert_holds(tfrio.RecordReader(path, io=how), payloads)


@STORED
def test_records_that_straddle_the_pieces_of_a_stream(tmp_path, how, compression):
    rng = random.Random(0)
    sizes = [2**20 - 16 - 5, 2**20 - 16 - 8, 7, 3 * 2**20, 0, 2**20]
    payloads = [(rng.randbytes(251) * (size // 251 + 1))[:size] for size in sizes]
    path = frames.write(tmp_path / "data", payloads, compression)
    assert_holds(tfrio.RecordReader(path, io=how), payloads)


@pytest.mark.parametrize("how", ["mmap", "pread"])
def test_a_record_of_100_megabytes(tmp_path, how):
    payloads = [b"small", random.Random(0).randbytes(10**5) * 1000, b"after"]
    with tfrio.RecordWriter(path := tmp_path / "data") as writer:
        for payload in payloads:
            writer.write(payload)
    reader = tfrio.RecordReader(path, io=how)
    same = list(reader) == payloads and reader[1] == payloads[1]
    assert same
    assert reader.locate(2)[1] == frames.offsets(payloads)[2]
    path.unlink()


@pytest.mark.parametrize("how", ["mmap", "pread"])
def test_offsets_past_4_gib(tmp_path, how):
    with open(path := tmp_path / "data", "wb") as file:
        for _ in range(3):
            file.write(frames.header(2**31))
            file.seek(2**31 + 4, os.SEEK_CUR)  # A hole, which no one reads.
        file.write(frames.frame(b"far") + frames.flip_bit(frames.frame(b"bad"), 12))
    far = 3 * (2**31 + 16)
    index = tfrio.build_index(path, io=how)
    for form in "binary", "text":
        index.save(tmp_path / form, form)
    for saved in None, tmp_path / "binary", tmp_path / "text":
        reader = tfrio.RecordReader(path, io=how, index=saved)
        assert (reader[3], reader.locate(3)) == (b"far", (str(path), far))
        with pytest.raises(tfrio.CorruptRecordError) as raised:
            reader[4]
        assert raised.value.offset == far + 19


def test_empty_shards_have_no_records_wherever_they_stand(tmp_path):
    payloads = [tfrio.serialize_example({"n": n}) for n in range(5)]
    parts = [([], None), ([], "gzip"), (payloads[:2], "gzip"), ([], "zlib"), (payloads[2:], None)]
    paths = [frames.write(tmp_path / str(n), *part) for n, part in enumerate([*parts, parts[0]])]
    assert [path.stat().st_size for path in paths[:2]] == [0, 20]
    reader = tfrio.RecordReader(paths)
    assert_holds(reader, payloads)
    assert [reader.locate(n) for n in (0, 2)] == [(str(paths[2]), 0), (str(paths[4]), 0)]
    for features in ["n"], tfrio.infer_features(paths):
        assert int(tfrio.ExampleReader(paths, features)[4]["n"].item()) == 4


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_file_object_is_read_from_where_it_stands_and_left_open(compression):
    file = io.BytesIO(b"junk" + frames.framed(numbered(5), compression))
    file.seek(4)
    with tfrio.RecordReader(file) as reader:
        assert_holds(reader, numbered(5))
    assert not file.closed


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("kind", [tfrio.RecordReader, tfrio.ExampleReader])
def test_a_pipe_has_no_length_and_list_streams_it(tmp_path, compression, kind):
    os.mkfifo(path := tmp_path / "pipe")
    payloads = [tfrio.serialize_example({"n": n}) for n in range(5000)]
    feeder = threading.Thread(target=frames.write, args=(path, payloads, compression), daemon=True)
    feeder.start()
    reader = kind(path)
    for call in len, lambda r: r[0], lambda r: r[:2], lambda r: r.read([0]), lambda r: r.locate(0):
        with pytest.raises(TypeError, match="iterate over it"):
            call(reader)
    got = list(reader)
    feeder.join()
    assert (got if kind is tfrio.RecordReader else [*map(tfrio.serialize_example, got)]) == payloads


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_reading_writes_nothing_beside_the_data_and_streaming_needs_no_cache(tmp_path, compression):
    (folder := tmp_path / "folder").mkdir()
    path = frames.write(folder / "data", numbered(9), compression)
    reader = tfrio.RecordReader(path, cache_dir=tmp_path / "cache")
    assert list(reader) == next(reader.batches(9)) == numbered(9)
    assert not (tmp_path / "cache").exists()
    assert reader[3] == numbered(9)[3]
    assert os.listdir(folder) == ["data"]


def test_a_reader_keeps_its_files_when_the_process_changes_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reader = tfrio.RecordReader(frames.write("data", numbered(3)), io="pread")
    monkeypatch.chdir("/")
    assert_holds(reader, numbered(3))
