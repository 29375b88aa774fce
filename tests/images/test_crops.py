import math

import numpy as np
import pytest
from scipy import stats

from tfrio import images


def one_by_one(height, width, rng):
    """The procedure that torchvision documents, for sizes where some draw fits."""
    while True:
        area = height * width * rng.uniform(0.08, 1)
        aspect = math.exp(rng.uniform(math.log(3 / 4), math.log(4 / 3)))
        rows, columns = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if rows <= height and columns <= width:
            return rng.integers(height - rows + 1), rng.integers(width - columns + 1), rows, columns


@pytest.mark.parametrize("size", [(375, 500), (500, 333)])
def test_random_crops_have_the_usual_distribution(size):
    rng = np.random.default_rng(0)
    ours = images.random_crops([size] * 5000, rng)
    theirs = np.array([one_by_one(*size, rng) for _ in range(5000)])
    for measure in *np.eye(4), [0, 0, 1, -1], [1, 0, 1, 0], [0, 1, 0, 1]:
        assert stats.ks_2samp(ours @ measure, theirs @ measure).pvalue > 0.001


def test_crops_lie_inside_any_image():
    rng = np.random.default_rng(0)
    sizes = (2 ** rng.uniform(0, 9, (50, 100, 2))).astype(np.int32)
    for crops in (
        images.random_crops(sizes, rng),
        images.random_crops(sizes, rng, (2, 3), (5, 9)),
        images.center_crops(sizes, 0.1),
        images.center_crops(sizes, 1),
    ):
        assert crops.shape == (50, 100, 4) and crops.dtype == np.int64
        assert (crops[..., :2] >= 0).all() and (crops[..., 2:] >= 1).all()
        assert (crops[..., :2] + crops[..., 2:] <= sizes).all()


def test_where_no_draw_fits_the_crop_is_centred():
    rng = np.random.default_rng(0)
    crops = images.random_crops([[30, 3000], [3000, 30], [50, 60]], rng, scale=(2, 2))
    assert crops.tolist() == [[0, 1480, 30, 40], [1480, 0, 40, 30], [0, 0, 50, 60]]


def test_the_generator_alone_decides():
    def draw(seed):
        return images.random_crops([[375, 500]] * 8, np.random.default_rng(seed)).tolist()

    assert draw(0) == draw(0) != draw(1)


def test_center_crops():
    sizes = [[256, 400], [400, 256], [1, 1]]
    assert images.center_crops(sizes).tolist() == [
        [16, 88, 224, 224],
        [88, 16, 224, 224],
        [0, 0, 1, 1],
    ]


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("sizes", lambda rng: images.center_crops([b"encoded", b"images"])),
        ("sizes", lambda rng: images.random_crops([[1, 2, 3]], rng)),
        ("sizes", lambda rng: images.random_crops([[-1, 2]], rng)),
        ("scale", lambda rng: images.random_crops([[9, 9]], rng, scale=(1, 0.5))),
        ("ratio", lambda rng: images.random_crops([[9, 9]], rng, ratio=(0, 1))),
        ("fraction", lambda rng: images.center_crops([[9, 9]], 224)),
    ],
)
def test_a_bad_argument_is_named(name, call):
    with pytest.raises(ValueError, match=name):
        call(np.random.default_rng(0))
