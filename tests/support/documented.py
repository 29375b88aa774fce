"""What the examples in the docstrings and the manual take as given."""

import io
import os
import re
from pathlib import Path

import numpy as np

import tfrio
from support import pictures

ROOT = Path(__file__).parents[2]
_BLOCK = re.compile(r"(?P<marked><!-- not run -->\s*)?```python\n(?P<code>.*?)```", re.DOTALL)


def set_up():
    """Write `train.tfrecord` into the working folder, and return the names to run with."""
    features = {
        "x": tfrio.FixedLenFeature([3], np.float32),
        "label": tfrio.FixedLenFeature([], np.int64),
    }
    with tfrio.ExampleWriter("train.tfrecord", features) as writer:
        writer.write_batch({"x": np.arange(300).reshape(100, 3), "label": np.arange(100)})
    photo = pictures.photo(48, 64)
    return {"photo": photo, "tfrio": tfrio, "np": np, "io": io, "os": os, "features": features}


def blocks(page, *, marked=False):
    """The page's Python blocks that are, or are not, marked as needing more than `set_up` gives."""
    found = _BLOCK.finditer((ROOT / page).read_text())
    return [compile(b["code"], page, "exec") for b in found if bool(b["marked"]) == marked]


def run_page(page):
    names = set_up()
    for block in blocks(page):
        exec(block, names)
