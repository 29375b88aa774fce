"""Store float64 tensors over several shards, and read them back shuffled, bit for bit.

python examples/float64_tensors.py
"""

import tempfile

import numpy as np

import tfrio

# A float list would round to float32. A serialized tensor keeps its dtype and shape.
FEATURES = {
    "id": tfrio.FixedLenFeature([], np.int64),
    "state": tfrio.TensorFeature(np.float64, [16, 16]),
}

states = np.random.default_rng(0).standard_normal((1000, 16, 16))

with tempfile.TemporaryDirectory() as folder:
    with tfrio.ExampleWriter(f"{folder}/states.tfrecord", FEATURES, shards=8) as writer:
        writer.write_batch({"id": np.arange(len(states)), "state": states})

    order, exact = [], 0
    for batch in tfrio.Loader(tfrio.ExampleReader(folder, FEATURES), 64, shuffle=True):
        order += batch["id"].tolist()
        exact += (batch["state"] == states[batch["id"]]).all(axis=(1, 2)).sum()

print(f"the first records: {order[:5]}")
print(f"{len(set(order))} different records, {exact} of them exact")
