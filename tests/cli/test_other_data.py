"""Other messages than Examples, and folders that have metadata."""

import json
import os
from pathlib import Path

import pytest

import tfrio
from support import corpus, frames
from support.command import in_process
from support.wire import nest

EXAMPLE = tfrio.serialize_example({"a": 1})
MESSAGES = {
    "ranking list": nest(1, EXAMPLE) * 3 + nest(2, tfrio.serialize_example({"query": "hat"})),
    "other message": nest(3, b"text"),
    "more than an Example": EXAMPLE + nest(3, b"text"),
    "another kind of list": nest(1, nest(1, nest(1, b"a"), nest(2, nest(4, b"text")))),
}


@pytest.mark.parametrize("message", MESSAGES.values(), ids=MESSAGES)
def test_another_message_is_kept_or_refused(message):
    frames.write("a", [EXAMPLE, message])
    in_process("convert", "a", "a.jsonl")
    in_process("convert", "a.jsonl", "back")
    assert list(tfrio.RecordReader("back")) == [EXAMPLE, message]
    assert " an Example" in in_process("get", 1, "a").stdout
    for name in ("a.csv", "a.npz", "a.parquet"):
        assert "file a, record 1" in in_process("convert", "a", name, status=1).output


def test_keys_takes_features_from_a_larger_message():
    frames.write("a", [MESSAGES["more than an Example"]])
    in_process("convert", "a", "a.csv", "--keys", "a")
    assert Path("a.csv").read_text() == "a\n1\n"


def older_folder(train, test):
    """Its shards have one record each, whatever the metadata lists."""
    for split, shards in ("train", 2), ("test", 1):
        with tfrio.ExampleWriter(f"d/demo-{split}.tfrecord", shards=shards) as writer:
            writer.write_batch({"text": ["a"] * shards})
    splits = [{"name": "train", "shardLengths": train}, {"name": "test", "shardLengths": test}]
    Path("d/dataset_info.json").write_text(json.dumps({"name": "demo", "splits": splits}))


def faulty(*paths, status=1):
    files = json.loads(in_process("verify", *paths, "--json", status=status).stdout)["files"]
    return [file["path"] for file in files if file["faults"]]


def test_info_describes_the_shards_of_an_older_folder():
    older_folder(["1", "1"], ["1"])
    assert "'text': tfrio.FixedLenFeature" in in_process("info", "d").stdout
    assert faulty("d", status=0) == []


@pytest.mark.parametrize("path", ["d", "d/", "d/*train*", "d/demo-train.tfrecord@2"])
def test_a_shard_is_held_to_its_count(path):
    older_folder(["1", "5"], ["1"])
    assert faulty(path) == ["d/demo-train.tfrecord-00001-of-00002"]
    assert "1 record, but its metadata lists 5" in in_process("verify", path, status=1).stdout


def test_a_folder_is_held_to_its_shards():
    older_folder(["1", "1"], ["1"])
    os.remove(name := "d/demo-test.tfrecord-00000-of-00001")
    assert faulty("d") == faulty("d/") == [name]
    assert faulty("d/*train*", status=0) == []


def test_metadata_of_another_tool_is_no_fault():
    older_folder([], [])
    Path("d/dataset_info.json").write_text('{"splits": {"train": {}}}')
    assert "not held to their metadata" in in_process("verify", "d").output


def test_a_real_folder_agrees_with_its_metadata():
    assert faulty(corpus.path("bridge_dataset/1.0.0"), status=0) == []
