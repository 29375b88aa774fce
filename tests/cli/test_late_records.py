"""A record counts the same, however late it comes."""

import json

import numpy as np
import pyarrow.parquet
import pytest

import tfrio
from support import frames
from support.command import in_process

USUAL = {"n": 1, "s": "a", "t": tfrio.serialize_tensor(np.zeros(2))}
ODD = {
    "n": [None, [1, 2], np.int64([])],
    "s": [None, b"\xff", "long" * 50, ["a", "b"]],
    "t": [None, b"no tensor", *map(tfrio.serialize_tensor, (np.zeros(3), np.zeros(2, np.int64)))],
    "new": [0.5, "x"],
}


def outcome(payloads, *flags):
    frames.write("a", payloads)
    in_process("convert", "a", "a.parquet", "--overwrite", *flags)
    features = json.loads(in_process("stats", "a", "--json", *flags).stdout)["features"]
    exact = ("kind", "missing", "values", "min", "max", "histogram")
    figures = {key: [feature[name] for name in exact] for key, feature in features.items()}
    return pyarrow.parquet.read_table("a.parquet"), figures


@pytest.mark.parametrize("seed", range(12))
def test_an_odd_record_may_come_first_or_last(seed):
    rng = np.random.default_rng(seed)
    odd = tfrio.serialize_example({k: v[rng.integers(len(v))] for k, v in ODD.items()})
    usual = [tfrio.serialize_example(USUAL)] * [150, 10_100][seed % 3 == 0]
    flags = ["--keys", "new,t"] * (seed % 2)
    first, figures = outcome([odd, *usual], *flags)
    last, figures_if_last = outcome([*usual, odd], *flags)
    assert (last.schema, figures_if_last) == (first.schema, figures)
    assert last[-2:].to_pylist() == first[:2].to_pylist()[::-1]


def test_the_search_for_a_late_key_is_announced():
    frames.write("a", [tfrio.serialize_example(r) for r in [{"n": 1}] * 10_000 + [{"m": 2}]])
    assert "reading on" in (output := in_process("get", -1, "a", "--keys", "m").output)
    assert "m  int64  2" in output
    assert "no record has the key 'k'" in in_process("cat", "a", "--keys", "k", status=2).output


def test_a_key_with_no_kind_is_listed():
    frames.write("a", [b"\x0a\x07\x0a\x05\x0a\x01k\x12\x00"])
    assert json.loads(in_process("stats", "a", "--json").stdout)["features"]["k"]["missing"] == 1
