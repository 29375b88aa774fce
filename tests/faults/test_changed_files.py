"""Files that change under a reader give `FileChangedError` or the old data, and never a signal."""

import os
import pickle
import signal

import pytest

import tfrio
from support import frames
from support.isolation import python
from support.outcomes import IN_ORDER, drain, numbered

OLD = numbered(600, 48)
NEW = [payload.upper() for payload in OLD]


def rewrite(path, compression):
    modified = os.stat(path).st_mtime_ns
    frames.write(path, NEW, compression)
    os.utime(path, ns=(modified, modified + 10**9))  # The clock may not have ticked.


def replace(path, compression):
    os.replace(frames.write(f"{path}.new", NEW, compression), path)


CHANGES = {
    "emptied": lambda path, _: os.truncate(path, 0),
    "cut between records": lambda path, _: os.truncate(path, 640),
    "rewritten": rewrite,
    "rewritten longer": lambda path, compression: frames.write(path, NEW * 2, compression),
    "replaced": replace,
    "removed": lambda path, _: os.unlink(path),
}
WHOLE_READS = {
    **IN_ORDER,
    "item": lambda reader: (reader[n] for n in range(len(OLD))),
    "view": lambda reader: (bytes(reader.view(n)) for n in range(len(OLD))),
    "read": lambda reader: (item for _ in "1" for item in reader.read(range(len(OLD)))),
    "slice": lambda reader: (item for _ in "1" for item in reader[:]),
}
STORED = pytest.mark.parametrize(
    ("io", "compression"), [("mmap", None), ("pread", None), ("auto", "gzip")]
)


@STORED
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("first", [len, lambda r: r[0], lambda r: next(iter(r))])
def test_a_change_between_two_calls(tmp_path, io, compression, change, first):
    for name, way in WHOLE_READS.items():
        path = str(frames.write(tmp_path / name, OLD, compression))
        reader = tfrio.RecordReader(path, io=io, on_error="skip")
        first(reader)
        CHANGES[change](path, compression)
        got, error = drain(way(reader))
        if error is None:
            assert got == OLD
            assert compression or change in ("replaced", "removed")
        else:
            assert (got, type(error), error.path) == ([], tfrio.FileChangedError, path)
        assert reader.errors == []


@pytest.mark.parametrize("io", ["mmap", "pread"])
def test_appending_keeps_the_numbers_and_shows_in_the_next_pass(tmp_path, io):
    reader = tfrio.RecordReader(path := frames.write(tmp_path / "data", OLD), io=io)
    items = iter(reader)
    assert (next(items), reader[-1]) == (OLD[0], OLD[-1])
    with open(path, "ab") as file:
        file.write(frames.frame(b"more"))
    assert list(items) == OLD[1:]
    assert (len(reader), reader[-1]) == (len(OLD), OLD[-1])
    assert list(reader) == [*OLD, b"more"]


def test_a_worker_notices_a_change_since_its_parent_numbered_the_records(tmp_path):
    reader = tfrio.RecordReader(path := frames.write(tmp_path / "data", OLD))
    len(reader)
    sent = pickle.dumps(reader)
    replace(path, None)
    with pytest.raises(tfrio.FileChangedError):
        pickle.loads(sent)[0]


def test_a_later_file_that_is_removed_fails_in_its_turn(tmp_path):
    paths = [frames.write(tmp_path / name, OLD) for name in "abc"]
    reader = tfrio.RecordReader(paths)
    paths[1].unlink()
    got, error = drain(IN_ORDER["batches"](reader))
    assert (got, type(error), error.path) == (OLD, tfrio.FileChangedError, str(paths[1]))


UNDER_READ_AHEAD = """
    import faulthandler, signal, threading, time
    import numpy as np
    path, handler, when = sys.argv[1:]
    spec = {"n": tfrio.FixedLenFeature([], np.int64), "b": tfrio.FixedLenFeature([], bytes)}
    with tfrio.ExampleWriter(path, spec) as writer:
        writer.write_batch({"n": np.arange(8000), "b": [b"x" * 1000] * 8000})
    content = open(path, "rb").read()
    if handler == "earlier":
        faulthandler.enable()
    tfrio.RecordReader(path)[0]
    if handler == "replaced":
        signal.signal(signal.SIGBUS, signal.SIG_DFL)
    ways = [
        iter,
        lambda reader: reader.batches(16),
        lambda reader: reader[:].batches(16),
        lambda reader: (reader.read(range(n, n + 100)) for n in range(0, 8000, 100)),
    ]
    for io in ["mmap", "pread"] if when == "between calls" or handler != "replaced" else ["pread"]:
        for turn in range(12):
            with open(path, "wb") as file:
                file.write(content)
            items = ways[turn % 4](tfrio.ExampleReader(path, spec, io=io, threads=3))
            got = [next(items)]
            cut = threading.Timer(turn / 20_000, os.truncate, (path, turn * 50_000))
            if when == "between calls":
                time.sleep(0.05 if handler == "replaced" else 0)  # The threads come to rest.
                cut.run()
            else:
                cut.start()
            try:
                for item in items:
                    got.append(item)
                    if len(got) == 60 and cut.ident:
                        cut.join()
            except tfrio.FileChangedError:
                print(io, "noticed")
            else:  # All of it was read ahead in time.
                assert np.max(got[-1]["n"]) == 7999
            if cut.ident:
                cut.join()
            numbers = np.hstack([item["n"] for item in got])
            assert (numbers == np.arange(len(numbers))).all()
            assert {bytes(b) for item in got for b in np.ravel(item["b"])} == {b"x" * 1000}
"""


@pytest.mark.parametrize("when", ["between calls", "at any time"])
@pytest.mark.parametrize("handler", ["ours", "earlier", "replaced"])
def test_a_cut_under_read_ahead(tmp_path, handler, when):
    done = python(UNDER_READ_AHEAD, tmp_path / "data", handler, when)
    assert "pread noticed" in done.stdout
    assert done.stdout.count("mmap noticed") in (0, 12)


@pytest.mark.parametrize("handler", ["", "faulthandler.enable()"])
def test_a_bus_error_of_other_code_goes_where_it_went_before(tmp_path, handler):
    code = f"""
        import faulthandler, mmap, resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        {handler}
        tfrio.RecordReader(sys.argv[1])[0]
        with open(sys.argv[1], "r+b") as file:
            mapping = mmap.mmap(file.fileno(), 0)
            file.truncate(0)
            mapping[-1]
    """
    done = python(code, frames.write(tmp_path / "data", OLD), returncode=-signal.SIGBUS)
    assert ("Bus error" in done.stderr) == bool(handler)


def test_a_view_by_pread_outlives_a_cut(tmp_path):
    path = frames.write(tmp_path / "data", OLD)
    view = tfrio.RecordReader(path, io="pread").view(-1)
    os.truncate(path, 0)
    assert view == OLD[-1]
