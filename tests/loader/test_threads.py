"""Threads start and end by themselves, and errors come out in their place."""

import os
import signal
import subprocess
import sys
import threading
import time

import pytest

import tfrio
from support import frames
from support.training import FEATURES, Numbers, eventually, ids, python_threads, write_ids

PRELUDE = """
import os, sys, time, tfrio
reader = tfrio.ExampleReader(sys.argv[1])
transform = (lambda batch: time.sleep(0.01) or batch) if sys.argv[2] == "transform" else None
loader = tfrio.Loader(reader, 4, shuffle=True, repeat=True, threads=3, transform=transform)
"""


def thread_ids():
    """Native threads too, where the system lists them."""
    if os.path.isdir("/proc/self/task"):
        return set(os.listdir("/proc/self/task"))
    return set(python_threads())


@pytest.fixture(params=["native", "transform", "python"])
def loader(request, tmp_path):
    source = tfrio.ExampleReader(write_ids(tmp_path, 400), FEATURES)
    if request.param == "python":
        source = Numbers(400)
    transform = dict if request.param == "transform" else None
    before = thread_ids()
    made = tfrio.Loader(source, 4, shuffle=True, threads=3, transform=transform)
    made.threads_ended = lambda: eventually(lambda: thread_ids() <= before)
    assert made.threads_ended()
    made.threads_run = lambda: bool(thread_ids() - before)
    return made


@pytest.fixture(params=["native", "transform"])
def script(request, tmp_path):
    (path,) = write_ids(tmp_path, 400)
    return lambda code: [sys.executable, "-c", PRELUDE + code, path, request.param]


def test_break_ends_the_threads(loader):
    for _ in loader:
        assert loader.threads_run()
        break
    assert loader.threads_ended()


def test_an_exception_in_the_loop_ends_the_threads(loader):
    with pytest.raises(KeyboardInterrupt) as held:
        for _ in loader:
            raise KeyboardInterrupt
    assert held.traceback
    assert loader.threads_ended()


def test_the_last_batch_ends_the_threads(loader):
    batches = iter(loader)
    for _ in range(len(loader)):
        next(batches)
    assert loader.threads_ended()
    assert list(batches) == []


def test_close_ends_the_threads_and_keeps_the_state(loader):
    with loader:
        batches = iter(loader)
        next(batches)
    assert loader.threads_ended()
    assert list(batches) == []
    assert loader.state_dict()["position"] == 4
    assert len(ids(loader)) == 100


def test_transforms_overlap_on_threads_and_come_out_in_order():
    together = threading.Barrier(3, timeout=20)

    def transform(batch):
        together.wait()
        time.sleep(0.002 * (2 - batch[0] % 3))
        return batch * 2

    loader = tfrio.Loader(
        Numbers(12), 1, threads=3, transform=transform, random_transform=lambda b, _: b + 1
    )
    assert ids(loader) == [[2 * n + 1] for n in range(12)]


def test_reading_stays_within_prefetch():
    class Counting(Numbers):
        def read(self, indices):
            reads.append(indices)
            return indices

    reads = []
    batches = iter(tfrio.Loader(Counting(1000), 1, threads=2, prefetch=5))
    assert reads == []
    next(batches)
    assert eventually(lambda: len(reads) >= 6)
    time.sleep(0.05)
    assert len(reads) == 6


@pytest.mark.parametrize(("raised", "caught"), [(KeyError,) * 2, (StopIteration, RuntimeError)])
def test_a_failing_transform_raises_at_its_batch(raised, caught):
    def transform(batch):
        if 9 in batch:
            raise raised
        return batch

    loader, seen = tfrio.Loader(Numbers(100), 4, transform=transform), []
    with pytest.raises(caught):
        for batch in loader:
            seen += batch.tolist()
    assert seen == list(range(8))
    assert loader.state_dict()["position"] == 8
    assert not python_threads()


@pytest.mark.parametrize("transform", [None, dict])
def test_a_damaged_record_raises_at_its_batch_or_is_skipped(tmp_path, transform):
    (path,) = write_ids(tmp_path, 40)
    _, offset = tfrio.RecordReader(path).locate(21)
    path.write_bytes(frames.flip_bit(path.read_bytes(), offset + 15))
    loader = tfrio.Loader(tfrio.ExampleReader(path, FEATURES), 4, transform=transform)
    with pytest.raises(tfrio.CorruptRecordError) as caught:
        list(loader)
    assert (caught.value.path, caught.value.offset) == (str(path), offset)
    assert loader.state_dict()["position"] == 20
    skipping = tfrio.ExampleReader(path, FEATURES, on_error="skip")
    with pytest.warns(UserWarning):
        batches = ids(tfrio.Loader(skipping, 1, transform=transform))
    assert batches == [[n] if n != 21 else [] for n in range(40)]


def test_exit_with_a_live_iterator_is_clean(script):
    code = "batches = iter(loader); next(batches)"
    done = subprocess.run(script(code), capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")


def test_ctrl_c_is_prompt_and_leaves_no_thread(script):
    code = """
import threading
try:
    for step, batch in enumerate(loader):
        if step == 5:
            print("running", flush=True)
except KeyboardInterrupt:
    print(threading.active_count())
"""
    setup = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with subprocess.Popen(script(setup + code), stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "running\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30)[0] == "1\n"
        finally:
            process.kill()
    assert process.returncode == 0


def test_a_forked_child_gets_its_own_loop_but_not_its_parents(script):
    code = """
batches = iter(loader)
first = next(batches)["id"].values.tolist()
if os.fork() == 0:
    try:
        next(batches)
    except RuntimeError as error:
        print("refused", next(iter(loader))["id"].values.tolist() == first)
    sys.exit(0)
print(os.wait()[1], len([next(batches) for _ in range(20)]))
"""
    done = subprocess.run(script(code), capture_output=True, text=True, timeout=60)
    assert done.stdout == "refused True\n0 20\n", done.stderr
