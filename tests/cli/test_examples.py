import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def lines_of(name):
    return subprocess.check_output([sys.executable, EXAMPLES / name], text=True).splitlines()


def test_a_table_to_a_model():
    wrote, fitted = lines_of("table_to_model.py")
    assert "20,000 records" in wrote
    assert float(fitted.split()[-1]) < 0.01  # The values themselves spread by 0.25.


def test_jpegs_to_decoded_batches():
    batches = [
        re.match(r"\((\d+), 32, 32, 3\).* is (\w+),.*(\[.*)", s) for s in lines_of("jpeg_folder.py")
    ]
    assert [int(batch[1]) for batch in batches] == [16, 16, 16, 12]
    colours = {"red": [255, 0, 0], "green": [0, 128, 0], "blue": [0, 0, 255]}
    for batch in batches:
        assert json.loads(batch[3]) == pytest.approx(colours[batch[2]], abs=3)


def test_float64_tensors():
    order, summary = lines_of("float64_tensors.py")
    assert not order.endswith("[0, 8, 16, 24, 32]")  # The order in the first shard.
    assert summary == "1000 different records, 1000 of them exact"


def test_float_encodings():
    rows = [line.split()[-2:] for line in lines_of("float_encodings.py")[1:]]
    sizes, errors = ([float(cell) for cell in column] for column in zip(*rows, strict=True))
    assert sizes == pytest.approx([4, 8, 2, 2], abs=0.06)
    assert errors == pytest.approx([2**-25, 0, 2**-12, 2**-16], rel=0.05)
