"""Writes robot episodes as RLDS stores them: `generate_episodes.py NAME PATH`."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterator

import numpy as np
from PIL import Image
from skimage import data

from generate import entries, nest, write
from suites.episodes import ACTION, CAMERAS, LONG, SHORT, SIDE


def film(photograph: Image.Image, steps: int, rng: np.random.Generator) -> Iterator[bytes]:
    """The camera pans over the photograph."""
    start, end = (np.array(photograph.size) - SIDE) * rng.random((2, 2))
    for left, top in np.linspace(start, end, steps).astype(int).tolist():
        file = io.BytesIO()
        photograph.crop((left, top, left + SIDE, top + SIDE)).save(file, "JPEG", quality=55)
        yield file.getvalue()


def payloads(lengths: np.ndarray, rng: np.random.Generator) -> Iterator[bytes]:
    samples = data.astronaut(), data.chelsea(), data.coffee(), data.rocket()
    photographs = list(map(Image.fromarray, samples))
    for steps in lengths:
        lists = entries(ACTION, 2, [rng.standard_normal((steps, 7), np.float32).tobytes()])
        for camera in CAMERAS:
            frames = film(photographs[rng.integers(len(photographs))], steps, rng)
            values = nest(1, b"".join(nest(1, frame) for frame in frames))
            lists.append(nest(1, nest(1, camera.encode()) + nest(2, values)))
        yield nest(1, b"".join(lists))


if __name__ == "__main__":
    workload, shortest, longest = (
        (SHORT, 30, 200) if sys.argv[1] == SHORT.name else (LONG, 1000, 1000)
    )
    rng = np.random.default_rng(0)
    lengths = rng.integers(shortest, longest, workload.records, endpoint=True)
    write(workload, payloads(lengths, rng), sys.argv[2])
