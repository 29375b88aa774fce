"""Nothing that a caller does from any thread may crash, or end an epoch early in silence."""

import subprocess
import sys

import pytest

PROGRAM = """
import sys, threading, time, numpy as np, tfrio

sys.setswitchinterval(1e-5)
features = {"n": tfrio.FixedLenFeature([], np.int64)}
with tfrio.ExampleWriter("data", features) as writer:
    writer.write_batch({"n": np.arange(400)})

def race(batches, end, may_be_quiet):
    seen, raised = [], []
    def consume():
        try:
            seen.extend(n for batch in batches for n in np.ravel(batch["n"]))
        except (ValueError, RuntimeError) as error:
            raised.append(error)
    thread = threading.Thread(target=consume)
    thread.start()
    time.sleep(0)
    end()
    thread.join()
    assert seen == list(range(len(seen)))
    assert len(seen) == 400 or bool(raised) != may_be_quiet, (len(seen), raised)

for attempt in range(25):
    reader = tfrio.ExampleReader("data", features)
    source = [reader, reader.map(dict), {"n": np.arange(400)}][attempt % 3]
    loader = tfrio.Loader(source, 4, threads=2, transform=[dict, None][attempt % 2])
    CASE
assert threading.active_count() == 1, threading.enumerate()
"""


@pytest.mark.parametrize(
    "case",
    [
        "race(iter(loader), loader.close, True)",
        "race(iter(loader), lambda: loader.set_epoch(5), False)",
        "race(iter(loader), lambda: iter(loader), False)",
        "race(reader.batches(4), reader.close, False)",
        "race(iter(reader[:]), reader.close, False)",
        "race(reader.map(dict).batches(4), reader.close, False)",
        "own = tfrio.Loader(source, 4, threads=2, transform=lambda _: own.close()); list(own)",
    ],
)
def test_ending_an_iterator_from_another_thread(tmp_path, case):
    program = PROGRAM.replace("CASE", case)
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (0, "")
