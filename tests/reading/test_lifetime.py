"""Closing, pickling, forking and threads, and that a reader leaves nothing behind."""

import contextlib
import copy
import gc
import itertools
import pickle
import random
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import tfrio
from support import frames, isolation
from support.isolation import forked, needs_proc, python
from support.outcomes import numbered

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")

ITERATORS = {
    "records": iter,
    "batches": lambda reader: reader.batches(4),
}
EACH_ITERATOR = pytest.mark.parametrize("begin", ITERATORS.values(), ids=ITERATORS)


def test_a_closed_reader_refuses_everything(paths):
    with tfrio.RecordReader(paths[0]) as reader, tfrio.ExampleReader(paths) as examples:
        part = reader[:5]
    reader.close()
    calls = [iter, len, pickle.dumps, lambda r: r[0], lambda r: r[:1], lambda r: r.read([])]
    calls += [lambda r: r.batches(2), lambda r: r.locate(0), lambda r: r.view(0)]
    calls += [lambda r: r.follow(), lambda _: examples.find("n", 1)]
    for call in calls:
        with pytest.raises(ValueError, match="closed"):
            call(reader)
    assert len(list(part)) == 5  # A slice is a reader of its own.
    assert "RecordReader" in repr(reader)


@EACH_ITERATOR
@pytest.mark.parametrize("steps", [0, 1])
def test_an_iterator_of_a_closed_reader_does_not_pass_for_complete(paths, begin, steps):
    reader = tfrio.RecordReader(paths, threads=2)
    items = begin(reader)
    for _ in range(steps):
        next(items)
    reader.close()
    with pytest.raises(ValueError, match="closed"):
        next(items)


@EACH_ITERATOR
def test_closing_from_another_thread_ends_an_iterator(tmp_path, begin):
    reader = tfrio.RecordReader([frames.write(tmp_path / "data", numbered(5000))] * 5000)
    started = threading.Event()

    def consume():
        for _ in begin(reader):
            started.set()

    with ThreadPoolExecutor(1) as pool:
        consuming = pool.submit(consume)
        started.wait()
        reader.close()
        assert "closed" in str(consuming.exception(timeout=10))


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda r: pickle.loads(pickle.dumps(r))]
)
def test_a_reader_pickles_with_its_settings(paths, spec, clone):
    for features in spec, ["n"], None:
        reader = tfrio.ExampleReader(paths, features, copy=False)
        fresh = clone(reader)
        live = iter(reader)
        next(live), reader[30]
        used = clone(reader)
        reader.close()
        for twin in fresh, used:
            assert (repr(twin), len(twin), twin[30]["n"].item()) == (repr(reader), 60, 30)
    assert not fresh[0]["x"].flags.writeable
    with pytest.raises(tfrio.LimitError):
        list(clone(tfrio.RecordReader(paths, max_record_bytes=1)))


def test_a_pickle_does_not_grow_with_the_records(tmp_path):
    reader = tfrio.RecordReader(frames.write(tmp_path / "data", numbered(20_000)))
    assert len(pickle.dumps(reader[5:])) < 2000


def test_the_repr_is_the_same_in_another_process_and_tells_readers_apart(paths, spec):
    whole = tfrio.ExampleReader(paths, spec)
    others = [tfrio.ExampleReader(paths, ["n"]), tfrio.ExampleReader(paths)]
    others += [tfrio.RecordReader(some) for some in (paths, paths[0], paths[:1] + paths[:0:-1])]
    readers = [whole, whole[1:], whole[2:], *others]
    code = "import pickle; print(*pickle.loads(bytes.fromhex(sys.argv[1])), sep='\\n')"
    shown = python(code, pickle.dumps(readers).hex()).stdout.splitlines()
    assert shown == list(map(repr, readers))
    assert len(set(shown)) == len(readers)


@EACH_ITERATOR
@pytest.mark.parametrize("steps", [0, 1])
def test_after_a_fork_the_reader_works_and_a_live_iterator_raises(paths, payloads, begin, steps):
    reader = tfrio.RecordReader(paths, threads=3)
    expected = list(begin(reader))
    live = begin(reader)
    got = [next(live) for _ in range(steps)]
    assert reader[30] == payloads[30]
    refusal = forked(lambda: next(live))
    assert isinstance(refusal, RuntimeError)
    assert "fork" in str(refusal)
    in_child = forked(lambda: (list(begin(reader)), reader.read([59, 30]), reader.close()))
    assert in_child == (expected, [payloads[59], payloads[30]], None)
    assert got + list(live) == expected


def test_a_fork_while_other_threads_read(paths, payloads):
    stop, current = threading.Event(), [tfrio.RecordReader(paths)]

    def read():
        while not stop.is_set():
            current[0] = reader = tfrio.RecordReader(paths, threads=2)
            reader.read([0, 30, 59]), list(reader.batches(9))

    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(read) for _ in range(2)]
        try:
            for _ in range(25):
                assert forked(lambda: current[0].read([30, 0])) == [payloads[30], payloads[0]]
        finally:
            stop.set()
    assert [reader.exception() for reader in readers] == [None, None]


@pytest.mark.parametrize("io", ["mmap", "pread"])
def test_many_threads_share_a_new_reader(paths, spec, io):
    def use(reader, seed):
        numbers = random.Random(seed).choices(range(60), k=20)
        assert reader.read(numbers)["n"].tolist() == numbers
        assert [reader[n]["name"] for n in numbers] == [b"r%d" % n for n in numbers]
        assert sum(batch["n"].sum() for batch in reader.batches(7)) == sum(range(60))
        assert reader.find("n", numbers[0]).tolist() == numbers[:1]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            for _ in range(15):
                list(pool.map(use, [tfrio.ExampleReader(paths, spec, io=io)] * 6, range(6)))
    finally:
        sys.setswitchinterval(interval)


@contextlib.contextmanager
def nothing_left(folder):
    """With the collector off: a reference cycle must not be what holds a file."""
    gc.collect()
    gc.disable()
    before = isolation.threads()
    try:
        yield
        assert not isolation.threads_left(before)
        assert isolation.descriptors_under(folder) == isolation.mappings_under(folder) == []
    finally:
        gc.enable()


@needs_proc
@EACH_ITERATOR
@pytest.mark.parametrize("sliced", [False, True])
@pytest.mark.parametrize("end", ["closed", "closed unstarted", "dropped", "exhausted"])
def test_a_reader_leaves_no_thread_descriptor_or_mapping(tmp_path, paths, spec, begin, sliced, end):
    with nothing_left(tmp_path):
        reader = tfrio.ExampleReader(paths, spec, threads=3, cache_dir=tmp_path / "cache")
        reader = reader[:] if sliced else reader
        reader.read([0, 30, 59]), reader.find("n", 3)
        assert isolation.mappings_under(tmp_path)
        items = begin(reader)
        if end != "closed unstarted":
            list(items) if end == "exhausted" else next(items)
        if end.startswith("closed"):
            reader.close()
        else:
            reference = weakref.ref(reader)
            del reader, items
            assert reference() is None


@needs_proc
@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: frames.flip_bit(data, 99)])
@pytest.mark.parametrize("use", [list, lambda r: list(r.batches(3)), lambda r: r.read(range(60))])
def test_an_error_leaves_nothing_either(tmp_path, payloads, damage, use):
    (path := tmp_path / "data").write_bytes(damage(frames.framed(payloads)))
    with nothing_left(tmp_path), tfrio.ExampleReader(path, threads=3) as reader:
        try:
            use(reader)
        except tfrio.CorruptRecordError:
            pass
        else:
            pytest.fail("the damage went unnoticed")


@needs_proc
def test_a_mapping_lasts_as_long_as_its_last_view(tmp_path, paths):
    with nothing_left(tmp_path):
        view = tfrio.RecordReader(paths[0]).view(0)
        assert len(isolation.mappings_under(tmp_path)) == 1
        del view


@needs_proc
def test_pread_maps_nothing(tmp_path, paths):
    tfrio.write_indexes(paths, key="n")
    reader = tfrio.ExampleReader(paths, io="pread", copy=False, cache_dir=tmp_path / "cache")
    held = reader[0], reader[30], reader.find("n", 5), next(items := iter(reader))
    # A cached copy's lock is kept by one page that cannot be read.
    assert {line.split()[1] for line in isolation.mappings_under(tmp_path)} <= {"---s"}
    assert (held[0]["n"], next(items)["n"]) == (0, 1)


def test_reading_leaks_no_objects(paths, spec):
    readers = [tfrio.ExampleReader(paths, features, copy=False) for features in (spec, None)]
    readers.append(tfrio.RecordReader(paths))
    misfit = tfrio.ExampleReader(paths, {"x": spec["n"]})

    def read_and_measure(times):
        for _ in range(times):
            for reader in readers:
                reader[30], reader.read([1, 50]), list(reader), list(reader[5:].batches(16))
            with contextlib.suppress(tfrio.ParseError):
                misfit[0]
        gc.collect()
        sys._clear_type_cache()  # It keeps some thousands of attribute names.
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        # The interpreter's own caches fill up and stop. A leak grows in every round, and one small
        # object a pass would be over the limit.
        rounds = itertools.pairwise(map(read_and_measure, [5, *[50] * 8]))
        assert any(after - before < 2400 for before, after in rounds)
    finally:
        tracemalloc.stop()


def test_a_process_exits_cleanly_with_live_iterators(paths):
    code = """
        import threading
        reader = tfrio.ExampleReader(sys.argv[1:] * 50, threads=4)
        live = [iter(reader), reader.batches(2), reader[:].batches(2)]
        [next(items) for items in live]
        started = threading.Event()
        def forever():
            while True:
                for _ in reader.batches(2):
                    started.set()
        threading.Thread(target=forever, daemon=True).start()
        started.wait()
    """
    for _ in range(3):
        assert python(code, *paths).stderr == ""
