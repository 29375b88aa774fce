"""Real files written by other programs, kept outside the repository; absent, their tests skip."""

import functools
import hashlib
import json
import struct
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3] / "shared" / "corpus"

needs_corpus = pytest.mark.skipif(not ROOT.is_dir(), reason="the corpus of real files is absent")


@functools.cache
def expected():
    """What TensorFlow and protobuf read in each file, by its name under `ROOT`."""
    return json.loads((ROOT / "expected.json").read_text()) if ROOT.is_dir() else {}


def names(*payloads):
    """The files' names, or only those whose "payload" is one of these. Empty with no corpus."""
    return [
        name for name, file in expected().items() if file["payload"] in payloads or not payloads
    ]


def path(name):
    """A file or folder of the corpus; skips the test if there is no corpus."""
    if not ROOT.is_dir():
        pytest.skip("the corpus of real files is absent")
    return ROOT / name


def hash_bytes(values):
    """The hash that `expected()` gives for payloads and for the values of a bytes list."""
    digest = hashlib.sha256()
    for value in values:
        digest.update(struct.pack("<Q", len(value)))
        digest.update(value)
    return digest.hexdigest()
