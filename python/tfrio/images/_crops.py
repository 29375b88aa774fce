"""Where to cut: rows of top, left, height and width."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Int64s

_ATTEMPTS = 10


def random_crops(
    sizes: ArrayLike,
    rng: np.random.Generator,
    scale: tuple[float, float] = (0.08, 1),
    ratio: tuple[float, float] = (3 / 4, 4 / 3),
) -> Int64s:
    """`[N, 4]`: a crop of each size, drawn as torchvision's `RandomResizedCrop` draws them.

    Its part of the area is uniform in `scale`, and its width over its height is log-uniform in
    `ratio`. If none of ten draws fits, it is the largest centred crop that `ratio` allows.

    >>> tfrio.images.random_crops([[375, 500]] * 64, np.random.default_rng(0)).shape
    (64, 4)
    """
    for name, (least, most) in ("scale", scale), ("ratio", ratio):
        if not 0 <= least <= most < math.inf or (name == "ratio" and not least):
            raise ValueError(f"{name} must be a rising pair of positive numbers, got {least, most}")
    whole = _checked(sizes)
    draws = (_ATTEMPTS, *whole.shape[:-1], 1)
    area = whole.prod(axis=-1, keepdims=True) * rng.uniform(*scale, draws)
    aspect = np.exp(rng.uniform(math.log(ratio[0]), math.log(ratio[1]), draws))
    tried = np.rint(np.sqrt(np.concatenate([area / aspect, area * aspect], axis=-1)))
    fits = ((tried > 0) & (tried <= whole)).all(axis=-1, keepdims=True)
    drawn = np.take_along_axis(tried, fits.argmax(axis=0)[None], axis=0)[0]
    largest = np.clip(np.rint(whole[..., ::-1] * [1 / ratio[0], ratio[1]]), 1, whole)
    found = fits.any(axis=0)
    extents = np.where(found, drawn, largest).astype(np.int64)
    room = whole - extents
    starts = np.where(found, rng.integers(room, endpoint=True), room // 2)
    return np.concatenate([starts, extents], axis=-1)


def center_crops(sizes: ArrayLike, fraction: float = 0.875) -> Int64s:
    """`[N, 4]`: for each size, the centred square whose side is that `fraction` of the shorter one.

    >>> tfrio.images.center_crops([[256, 400]]).tolist()
    [[16, 88, 224, 224]]
    """
    if not 0 < fraction <= 1:
        raise ValueError(f"fraction must be above 0 and at most 1, got {fraction}")
    whole = _checked(sizes)
    side = np.rint(whole.min(axis=-1, keepdims=True) * fraction).astype(np.int64)
    extents = np.clip(side, 1, whole)
    return np.concatenate([(whole - extents) // 2, extents], axis=-1)


def _checked(sizes: ArrayLike) -> Int64s:
    array = np.asarray(sizes)
    if array.shape[-1:] != (2,) or array.dtype.kind not in "iu" or (array < 0).any():
        raise ValueError(
            "sizes must be [N, 2] heights and widths, as tfrio.images.sizes gives them; "
            f"got {array.dtype} of shape {list(array.shape)}"
        )
    return array.astype(np.int64)
