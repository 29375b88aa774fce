"""Write `fixtures/` with the installed tfrio, which must be the first release (commit 82cc289).

    python tests/released/record.py

Fixtures may gain cases, but what they hold never changes: if a test fails, mend the code.
"""

import json
import os
import pickle
import shutil
import tempfile
from pathlib import Path

import cases
import interface
import numpy as np

import tfrio

FIXTURES = cases.FIXTURES.resolve()
TFDS_SHARDS = {"train": [8, 5, 7], "test": [4, 6]}


def write_ids(path, ids):
    with tfrio.ExampleWriter(path) as writer:
        for n in ids:
            writer.write({"id": n, "score": n % 4 / 2, "name": b"name-%d" % (n % 7)})


def write_kinds():
    features = {key: spec for key, spec in cases.specs().items() if "default" not in key}
    with tfrio.ExampleWriter("kinds.tfrecord", features) as writer:
        for n in range(3):
            rows = [[n, 1], [], [2] * (n + 1)]
            pixels = np.arange(n, n + 18, dtype=np.uint8).reshape(2, 3, 3)
            values = {
                "scalar": -n,
                "matrix": [[n, 0.5], [-1, 2]],
                "text": "é" * n,
                "list": list(range(n)),
                "padded": [7] * n,
                **dict.fromkeys(["splits", "lengths", "starts", "limits", "row ids"], rows),
                "uniform": [[n, 1]] * (n + 1),
                "sparse": tfrio.Sparse([[0, n], [3, 1]], [1.5, n], (4, 5)),
                "any tensor": np.arange(n + 1, dtype=np.int16),
                "tensor": np.full((2, n + 1), 0.1),
                "raw": np.full((n + 1, 2), -1.25),
                "any image": pixels[:, : n + 1],
                "image": pixels,
                "repeated": np.full((n + 1, 2), n, np.uint8),
                "steps": [[n], [1, 2]],
            }
            writer.write(values)


def write_tfds():
    os.mkdir("tfds")
    first = 0
    for split, sizes in TFDS_SHARDS.items():
        for number, size in enumerate(sizes):
            name = f"tfds/ids-{split}.tfrecord-{number:05}-of-{len(sizes):05}"
            write_ids(name, range(first, first + size))
            first += size
    splits = [{"name": name, "shardLengths": sizes} for name, sizes in TFDS_SHARDS.items()]
    features = {"featuresDict": {"features": {"id": {"classLabel": {}}}}}
    Path("tfds/dataset_info.json").write_text(json.dumps({"name": "ids", "splits": splits}))
    Path("tfds/features.json").write_text(json.dumps(features))


def write_data():
    ids = iter(range(sum(cases.SHARD_SIZES)))
    for path, size in zip(cases.SHARDS, cases.SHARD_SIZES, strict=True):
        write_ids(path, [next(ids) for _ in range(size)])
    for path in ("keyed.tfrecord", "keyed.tfrecord.gz"):
        write_ids(path, range(20))
        tfrio.write_indexes(path, directory="text", format="text")
        for key in cases.KEYS:
            tfrio.write_indexes(path, directory="binary", key=key)
    damaged = bytearray(Path(cases.SHARDS[0]).read_bytes())
    damaged[20] ^= 1
    Path("damaged.tfrecord").write_bytes(damaged[:-3])
    write_kinds()
    write_tfds()
    tfrio.save_features(cases.specs(), "specs.json")


def save(name, entries):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    (FIXTURES / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def pickles():
    (FIXTURES / "pickles").mkdir(exist_ok=True)
    for name, (make, use) in cases.PICKLES.items():
        value = make()
        (FIXTURES / "pickles" / f"{name}.pickle").write_bytes(pickle.dumps(value, 4))
        yield name, use(value)


def loaders():
    for case in cases.LOADERS:
        with cases.loader(*case) as loader:
            loader.set_epoch(1)
            before, state = cases.ids(loader, 2), loader.state_dict()
        with cases.loader(*case) as unbroken:
            unbroken.set_epoch(1)
            after = cases.ids(unbroken, 16)[2:]
        yield ", ".join(case), {"before": before, "state": state, "after": after}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = os.path.join(folder, "cache")
        os.mkdir(data := os.path.join(folder, "data"))
        os.chdir(data)
        write_data()
        shutil.copytree(data, FIXTURES / "data", dirs_exist_ok=True)
        save("pickled", dict(pickles()))
        save("loaders", dict(loaders()))
    save("names", interface.names())
    save("options", interface.options())
