"""Long `bytes` values, which several threads fill, in memory that is recycled."""

import numpy as np
import pytest

import tfrio
from support import isolation

SPEC = {"v": tfrio.FixedLenFeature([], bytes)}
RNG = np.random.default_rng(0)
VALUES = [RNG.bytes(size) for size in [0, 2047, 2048, 2**18, 2**18 + 1, 900_000, 3000, 50_000] * 6]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "data"
    with tfrio.ExampleWriter(path, SPEC) as writer:
        writer.write_batch({"v": VALUES})
    return path


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_values_are_whole_and_stay_as_they_were(path, threads):
    reader, held = tfrio.ExampleReader([path] * 3, SPEC, threads=threads), []
    for number, batch in enumerate(reader.batches(12)):
        assert batch["v"].tolist() == (VALUES * 3)[12 * number :][:12]
        held.append(batch["v"][5])
    assert held == (VALUES * 3)[5::12]


def test_a_dropped_value_is_freed_when_the_next_are_made(path):
    program = """
    import tracemalloc
    reader = tfrio.ExampleReader([sys.argv[1]] * 10, {"v": tfrio.FixedLenFeature([], bytes)})
    tracemalloc.start()
    for batch in reader.batches(8):
        pass
    assert tracemalloc.get_traced_memory()[1] < 6 << 20  # A batch has 1.5 MB.
    """
    isolation.python(program, path)


def test_a_loop_that_collects_its_values_is_their_only_owner(path):
    program = """
    import tracemalloc
    reader = tfrio.ExampleReader([sys.argv[1]] * 12, {"v": tfrio.FixedLenFeature([], bytes)})
    tracemalloc.start()
    batches = list(reader.batches(8))
    assert tracemalloc.get_traced_memory()[0] > 100e6
    del batches
    assert tracemalloc.get_traced_memory()[0] < 1 << 20
    """
    isolation.python(program, path)
