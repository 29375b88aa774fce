"""Arrow reads plain numbers. It must agree with Python, and with the way of all other cells."""

import io
import random
import subprocess
import sys

import numpy as np
import pytest

import tfrio
from tfrio._storage import sources
from tfrio.text import _blocks as blocks
from tfrio.text import _typing, read_table

ODD_CELLS = [
    *["", " 1", "1 ", "NA", "x", "-", "+", ".", "-.", "1.2.3", "1..2", "1e", "1e+", "--1", "1-"],
    *["nan", "-NaN", "inf", "-Infinity", "nan(1)", "1e400", "1e-400", "0x10", "-0x1p3", "1d+3"],
    *["007", "-007", "0e5", "00.5", "+5", "+5.", ".5", "5.", "-0", "1e5", "1,5", "1.5", '"7"'],
    *[str(2**63 - 1), str(2**63), str(-(2**63)), str(-(2**63) - 1), "0." + "3" * 80, "#1", "1\0"],
]


def float_cell(rng):
    value = rng.choice([-1, 1]) * rng.random() * 10.0 ** rng.randint(-8, 16)
    style = rng.choice(["f", "f", "e", "E"])
    return repr(value) if rng.random() < 0.2 else f"{value:.{rng.randint(1, 18)}{style}}"


def integer_cell(rng):
    return str(rng.choice([-1, 1]) * rng.getrandbits(rng.randint(1, 63)))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(sources, "PIECE_BYTES", 1000)


@pytest.mark.parametrize("label", ["", "label"], ids=["only numbers", "with text"])
@pytest.mark.parametrize(("gap", "mark"), [(",", "."), (";", ","), ("\t", "."), ("  ", ".")])
def test_values_are_those_that_python_reads(gap, mark, label):
    rng = random.Random(0)
    rows = [(float_cell(rng), integer_cell(rng)) for _ in range(5000)]
    lines = [gap.join(filter(None, [*row, label])) for row in [("x", "n"), *rows]]
    table = read_table(io.BytesIO("\r\n".join(lines).replace(".", mark).encode()))
    assert table["x"].tobytes() == np.array([float(x) for x, _ in rows]).tobytes()
    assert table["n"].tolist() == [int(n) for _, n in rows]


def outcome(text, options):
    try:
        table = read_table(io.BytesIO(text.encode()), **options)
    except tfrio.ParseError as error:
        return str(error)
    return {name: (column.dtype, repr(column.tolist())) for name, column in table.items()}


@pytest.mark.parametrize("gap", [",", ";", " "])
def test_an_odd_line_gets_what_patterns_give_it(gap, monkeypatch):
    rng = random.Random(1)
    lines = ["x n", *(f"{float_cell(rng)} {integer_cell(rng)}" for _ in range(200))]
    start = "".join(line.replace(" ", gap) + "\n" for line in lines)
    odd_lines = ["", "1", gap, "# 1", f"1{gap}2{gap}", f"1{gap}2{gap}3", f"1{gap}2\r3{gap}4"]
    odd_lines += [f"{cell}{gap}1" for cell in ODD_CELLS] + [f"1.5{gap}{c}" for c in ODD_CELLS]
    cases = [(f"{start}{line}\n2.5{gap}3\n", {"defaults": 0}) for line in odd_lines]
    cases.append((f"{start}-1{gap}2\n", {"comment": "-"}))
    quick = [outcome(*case) for case in cases]
    monkeypatch.setattr(_typing, "_plain_numbers", lambda *_: None)
    for case, got in zip(cases, quick, strict=True):
        assert got == outcome(*case), case[0][len(start) :]


def test_rows_with_a_skipped_column():
    x, _, n = read_table(io.BytesIO(b"1.5,any text,-2\n\n2,more,3\r\n")).values()
    assert (x.tolist(), n.tolist()) == ([1.5, 2], [-2, 3])


def test_a_comment_in_a_skipped_column_is_no_row(tmp_path):
    (tmp_path / "t.txt").write_text("name n\n" + "a 1\n" * 2000 + "# 2\n" + "a 1\n")
    command = [sys.executable, "-m", "tfrio", "convert", "t.txt", "out", "--comment", "#"]
    subprocess.run([*command, "--keys", "n"], cwd=tmp_path, check=True)
    assert [r["n"].item() for r in tfrio.ExampleReader(tmp_path / "out")] == [1] * 2001
