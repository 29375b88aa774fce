import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tfrio
from support.command import refusal, report, run


def needs(package):
    return pytest.mark.skipif(not importlib.util.find_spec(package), reason=f"needs {package}")


def has_dali():
    return importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.dali")


def peer(script, *arguments):
    """Each peer gets a process of its own, as they do not import beside TensorFlow."""
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def statuses(*arguments, **options):
    return [file["status"] for file in report("index", *arguments, **options)["files"]]


def test_a_second_run_does_only_what_is_left(shards):
    first = report("index", "data")
    assert first["records"] == 100
    os.unlink(first["files"][1]["index_path"])
    with open(shards[2], "ab") as file:
        file.write(b"cut")
    assert statuses("data", status=1) == ["fresh", "written", "failed"]


def test_a_key(shards):
    assert "3 written" in run("index", "data", "--key", "name").stdout
    assert len(os.listdir("data/.tfrio")) == 6
    assert tfrio.ExampleReader("data").find("name", "n1").tolist() == [34]
    assert "'name'" in refusal("index", "data", "--key", "nmae", status=2)


def test_a_directory_of_their_own(shards):
    assert statuses("data", "--directory", "indexes") == ["written"] * 3
    assert not os.path.exists("data/.tfrio")
    assert tfrio.ExampleReader("data", index="indexes")[34]["id"] == [1]


@pytest.fixture
def text_index(shards):
    return shards[0], report("index", shards[0], "--format", "text")["files"][0]["index_path"]


def assert_theirs_works_here(path, ours):
    assert Path("theirs").read_text() == Path(ours).read_text()
    assert tfrio.ExampleReader(path, index=["theirs"])[-1]["id"] == [99]


@needs("tfrecord")
def test_the_tfrecord_package(text_index):
    script = """
import json, sys, tfrecord
from tfrecord.tools.tfrecord2idx import create_index
create_index(sys.argv[1], "theirs")
halves = [tfrecord.tfrecord_loader(*sys.argv[1:], {"id": "int"}, (i, 2)) for i in range(2)]
print(json.dumps([[int(record["id"][0]) for record in half] for half in halves]))
"""
    assert peer(script, *text_index) == [list(range(0, 51, 3)), list(range(51, 100, 3))]
    assert_theirs_works_here(*text_index)


@pytest.mark.skipif(not has_dali(), reason="needs DALI")
def test_dali(text_index):
    script = """
import json, sys
from nvidia.dali import fn, pipeline_def, tfrecord

@pipeline_def(batch_size=17, num_threads=1, device_id=None)
def second_half():
    features = {"id": tfrecord.FixedLenFeature([], tfrecord.int64, -1)}
    path, index = sys.argv[1:]
    return fn.readers.tfrecord(
        path=path, index_path=index, features=features, shard_id=1, num_shards=2
    )["id"]

print(json.dumps(second_half().run()[0].as_array().tolist()))
"""
    assert peer(script, *text_index) == list(range(51, 100, 3))
    indexer = Path(sys.executable).with_name("tfrecord2idx")
    subprocess.run([sys.executable, indexer, text_index[0], "theirs"], check=True)
    assert_theirs_works_here(*text_index)
