"""Orders and states that the first release gave. Users' checkpoints depend on them.

If one of these fails, mend the code: `pinned_order.json` may gain cases, but never change.
"""

import hashlib
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tfrio
from support import frames
from support.training import Numbers, ids

PINNED = json.loads(Path(__file__).with_name("pinned_order.json").read_text())
FILES = (7, 0, 12, 5, 9)
ORDERS = {
    "small": (Numbers(20), {"shuffle": True}),
    "largest table": (Numbers(65_536), {"shuffle": True, "seed": 1}),
    "smallest network": (Numbers(65_537), {"shuffle": True, "seed": 1}),
    "a billion": (Numbers(10**9), {"shuffle": True, "seed": -(2**70)}),
    "past 2**62": (Numbers(2**62 + 12_345), {"shuffle": True}),
    "windows": (Numbers(*FILES), {"shuffle_files": 2}),
    "large windows": (Numbers(*[10**6] * 9), {"shuffle_files": 4}),
    "groups": (Numbers(*FILES), {"shuffle_files": 1, "groups": 4}),
    "groups in order": (Numbers(*FILES), {"groups": 4}),
    "a rank": (Numbers(*FILES), {"shuffle": True, "rank": 1, "world_size": 3}),
    "mix": (
        tfrio.mix(
            [Numbers(*FILES), Numbers(4, first=100), Numbers(10**6, first=200)],
            [0.5, 0.2, 0.3],
            length=50,
        ),
        {"shuffle": True},
    ),
}


def order_of(name):
    source, options = ORDERS[name]
    loader = tfrio.Loader(source, 8, repeat=True, threads=1, **options)
    loader.set_epoch(2)
    batches = ids(itertools.islice(loader, 300))
    return {"first": batches[0], "sha256": hashlib.sha256(repr(batches).encode()).hexdigest()}


def resumable(name, folder):
    payloads = [b"record %d" % n for n in range(30)]
    paths = [frames.write(folder / f"part-{n}", payloads[n::3]) for n in range(3)]
    source = {
        "reader": tfrio.RecordReader(paths),
        "slice": tfrio.RecordReader(paths)[25:2:-1],
        "dict": {"n": np.arange(30, dtype="<i8"), "text": payloads},
        "mix": tfrio.mix(list(map(tfrio.RecordReader, paths)), [1, 2, 3], length=30),
    }[name]

    def numbers(batch):
        return batch["n"] if name == "dict" else np.array([payloads.index(p) for p in batch])

    return tfrio.Loader(source, 4, seed=5, shuffle_files=2, transform=numbers)


@pytest.mark.parametrize("name", ORDERS)
def test_the_order_is_that_of_the_first_release(name):
    assert order_of(name) == PINNED["orders"][name]


@pytest.mark.parametrize("name", PINNED["states"])
def test_a_state_of_the_first_release_resumes(tmp_path, name):
    loader = resumable(name, tmp_path)
    loader.load_state_dict(PINNED["states"][name]["state"])
    assert ids(loader) == PINNED["states"][name]["rest"]


def test_the_portable_kernel_gives_the_same_order():
    code = """
import hashlib, numpy as np, tfrio._core as core
for size in 65537, 10**9, 2**63 - 1:
    print(hashlib.sha256(core.Permutation(size, 3).take(np.arange(65537))).hexdigest())
"""
    portable, best = (
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"TFRIO_SIMD": simd})
        for simd in ("portable", "")
    )
    assert portable == best
