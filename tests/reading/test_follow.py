"""Tailing a file that grows."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import tfrio
from support import frames
from support.outcomes import drain, losses, numbered, place


@pytest.fixture
def path(tmp_path):
    return frames.write(tmp_path / "events", [b"first"])


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


def following(path, **options):
    """Past the first record."""
    records = tfrio.RecordReader(path, **options).follow(poll_interval=0.001, timeout=20)
    assert next(records) == b"first"
    return records


def test_a_record_that_arrives_in_two_halves_comes_once(path):
    records = following(path)
    for split in range(1, 19):
        frame = frames.frame(payload := b"%03d" % split)
        append(path, frame[:split])
        (rest := threading.Timer(0.01, append, (path, frame[split:]))).start()
        assert next(records) == payload
        rest.join()


@pytest.mark.parametrize("compression", [None, "gzip", "zlib"])
def test_each_flush_of_a_writer_comes_without_waiting_for_the_next(path, compression):
    with tfrio.RecordWriter(path, atomic=False, compression=compression) as writer:
        records = tfrio.RecordReader(path).follow(poll_interval=0.001, timeout=20)
        for payload in [b"", *numbered(3), os.urandom(3 << 20), b"last"]:
            writer.write(payload)
            writer.flush()
            began = time.monotonic()
            assert next(records) == payload
            assert time.monotonic() - began < 10


def test_the_timeout_ends_it_and_an_incomplete_record_is_then_an_error(path):
    assert list(tfrio.RecordReader(path).follow(poll_interval=600, timeout=0.01)) == [b"first"]
    append(path, b"half")
    got, error = drain(tfrio.RecordReader(path).follow(timeout=0))
    assert (got, place(error)) == ([b"first"], (tfrio.TruncatedFileError, str(path), 1, 21))


def test_damage_is_raised_or_skipped(path):
    strict = following(path)
    append(path, frames.flip_bit(frames.frame(b"bad"), 12) + frames.frame(b"good"))
    assert place(drain(strict)[1]) == (tfrio.CorruptRecordError, str(path), 1, 21)
    reader = tfrio.RecordReader(path, on_error="skip")
    with pytest.warns(UserWarning, match="skipped"):
        assert list(reader.follow(timeout=0)) == [b"first", b"good"]
    assert losses(reader) == [(1, 21, 19)]


@pytest.mark.parametrize(
    "change",
    [os.unlink, lambda path: os.truncate(path, 0), lambda path: frames.write(path, numbered(9))],
)
def test_a_file_that_is_removed_cut_or_rewritten_is_an_error(path, change):
    records = following(path)
    change(path)
    with pytest.raises(tfrio.FileChangedError):
        next(records)


def test_close_ends_a_wait(path):
    reader = tfrio.RecordReader(path)
    records = reader.follow(poll_interval=0.001, timeout=20)
    next(records)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(next, records)
        time.sleep(0.05)
        reader.close()
        assert "closed" in str(waiting.exception(timeout=10))


def test_what_cannot_be_followed_is_refused_at_once(path):
    reader = tfrio.RecordReader(path)
    for call, message in [
        (tfrio.RecordReader([path, path]).follow, "one file"),
        (reader[:1].follow, "slice"),
        (lambda: reader.follow(poll_interval=0), "poll_interval"),
        (lambda: reader.follow(timeout=-1), "timeout"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
