"""What the writers put in their files, checked by an independent framer."""

import array
import gzip
import io
import itertools
import os
import pickle
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tfrio
from support import frames
from support.outcomes import numbered

INFLATE = {"": bytes, ".gz": gzip.decompress, ".zlib": zlib.decompress}
SUFFIXES = pytest.mark.parametrize("suffix", INFLATE)


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stored(path):
    return frames.unframe(INFLATE[Path(path).suffix](Path(path).read_bytes()))


def write(path, payloads, **options):
    """Some records one by one and some in batches."""
    with tfrio.RecordWriter(path, **options) as writer:
        for start in range(0, len(payloads), 12):
            for payload in payloads[start : start + 5]:
                writer.write(payload)
            writer.write_batch(iter(payloads[start + 5 : start + 12]))
    return writer.paths


@SUFFIXES
@pytest.mark.parametrize("atomic", [True, False])
@pytest.mark.parametrize("sizes", [[], [0], [3, 0, 2 << 20, 1, 9, 8, 1 << 20, 7], [900] * 3000])
def test_records_come_out_in_order(suffix, atomic, sizes):
    payloads = [bytes([n % 251]) * size for n, size in enumerate(sizes)]
    assert write(f"new/folder/data{suffix}", payloads, atomic=atomic) == [
        f"new/folder/data{suffix}"
    ]
    assert stored(f"new/folder/data{suffix}") == payloads
    assert os.listdir("new/folder") == [f"data{suffix}"]


def test_compression_may_differ_from_the_suffix():
    write("raw.gz", [b"a"], compression=None)
    write("packed", [b"a"], compression="GZIP", level=0)
    assert Path("raw.gz").read_bytes() == frames.frame(b"a")
    assert frames.frame(b"a") in Path("packed").read_bytes()
    assert gzip.decompress(Path("packed").read_bytes()) == frames.frame(b"a")


def test_any_buffer_is_a_record_and_is_copied_at_once():
    changing = bytearray(b"before")
    numbers = np.arange(6, dtype="<u2").reshape(2, 3)
    buffers = [changing, memoryview(b"abcdef")[::2], array.array("B", [1]), numbers, numbers.T]
    with tfrio.RecordWriter("data") as writer:
        for buffer in buffers:
            writer.write(buffer)
        writer.write_batch(buffers)
        changing[:] = b"after!"
    assert stored("data") == [b"before", b"ace", b"\1", numbers.tobytes(), numbers.T.tobytes()] * 2


@pytest.mark.parametrize("bad", ["text", 5, None, [b"a"], np.array([b"a"], object)])
def test_a_refused_payload_writes_nothing(bad):
    with tfrio.RecordWriter("data") as writer:
        writer.write(b"before")
        with pytest.raises(TypeError):
            writer.write(bad)
        with pytest.raises(TypeError):
            writer.write_batch([bytes(2 << 20), bad])
        with pytest.raises(TypeError, match="write takes one"):
            writer.write_batch(b"one")
        writer.write(b"after")
    assert stored("data") == [b"before", b"after"]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("spec", [False, True])
@pytest.mark.parametrize(
    ("good", "bad"), [(1, 2**64), (1, object()), ("a", "\ud800"), ([1], [[1], [2, 3]]), (1.0, 1j)]
)
def test_a_refused_example_writes_nothing_even_late_in_a_large_batch(threads, spec, good, bad):
    dtype = {int: np.int64, list: np.int64, str: str, float: np.float32}[type(good)]
    features = {"a": tfrio.VarLenFeature(np.float32), "z": tfrio.VarLenFeature(dtype)}
    with tfrio.ExampleWriter("data", features if spec else None, threads=threads) as writer:
        writer.write({"a": [0.5], "z": good})
        with pytest.raises((TypeError, ValueError, OverflowError), match="'z'"):
            writer.write({"a": [0.5], "z": bad})
        with pytest.raises((TypeError, ValueError, OverflowError), match="'z'"):
            writer.write_batch({"a": [np.zeros(1000)] * 2000, "z": [good] * 1999 + [bad]})
        with pytest.raises(ValueError, match="'z'"):
            writer.write_batch({"a": [[0.5]] * 3, "z": [good] * 2})
        writer.write({"a": [0.5], "z": good})
    assert stored("data") == [tfrio.serialize_example({"a": [0.5], "z": good})] * 2


@SUFFIXES
def test_the_bytes_do_not_depend_on_key_order_batching_or_threads(suffix):
    x, n = np.random.default_rng(0).integers(9, size=(1000, 1000)).astype("f4"), np.arange(1000)
    with tfrio.ExampleWriter(f"rows{suffix}", threads=1) as writer:
        for row in n:
            writer.write({"x": x[row], "n": row, "absent": None})
    for threads in 1, 4:
        with tfrio.ExampleWriter(f"columns{suffix}", threads=threads) as writer:
            writer.write_batch({"n": n[:0], "x": x[:0]})
            writer.write_batch({"n": n, "x": np.asfortranarray(x)})
        same = Path(f"rows{suffix}").read_bytes() == Path(f"columns{suffix}").read_bytes()
        assert same


@SUFFIXES
@pytest.mark.parametrize("atomic", [True, False])
@pytest.mark.parametrize(("count", "shards"), [(2, 3), (2000, 3), (100, 40), (5, 1)])
def test_shards_are_dealt_in_turn(suffix, atomic, count, shards):
    payloads = numbered(count, 1500)
    paths = write(f"data{suffix}", payloads, shards=shards, atomic=atomic)
    assert paths == [f"data-{n:05}-of-{shards:05}{suffix}" for n in range(shards)]
    assert sorted(os.listdir()) == paths
    assert list(map(stored, paths)) == [payloads[n::shards] for n in range(shards)]


@SUFFIXES
def test_a_shard_rolls_over_before_it_passes_its_size(suffix):
    sizes = [[34, 34], [0, 10], [500], [84], [1, 2, 3]]
    shards = [[bytes(size) for size in shard] for shard in sizes]
    paths = write(f"data{suffix}", [p for shard in shards for p in shard], max_shard_bytes=100)
    assert paths == [f"data-{n:05}-of-00005{suffix}" for n in range(5)] == sorted(os.listdir())
    assert list(map(stored, paths)) == shards
    assert list(map(stored, write("none", [], max_shard_bytes=100))) == [[]]


@pytest.mark.parametrize("layout", [{"shards": 4}, {"max_shard_bytes": 48}])
def test_eight_shards_written_again_as_four(layout):
    old = write("data", numbered(16), shards=8, index=True)
    other = write("data-other", [b"x"], shards=1)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        write("data", numbered(8), **layout)
    assert sorted(os.listdir()) == [".tfrio", *old, *other]
    with tfrio.RecordWriter("data", overwrite=True, **layout) as writer:
        writer.write_batch(numbered(8))
        writer.flush()
        assert len(tfrio.RecordReader("data-0*")) == 16
    assert sorted(os.listdir()) == [".tfrio", *writer.paths, *other]
    assert (len(writer.paths), os.listdir(".tfrio")) == (4, [])
    assert sorted(tfrio.RecordReader("data-0*")) == numbered(8)


def test_the_same_number_of_shards_replaces_the_set():
    write("data", numbered(9), shards=2)
    assert list(map(stored, write("data", [b"new"], shards=2))) == [[b"new"], []]


def test_append_shows_records_at_each_flush():
    write("data", [b"old"], append=True)
    with tfrio.RecordWriter("data", append=True) as writer:
        writer.write(b"new")
        writer.flush()
        assert stored("data") == [b"old", b"new"]


@pytest.mark.parametrize("cut", [1, 5, 15])
def test_appending_after_a_cut_record_is_refused(cut):
    content = frames.framed(numbered(3))[:-cut]
    Path("data").write_bytes(content)
    with pytest.raises(tfrio.TruncatedFileError, match="tfrio repair"):
        tfrio.RecordWriter("data", append=True)
    assert Path("data").read_bytes() == content


def test_appending_to_a_compressed_file_is_refused_whatever_its_name():
    frames.write("data", [b"a"], "gzip")
    with pytest.raises(ValueError, match="compressed"):
        tfrio.RecordWriter("data", append=True)


@pytest.mark.parametrize("options", [{}, {"atomic": False}, {"append": True}])
def test_no_writer_disturbs_a_mapped_file(options):
    payloads = numbered(100, 1000)
    reader = tfrio.RecordReader(frames.write("data", payloads), io="mmap")
    view = reader.view(-1)
    write("data", [b"new"], **options)
    assert (view, reader[50]) == (payloads[-1], payloads[50])


def test_a_replaced_file_keeps_its_mode_and_its_links():
    frames.write("target", [b"old"])
    os.chmod("target", 0o640)
    os.symlink("target", "link")
    write("link", [b"new"])
    assert (os.readlink("link"), os.stat("target").st_mode & 0o777) == ("target", 0o640)
    assert stored("target") == [b"new"]


def test_a_writer_keeps_its_folder_when_the_process_moves(tmp_path):
    os.mkdir("elsewhere")
    with tfrio.RecordWriter("data", max_shard_bytes=1, index=True) as writer:
        os.chdir("elsewhere")
        writer.write_batch([b"a", b"b"])
    assert (list(tfrio.RecordReader(tmp_path / "data@2")), os.listdir()) == ([b"a", b"b"], [])


def test_a_file_object_is_left_open_and_a_pipe_stays_a_pipe():
    write(file := io.BytesIO(), numbered(3), compression="gzip")
    assert frames.unframe(gzip.decompress(file.getvalue())) == numbered(3)
    os.mkfifo("pipe")
    (writing := threading.Thread(target=write, args=("pipe", numbered(9000)), daemon=True)).start()
    assert stored("pipe") == numbered(9000)
    writing.join()
    assert Path("pipe").is_fifo()


def test_threads_may_share_a_writer():
    payloads = numbered(4000, 600)
    with tfrio.RecordWriter("data", shards=2) as writer, ThreadPoolExecutor(4) as pool:
        singly = pool.map(writer.write, payloads[:2000])
        list(pool.map(writer.write_batch, [payloads[n : n + 50] for n in range(2000, 4000, 50)]))
        list(singly)
    assert sorted(p for path in writer.paths for p in stored(path)) == sorted(payloads)


@pytest.mark.parametrize(
    "options",
    [
        {"shards": 0},
        {"max_shard_bytes": -1},
        {"shards": 2, "max_shard_bytes": 100},
        {"append": True, "shards": 2},
        {"append": True, "compression": "gzip"},
        {"compression": "snappy"},
        {"level": 10, "compression": "gzip"},
        {"threads": -1},
    ],
)
def test_bad_options_are_refused_before_any_file_is_made(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        tfrio.RecordWriter("folder/data", **options)
    assert os.listdir() == []


def test_a_closed_writer_refuses_records():
    with tfrio.RecordWriter("records") as records, tfrio.ExampleWriter("examples") as examples:
        with pytest.raises(TypeError, match="pickled"):
            pickle.dumps(records)
        records.close()
    calls = [records.flush, lambda: records.write(b"a"), lambda: records.write_batch([])]
    calls += [lambda: examples.write({"a": 1}), lambda: examples.write_batch({"a": [1]})]
    for call in calls:
        with pytest.raises(ValueError, match="closed"):
            call()
    assert stored("records") == stored("examples") == []


def test_a_scalar_is_checked_whatever_its_key_held_before():
    with tfrio.ExampleWriter("free") as writer:
        values = [1, 2, 2.5, 3.5, 4, b"a", 5, [6, 7], 8]
        for value in values:
            writer.write({"v": value})
        with pytest.raises(ValueError, match="does not fit int64"):
            writer.write({"v": 2**63})
    assert stored("free") == [tfrio.serialize_example({"v": value}) for value in values]
    with tfrio.ExampleWriter("narrow", {"v": tfrio.FixedLenFeature([], "uint8")}) as writer:
        writer.write({"v": 255})
        with pytest.raises(ValueError, match="256 does not fit uint8"):
            writer.write({"v": 256})


def test_every_dict_that_is_accepted_while_another_thread_closes_is_stored():
    writer, enough = tfrio.ExampleWriter("data"), threading.Event()

    def write_until_closed(first):
        for number in itertools.count(first, 3):
            try:
                writer.write({"n": number, "pad": bytes(500)})
            except ValueError:
                return range(first, number, 3)
            if number > 20_000:
                enough.set()

    with ThreadPoolExecutor(3) as pool:
        accepted = pool.map(write_until_closed, range(3))
        enough.wait(60)
        writer.close()
    found = np.concatenate([r["n"] for r in tfrio.ExampleReader("data")])
    assert sorted(found) == sorted(itertools.chain(*accepted))
