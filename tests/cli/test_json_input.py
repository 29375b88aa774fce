"""JSON Lines from other programs: nulls, lists of objects, and kinds that show late."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import tfrio
from support.command import in_process


def write(lines):
    texts = (line if isinstance(line, str) else json.dumps(line) for line in lines)
    Path("in.jsonl").write_text("\n".join(texts))


def converted(lines, *flags):
    """As `cat --json` shows the records."""
    write(lines)
    in_process("convert", "in.jsonl", "out", "--overwrite", *flags)
    return list(map(json.loads, in_process("cat", "--json", "out").stdout.splitlines()))


CHAT = [{"role": "user", "content": "Hi"}, {"content": "Hello", "role": "assistant"}]
PARALLEL = {"messages/role": ["user", "assistant"], "messages/content": ["Hi", "Hello"]}


def test_a_list_of_objects_becomes_parallel_lists():
    lines = [
        {"messages": CHAT},
        {"messages": [], "map": [{"key": "a", "value": 1}, {"key": "b", "value": 2.5}]},
        {
            "doc": {
                "boxes": [{"at": {"x": 1}, "ids": [1, 2], "no": None}, {"at": {"x": 2}, "ids": []}]
            }
        },
    ]
    assert converted(lines) == [
        PARALLEL,
        {"map/key": ["a", "b"], "map/value": [1.0, 2.5]},
        {"doc/boxes/at/x": [1, 2], "$feature_lists": {"doc/boxes/ids": [[1, 2], {"$int64": []}]}},
    ]


def test_keys_picks_an_object_or_its_fields():
    assert converted([{"messages": CHAT, "id": 1}], "--keys", "messages") == [PARALLEL]
    uneven = [CHAT[0], CHAT[1] | {"name": "Bot"}]
    assert converted([{"messages": uneven}], "--keys", ",".join(PARALLEL)) == [PARALLEL]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"a": [1, null]}', "'a' is a list with null"),
        ('{"a": [[1], [null]]}', "'a' is a list with null"),
        ('{"a": {"$float": [null]}}', "another kind"),
        ('{"a": {"$float": [1e300]}}', "too large"),
        ('{"$feature_lists": {"a": [[1], null]}}', "'a' is a list with null"),
        ('{"m": [{"x": 1}, {"x": null}]}', "only some objects of a list have 'm/x'"),
        ('{"m": [{"x": 1}, {"y": 1}]}', "only some objects of a list have 'm/x'"),
        ('{"m": [{"x": 1}, null]}', "only some objects of a list have 'm/x'"),
        ('{"m": [{"t": [{"x": 1}, {}]}]}', "only some objects of a list have 'm/t/x'"),
        ('{"m": [{"x": [1]}]}', "'m/x' is a list on some lines"),
        ('{"a": 1, "a": 2}', "'a' occurs twice"),
        ('{"a": {"b": 1}, "a/b": 2}', "'a/b' occurs twice"),
    ],
)
def test_what_would_lose_or_shift_a_value_is_refused(line, message):
    write([{"m": [{"x": 0}]}, line])
    error = in_process("convert", "in.jsonl", "out", status=1).output
    assert "line 2: " in error and message in error
    assert os.listdir() == ["in.jsonl"]


VALUES = {
    "number": [1, True, 2**70, [1, 2], [], None],
    "text": ["a", ["", "b"], [], None],
    "object": [{"x": 1}, {"x": None}, {"x": 0.5}, [{"x": 2}, {"x": 3}], [], None],
    "$feature_lists": [{"s": [[]]}, {"s": [[1], []]}, {"s": [[0.5]]}, {"s": []}, {}],
}


@pytest.mark.parametrize("seed", range(12))
def test_neither_the_order_of_lines_nor_a_null_changes_a_record(seed):
    rng = np.random.default_rng(seed)
    lines = [{k: v[rng.integers(len(v))] for k, v in VALUES.items()} for _ in range(5)]
    lines.append({"number": 0.5})
    flags = ["--float64"] * (seed % 2)
    converted(lines, *flags)
    forward = list(tfrio.RecordReader("out"))
    converted([{k: v for k, v in line.items() if v is not None} for line in lines[::-1]], *flags)
    assert list(tfrio.RecordReader("out")) == forward[::-1]
    (batch,) = tfrio.ExampleReader("out").batches(6)
    assert (batch["number"].lengths > 0).tolist() == [bool(line["number"]) for line in lines[::-1]]


def test_an_empty_first_part_does_not_hide_the_format():
    Path("part-0").touch()
    Path("part-1").write_text('{"a": 1}\n')
    assert "wrote 1 record" in in_process("convert", "part-0", "part-1", "out").stdout
