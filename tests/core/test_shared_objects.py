"""Many threads use one object at once. With no GIL, only the core's own locks keep that safe.

`.ci/python --races` runs this under ThreadSanitizer, which cannot see Python's locks. So the
threads hand each other nothing, and whatever Python makes lazily is made before they start.
"""

import sys
import sysconfig
import threading

import numpy as np
import pytest

import tfrio
from support.pictures import photo

COUNT = 4000
FEATURES = {"n": tfrio.FixedLenFeature([], np.int64), "v": tfrio.VarLenFeature(np.int64)}


def together(work, rounds=200):
    """Calls `work(rng)` once here, and then many times on each of four threads."""
    work(np.random.default_rng(0))
    failures, all_done = [], threading.Barrier(4)

    def repeat(seed):
        rng = np.random.default_rng(seed)
        try:
            for _ in range(rounds):
                work(rng)
        except BaseException as error:
            failures.append(error)
        all_done.wait()  # A thread that ends leaves its memory to the others, unseen.

    threads = [threading.Thread(target=repeat, args=[seed]) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert failures == []


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    paths = []
    for first in range(0, COUNT, 100):
        paths.append(tmp_path_factory.mktemp("shared") / "data")
        with tfrio.ExampleWriter(paths[-1], FEATURES, atomic=False) as writer:
            numbers = range(first, first + 100)
            writer.write_batch({"n": numbers, "v": [[n] * (n % 7) for n in numbers]})
    reader = tfrio.ExampleReader(paths, FEATURES)
    reader.read(np.arange(COUNT))
    return reader


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_importing_leaves_the_gil_off():
    assert tfrio.build_info() and not sys._is_gil_enabled()


def test_batches_and_single_records(reader):
    def work(rng):
        rows = rng.integers(COUNT, size=50)
        assert reader.read(rows)["n"].tolist() == rows.tolist()
        assert [reader[row]["n"] for row in rows.tolist()] == rows.tolist()

    together(work)


def test_look_ups(reader):
    def work(rng):
        values = rng.integers(COUNT, size=20)
        assert reader.find_many("n", values).values.tolist() == values.tolist()

    together(work)


def test_packed_rows(reader):
    rows = tfrio.pack(reader, 32, ["v"])
    expected = rows.read(np.arange(len(rows)))["v"]

    def work(rng):
        chosen = rng.integers(len(rows), size=8)
        assert (rows.read(chosen)["v"] == expected[chosen]).all()

    together(work, 50)


def test_images():
    encoded = [photo(), photo(30, 20)] * 2
    expected = tfrio.images.decode(encoded, (16, 16))

    def work(_):
        assert (tfrio.images.decode(encoded, (16, 16)) == expected).all()

    together(work, 50)


def test_a_list_and_a_dict_that_change_while_they_are_written():
    record = {"x": [0.5] * 50}

    def work(rng):
        values = record["x"]
        values[:] = rng.random(rng.integers(1, 200)).tolist()
        record["x"] = list(values) if rng.random() < 0.1 else values
        stored = tfrio.parse_single_example(tfrio.serialize_example(record))["x"]
        assert len(stored) < 200 and ((stored >= 0) & (stored <= 1)).all()

    together(work)
