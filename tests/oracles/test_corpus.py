"""Real files, against what TensorFlow and protobuf read in them."""

import hashlib

import numpy as np
import pytest

import tfrio
from support import corpus
from support.arrays import DTYPES, flatten

pytestmark = corpus.needs_corpus
WITH_FEATURES = corpus.names("example", "sequence")


def summarise(items):
    """The count and hash of each key's values, over records or batches."""
    columns = {}
    for item in items:
        for key, value in item.items():
            value = np.array([value], object) if isinstance(value, bytes) else flatten(value)
            if len(value):
                columns.setdefault(key, []).append(value)
    summary = {}
    for key, parts in columns.items():
        values = np.concatenate(parts)
        if values.dtype == object:
            summary[key] = ["bytes_list", len(values), corpus.hash_bytes(values)]
        else:
            kind = {"float32": "float_list", "int64": "int64_list"}[values.dtype.name]
            summary[key] = [kind, len(values), hashlib.sha256(values.tobytes()).hexdigest()]
    return summary


def expected_values(name):
    return {key: found for key, found in corpus.expected()[name]["features"].items() if found[1]}


@pytest.mark.parametrize("name", corpus.names())
@pytest.mark.parametrize("io", ["mmap", "pread"])
def test_payloads(name, io, tmp_path):
    expected = corpus.expected()[name]
    with tfrio.RecordReader(corpus.path(name), io=io, cache_dir=tmp_path) as reader:
        streamed = [payload for payload in reader]  # noqa: C416 (`list` would ask for the length)
        assert corpus.hash_bytes(streamed) == expected["sha256"]
        assert [payload for batch in reader.batches(7) for payload in batch] == streamed
        assert len(reader) == expected["records"]
        assert list(reader.read(range(len(reader))[::-1])) == streamed[::-1]
        assert reader[-1] == streamed[-1]


@pytest.mark.parametrize("name", WITH_FEATURES)
def test_values_with_no_spec(name):
    with tfrio.ExampleReader(corpus.path(name)) as reader:
        assert summarise(reader) == expected_values(name)
        assert summarise(reader.batches(16)) == expected_values(name)


@pytest.mark.parametrize("name", corpus.names("example"))
@pytest.mark.parametrize("copy", [True, False])
def test_values_with_a_spec(name, copy):
    expected = expected_values(name)
    kinds = {key: found[0].removesuffix("_list") for key, found in expected.items()}
    features = {key: tfrio.VarLenFeature(DTYPES[kind]) for key, kind in kinds.items()}
    with tfrio.ExampleReader(corpus.path(name), features, copy=copy) as reader:
        assert summarise(reader) == expected
        assert summarise(reader.batches(16)) == expected


@pytest.mark.parametrize("name", WITH_FEATURES)
def test_inferred_specs_read_the_file_and_write_it_again(name, tmp_path):
    features = tfrio.infer_features(corpus.path(name), sample=None)
    assert set(features) >= set(expected_values(name))
    # Decoded images would be stored anew as PNG, which the hashes cannot check.
    features = {key: spec for key, spec in features.items() if "ImageFeature" not in repr(spec)}
    with tfrio.ExampleWriter(tmp_path / "copy", features) as writer:
        for batch in tfrio.ExampleReader(corpus.path(name), features).batches(16):
            writer.write_batch(batch)
    expected = {key: found for key, found in expected_values(name).items() if key in features}
    assert summarise(tfrio.ExampleReader(tmp_path / "copy")) == expected


def test_the_frames_of_real_episodes_are_recognised_and_decoded():
    path = corpus.path("bridge_dataset/1.0.0/bridge_dataset-val.tfrecord-00000-of-00001")
    key = "steps/observation/image_0"
    spec = tfrio.infer_features(path)[key]
    assert isinstance(spec, tfrio.RepeatedFeature)
    frames = tfrio.ExampleReader(path, {key: spec})[0][key]
    assert (frames.shape, frames.dtype) == ((10, *spec.spec.shape), np.uint8)


@pytest.mark.parametrize("name", corpus.names("other"))
def test_another_protobuf_is_not_read_as_examples(name):
    with pytest.raises(tfrio.ParseError, match="RecordReader"):
        next(iter(tfrio.ExampleReader(corpus.path(name))))
    with pytest.raises(tfrio.ParseError, match="RecordReader"):
        tfrio.infer_features(corpus.path(name))


def test_a_folder_of_shards_reads_as_one():
    shards = [name for name in corpus.names() if name.startswith("iris/")]
    payloads = [payload for name in shards for payload in tfrio.RecordReader(corpus.path(name))]
    assert list(tfrio.RecordReader(corpus.path("iris"))) == payloads
