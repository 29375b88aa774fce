import errno
import os
import threading

import pytest

import tfrio
from tfrio._writing import syncing

RECORD = bytes(1 << 20)


@pytest.fixture(autouse=True)
def sync_often(monkeypatch):
    monkeypatch.setattr(syncing, "_SYNC_BYTES", len(RECORD))


@pytest.mark.parametrize("records", [1, 5])
def test_a_failed_early_sync_publishes_nothing(records, tmp_path, monkeypatch):
    def fail(fd):
        raise OSError(errno.EIO, "the device failed")

    monkeypatch.setattr("tfrio._os.sync_data", fail)
    path = tmp_path / "a"
    path.write_bytes(b"old")
    with (
        pytest.warns(UserWarning, match="not published"),
        pytest.raises(OSError, match=r"the device failed: .*\.partial"),
        tfrio.RecordWriter(path) as writer,
    ):
        for _ in range(records):
            writer.write(RECORD)
    assert path.read_bytes() == b"old"


@pytest.mark.parametrize("end", ["close", "_discard"])
def test_the_file_stays_open_until_its_early_sync_ends(end, tmp_path, monkeypatch):
    may_end, sizes = threading.Event(), []

    def slow(fd):
        may_end.wait(10)
        sizes.append(os.fstat(fd).st_size)

    monkeypatch.setattr("tfrio._os.sync_data", slow)
    writer = tfrio.RecordWriter(tmp_path / "a")
    writer.write(RECORD)
    writer.write(RECORD)
    timer = threading.Timer(0.05, may_end.set)
    timer.start()
    getattr(writer, end)()
    assert sizes == [2 * (len(RECORD) + 16)]
    timer.join()
