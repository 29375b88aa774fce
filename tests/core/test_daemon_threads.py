"""Python may exit at any moment of a daemon thread's work."""

import subprocess
import sys

import pytest

WORK = {
    "checksums": "tfrio.crc32c(bytes(1 << 20))",
    "reading": "list(tfrio.ExampleReader(path, ragged).batches(100))",
    "making ragged results": "tfrio.parse_example(records[:1], ragged)",
    "indexing": "len(tfrio.RecordReader(path))",
    "converting arrays": "tfrio.serialize_example({'x': np.zeros(1 << 18, np.float16)})",
}
PROGRAM = """
import sys, threading, time, numpy as np, tfrio

class SlowExit:
    def __del__(self, sleep=time.sleep):
        sleep(0.1)

def work(path, records, ragged, started):
    while True:
        {work}
        started.set()

path, started = sys.argv[1], threading.Event()
ragged = {{f"k{{i}}": tfrio.VarLenFeature(np.int64) for i in range(50)}}
with tfrio.ExampleWriter(path) as writer:
    writer.write_batch({{key: np.ones((1000, 2), np.int64) for key in ragged}})
records = list(tfrio.RecordReader(path))
for _ in range(2):
    threading.Thread(target=work, args=(path, records, ragged, started), daemon=True).start()
assert started.wait(60)
sys.modules["slow_exit"] = SlowExit()  # Lets the threads ask for the GIL while Python exits.
"""


@pytest.mark.parametrize("work", WORK)
def test_python_exits_cleanly_while_daemon_threads_are_in_native_code(work, tmp_path):
    program = PROGRAM.format(work=WORK[work])
    result = subprocess.run(
        [sys.executable, "-c", program, tmp_path / "data.tfrecord"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
