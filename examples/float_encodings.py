"""Store one float array in several ways, and compare the size and the error of each.

python examples/float_encodings.py
"""

import os
import tempfile

import numpy as np

import tfrio

LENGTH = 1000
SPECS = {
    "float list": tfrio.FixedLenFeature([LENGTH], np.float32),
    "raw float64": tfrio.RawFeature(np.float64, [LENGTH]),
    "raw float16": tfrio.RawFeature(np.float16, [LENGTH]),
    # Stores round(value * divisor), so the values must lie between -1 and 1.
    "fixed point": tfrio.RawFeature(np.int16, [LENGTH], divisor=32767),
}

signals = np.random.default_rng(0).uniform(-1, 1, (100, LENGTH))

print(f"{'stored as':12}  {'bytes a value':>13}  {'largest error':>13}")
with tempfile.TemporaryDirectory() as folder:
    for name, spec in SPECS.items():
        path = f"{folder}/{name}.tfrecord"
        with tfrio.ExampleWriter(path, {"signal": spec}) as writer:
            writer.write_batch({"signal": signals})
        back = tfrio.ExampleReader(path, {"signal": spec}).read(range(len(signals)))["signal"]
        size, error = os.path.getsize(path) / signals.size, abs(back - signals).max()
        print(f"{name:12}  {size:13.2f}  {error:13.1e}")
