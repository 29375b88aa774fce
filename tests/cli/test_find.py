"""`tfrio find`, and the tables that `tfrio index` saves for it."""

import json
import os
from pathlib import Path

import pytest

import tfrio
from support.command import in_process, refusal


@pytest.fixture(autouse=True)
def data(in_empty_folder):
    with tfrio.ExampleWriter("data") as writer:
        for n in range(6):
            writer.write({"id": 2**60 + n, "name": f"00{n % 3}", "x": n / 10})


def found(*arguments):
    return in_process("find", "data", *arguments).stdout.splitlines()


def test_index_takes_several_keys_and_lists():
    options = "--key", "id", "--key", "name", "--list", "x", "--directory", "ix"
    for force, state in ([], "written"), ([], "fresh"), (["--force"], "written"):
        assert f"1 {state}" in in_process("index", "data", *options, *force).output
    assert sorted(Path(name).suffix for name in os.listdir("ix")) == [
        ".index",
        *[".keys"] * 2,
        ".lists",
    ]
    assert found("--index", "ix", "--key", "name", "--value", "001") == ["1", "4"]


def test_the_key_decides_whether_a_value_is_a_number():
    assert found("--key", "id", "--value", 2**60 + 5, "--value", 2**60 + 1) == ["1", "5"]
    assert found("--key", "x", "--value", "0.3") == ["3"]
    done = in_process("find", "data", "--key", "name", "--value", "1")
    assert done.stdout == "" and "no record holds 1 value" in done.stderr
    assert "holds numbers" in refusal("find", "data", "--key", "id", "--value", "a", status=2)


def test_values_from_a_file_give_json_or_a_new_file():
    Path("names").write_bytes(b"\xef\xbb\xbf002\r\n\r\n000\n002")
    options = "--key", "name", "--values", "names"
    lines = found(*options, "--json")
    assert lines == [in_process("get", n, "data", "--json").stdout.strip() for n in (0, 2, 3, 5)]
    assert json.loads(lines[0])
    found(*options, "--output", "chosen")
    assert list(tfrio.RecordReader("chosen")) == tfrio.RecordReader("data").read([0, 2, 3, 5])
    in_process("find", "data", *options, "--output", "chosen", status=2)


def test_bad_usage():
    in_process("find", "data", "--key", "id", status=2)
    assert "'id'" in in_process("find", "data", "--key", "ID", "--value", 1, status=2).stderr
