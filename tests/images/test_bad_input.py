import pickle
import resource
import struct

import numpy as np
import pytest
from PIL import Image

import tfrio
from support.arrays import same
from support.pictures import by_pillow, claiming, photo
from tfrio import images

GOOD = photo(64, 64)
TOP_ROW = [0, 0, 1, 1]
in_the_core = pytest.mark.skipif(
    tfrio.build_info()["jpeg"] == "Pillow", reason="Pillow does not pass on libjpeg's warnings"
)


def with_thumbnail(jpeg):
    thumbnail = photo(8, 8)
    return jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(thumbnail) + 2) + thumbnail + jpeg[2:]


BAD = {
    "empty": b"",
    "text": b"no image is here",
    "text that starts as a BMP does": b"BMW makes cars, and this value is about them",
    "a cut JPEG": GOOD[:-200],
    "a cut progressive JPEG": photo(progressive=True)[:-200],
    "a cut PNG": photo(kind="PNG")[:-200],
    "a cut GIF": photo(kind="GIF")[:-200],
    "a cut BMP": photo(kind="BMP")[:-200],
    "a cut WebP": photo(kind="WEBP")[:-200],
    "a TIFF": photo(kind="TIFF"),
    "no rows": claiming(GOOD, 0, 64),
    "no tables": GOOD[:2] + GOOD[GOOD.index(b"\xff\xc0") :],
}


@pytest.mark.parametrize("bad", BAD.values(), ids=BAD)
def test_a_bad_image_names_its_row(bad):
    batch = [GOOD, GOOD, bad, GOOD]
    for options in {}, {"size": (8, 8)}, {"crop": TOP_ROW}:
        with pytest.raises(tfrio.ParseError, match=f"row 2: the {len(bad)} bytes") as caught:
            images.decode(batch, **options)
        assert pickle.loads(pickle.dumps(caught.value)).record == 2
    assert images.readable(batch).tolist() == [True, True, False, True]


@pytest.mark.parametrize("bad", BAD.values(), ids=BAD)
def test_a_bad_image_can_be_left_black(bad):
    batch = [GOOD, bad, GOOD]
    crops = images.random_crops(images.sizes(batch, errors="zero"), np.random.default_rng(0))
    with pytest.warns(UserWarning, match="1 of 3 images are left black.* row 1") as caught:
        stack = images.decode(batch, (8, 8), crop=crops, errors="zero")
        listed = images.decode(batch, errors="zero")
    assert caught[0].filename == __file__
    assert not stack[1].any() and not listed[1].any()
    same(stack[::2], images.decode(batch[::2], (8, 8), crop=crops[::2]))
    same(listed[2], by_pillow(GOOD))


@pytest.mark.parametrize("bad", BAD.values(), ids=BAD)
def test_each_repeat_of_a_bad_image_is_bad(bad):
    assert images.readable([bad, GOOD, bad, GOOD]).tolist() == [False, True, False, True]
    with pytest.warns(UserWarning, match="2 of 3 images are left black.* row 1"):
        assert not images.decode([GOOD, bad, bad], (8, 8), errors="zero")[1:].any()


def test_a_row_of_an_object_array_is_named_in_full():
    frames = np.array([[GOOD] * 3, [GOOD, GOOD, b"text"]], object)
    with pytest.raises(tfrio.ParseError, match=r"row \[1, 2\]") as caught:
        images.sizes(frames)
    assert caught.value.record == 1


@pytest.mark.parametrize("whole", [photo(24, 24), photo(24, 24, progressive=True)], ids="ab")
def test_a_jpeg_cut_anywhere_is_an_error_whatever_the_crop(whole):
    whole = with_thumbnail(whole)
    cut = [whole[:size] for size in range(len(whole))]
    with pytest.warns(UserWarning, match=f"{len(cut)} of {len(cut) + 1} images"):
        pixels = images.decode([*cut, whole], (1, 1), crop=TOP_ROW, errors="zero")
    same(pixels[-1], by_pillow(whole, crop=TOP_ROW))


@in_the_core
def test_a_cut_jpeg_that_was_given_an_end_is_not_half_gray():
    for whole in GOOD, photo(64, 64, restart_marker_rows=1):
        mended = whole[:-300] + b"\xff\xd9"
        assert not images.readable(mended)
        with pytest.raises(tfrio.ParseError, match="Corrupt JPEG data"):
            images.decode(mended)


@in_the_core
def test_a_jpeg_of_endless_scans_is_refused():
    whole = photo(progressive=True)
    first = whole.index(b"\xff\xda")
    scan = whole[first : whole.index(b"\xff\xc4", first)]
    with pytest.raises(tfrio.LimitError, match="500 scans"):
        images.decode(whole[:first] + scan * 600 + whole[first:])


def test_stray_bytes_between_segments_do_no_harm():
    at = GOOD.index(b"\xff\xdb")
    same(images.decode(GOOD[:at] + b"stray" + GOOD[at:]), by_pillow(GOOD))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP", "WEBP"])
@pytest.mark.filterwarnings("ignore")
def test_any_changed_byte_gives_pixels_or_a_bad_image(kind):
    whole, rng = photo(9, 9, kind), np.random.default_rng(0)
    places = [*range(40)] * 8 + rng.integers(len(whole), size=300).tolist()
    batch = [whole[:at] + rng.bytes(1) + whole[at + 1 :] for at in places]
    batch = [data for data in batch if images.sizes(data, errors="zero").prod() < 10**5]
    pixels, readable = images.decode(batch, (4, 4), errors="zero"), images.readable(batch)
    assert 0 < readable.sum() < len(batch)
    assert not pixels[~readable].any()
    same(pixels[readable], images.decode(np.array(batch, object)[readable], (4, 4)))


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_huge_header_is_refused_with_nothing_allocated(kind):
    huge = claiming(photo(kind=kind), 65_535, 65_535)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert images.sizes(huge).tolist() == [65_535, 65_535]
    for size in None, (8, 8):
        with pytest.raises(tfrio.LimitError, match=r"row 1: .*65535 by 65535"):
            images.decode([GOOD, huge], size)
    with pytest.warns(UserWarning):
        assert images.decode([huge], errors="zero")[0].shape == (1, 1, 3)
    assert not images.readable(huge)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 2 * peak


def test_the_limit_is_pillows(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 64 * 64 - 1)
    with pytest.raises(tfrio.LimitError, match="MAX_IMAGE_PIXELS"):
        images.decode(GOOD)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    assert images.readable(GOOD)


@pytest.mark.parametrize(
    "crop",
    [
        [0, 0, 65, 1],
        [0, 60, 1, 5],
        [-1, 0, 2, 2],
        [0, 0, 0, 5],
        [3, 3, 5, -1],
        [2**62, 0, 2**62, 1],
    ],
)
def test_a_crop_outside_the_image_or_of_no_area(crop):
    for errors in "raise", "zero":
        with pytest.raises(ValueError, match=r"row 1: the crop .* \[64, 64\]"):
            images.decode([GOOD, GOOD], (8, 8), crop=[TOP_ROW, crop], errors=errors)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"size": 8}, ValueError),
        ({"size": (8, 0)}, ValueError),
        ({"size": (8, 8, 3)}, ValueError),
        ({"size": (10**6, 10**6)}, ValueError),
        ({"size": (8.5, 8)}, ValueError),
        ({"crop": [0.1, 0.1, 0.5, 0.5]}, TypeError),
        ({"crop": 4}, ValueError),
        ({"crop": [TOP_ROW] * 3}, ValueError),
        ({"flip": [0.3, 0.7]}, TypeError),
        ({"flip": [True] * 3}, ValueError),
        ({"mode": "sepia"}, ValueError),
        ({"resample": "bicubic"}, ValueError),
        ({"errors": "skip"}, ValueError),
        ({"threads": -1}, ValueError),
    ],
    ids=str,
)
def test_a_bad_argument_is_named(options, error):
    with pytest.raises(error, match=next(iter(options))):
        images.decode([GOOD, GOOD], **options)


@pytest.mark.parametrize("value", ["cat.jpg", None, 7, [GOOD]])
def test_a_value_that_is_not_bytes(value):
    with pytest.raises(TypeError, match=f"number 1 is {type(value).__name__}"):
        images.decode([GOOD, value])
