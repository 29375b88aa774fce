"""A batch is written whole or not at all, whatever interrupts it."""

import io
import itertools
import os
import threading

import numpy as np
import pytest

import tfrio
from support.isolation import python
from tfrio._writing import output

LAYOUTS = [
    {},
    {"compression": "gzip", "level": 1},
    {"compression": "zlib", "level": 1, "shards": 3},
    {"shards": 3, "atomic": False},
    {"append": True},
    {"max_shard_bytes": 20_000, "compression": "gzip"},
]
BATCH = {"n": np.arange(100), "b": [os.urandom(500) for _ in range(100)]}


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    monkeypatch.setattr(output, "_BUFFER_BYTES", 10_000)
    monkeypatch.setattr(output, "_BUFFER_BYTES_A_SHARD", 1)
    monkeypatch.setattr(output, "_MOST_BLOCK_BYTES", 10_000)


def numbers(path):
    return sorted(int(example["n"][0]) for example in tfrio.ExampleReader(path))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def after_writes(patch, count, action):
    """Calls `action` once, when so many writes have reached a sink."""
    store, calls = output._Shard._store, itertools.count()

    def store_then_act(shard, pieces):
        store(shard, pieces)
        if next(calls) == count:
            action()

    patch.setattr(output._Shard, "_store", store_then_act)


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("options", LAYOUTS)
def test_an_interruption_at_any_write_leaves_no_trace(tmp_path, options):
    with tfrio.ExampleWriter(tmp_path / "clean/t", threads=2, **options) as writer:
        writer.write({"n": -1})
        writer.write({"n": -2})
    for count in itertools.count():
        with tfrio.ExampleWriter(tmp_path / f"{count}/t", threads=2, **options) as writer:
            writer.write({"n": -1})
            with pytest.MonkeyPatch.context() as patch:
                after_writes(patch, count, interrupt)
                try:
                    writer.write_batch(BATCH)
                    break
                except KeyboardInterrupt:
                    pass
            writer.write({"n": -2})
        assert contents(tmp_path / str(count)) == contents(tmp_path / "clean")
    assert count > 3
    assert numbers(tmp_path / str(count)) == list(range(-1, 100))


@pytest.mark.parametrize("is_real", [False, True])
def test_a_file_object_is_cut_back(tmp_path, monkeypatch, is_real):
    with open(tmp_path / "t", "w+b") if is_real else io.BytesIO() as file:
        with tfrio.RecordWriter(file) as writer:
            writer.write(b"before")
            after_writes(monkeypatch, 1, interrupt)
            with pytest.raises(KeyboardInterrupt):
                writer.write_batch(BATCH["b"])
            writer.write(b"after")
        file.seek(0)
        assert list(tfrio.RecordReader(file)) == [b"before", b"after"]


def test_a_stream_that_took_part_of_a_batch_is_not_called_whole(monkeypatch):
    class Stream:
        write = len

    writer = tfrio.ExampleWriter(Stream())
    after_writes(monkeypatch, 1, interrupt)
    with pytest.raises(KeyboardInterrupt):
        writer.write_batch(BATCH)
    with pytest.raises(OSError, match="not whole"):
        writer.close()


@pytest.mark.parametrize("exits", [False, True])
def test_a_signal_handler_that_closes_publishes_no_part(tmp_path, monkeypatch, exits):
    writer = tfrio.ExampleWriter(tmp_path / "t", threads=1)
    writer.write({"n": -1})
    after_writes(monkeypatch, 2, lambda: (writer.close(), exits and interrupt()))
    if exits:
        with pytest.raises(KeyboardInterrupt):
            writer.write_batch(BATCH)
    else:
        writer.write_batch(BATCH)
    assert numbers(tmp_path) == list(range(-1, 0 if exits else 100))


def test_a_full_disk_leaves_no_part_of_a_batch(tmp_path):
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, resource.RLIM_INFINITY))
        writer = tfrio.RecordWriter(sys.argv[1], atomic=False)
        writer.write(b"before")
        writer.write_batch([bytes(1000)] * 1000)
    """
    assert "too large" in python(code, tmp_path / "t", returncode=1).stderr
    assert list(tfrio.RecordReader(tmp_path)) == [b"before"]


@pytest.mark.parametrize("options", LAYOUTS)
def test_closing_from_another_thread_keeps_just_the_calls_that_returned(tmp_path, options):
    writer, accepted = tfrio.ExampleWriter(tmp_path / "t", threads=2, **options), []
    under_way = threading.Semaphore(0)

    def repeat(call, written):
        with pytest.raises(ValueError, match="closed"):
            while True:
                call()
                accepted.extend(written)
                under_way.release()

    work = [
        (lambda: writer.write_batch(BATCH), range(100)),
        (lambda: writer.write({"n": -1}), [-1]),
    ]
    threads = [threading.Thread(target=repeat, args=job) for job in [*work, (writer.flush, [])]]
    for thread in threads:
        thread.start()
        under_way.acquire()
    writer.close()
    for thread in threads:
        thread.join()
    assert numbers(tmp_path) == sorted(accepted)
