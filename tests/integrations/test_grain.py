"""Readers are sources for Grain as they are."""

import pickle

import numpy as np
import pytest

import tfrio
from tfrio.tfds import DatasetReader

grain = pytest.importorskip("grain")
FEATURES = {"n": tfrio.FixedLenFeature([], np.int64)}


@pytest.fixture(scope="module", autouse=True)
def absl_flags():
    """Grain's workers read flags, which only `absl.app.run` would have parsed."""
    pytest.importorskip("absl.flags").FLAGS.mark_as_parsed()


@pytest.fixture
def shards(tmp_path):
    with tfrio.ExampleWriter(tmp_path / "data", FEATURES, shards=3) as writer:
        writer.write_batch({"n": np.arange(60)})
    return f"{tmp_path}/data@3"


def numbers(batches):
    return [batch["n"].tolist() for batch in batches]


def assert_resumes(make_iterator):
    first = make_iterator()
    head = numbers(next(first) for _ in range(5))
    state = pickle.loads(pickle.dumps(first.get_state()))
    rest = numbers(first)
    assert (
        sorted(np.concatenate(head + rest)) == list(range(60)) != list(np.concatenate(head + rest))
    )
    second = make_iterator()
    second.set_state(state)
    assert numbers(second) == rest


@pytest.mark.parametrize("workers", [0, 2])
def test_map_dataset_resumes(shards, workers):
    def make_iterator():
        source = grain.MapDataset.source(tfrio.ExampleReader(shards, FEATURES))
        dataset = source.shuffle(seed=1).batch(5).to_iter_dataset()
        return iter(dataset.mp_prefetch(grain.MultiprocessingOptions(num_workers=workers)))

    assert_resumes(make_iterator)


def test_data_loader_checks_the_source_on_resume(shards):
    def make_iterator(part=slice(None)):
        sampler = grain.samplers.IndexSampler(60, shuffle=True, seed=1, num_epochs=1)
        source = tfrio.ExampleReader(shards, FEATURES)[part]
        operations = [grain.transforms.Batch(5)]
        return iter(grain.DataLoader(data_source=source, sampler=sampler, operations=operations))

    assert_resumes(make_iterator)
    with pytest.raises(ValueError, match=r"(?i)data ?source"):
        make_iterator(slice(None, None, -1)).set_state(make_iterator().get_state())


def test_raw_records(shards):
    reader = tfrio.RecordReader(shards)
    assert list(grain.MapDataset.source(reader)[::7]) == list(reader)[::7]


def test_episodes_in_a_worker(built):
    reader = DatasetReader(built("rlds"), keys=["episode_id", "steps/observation/jpeg"])
    dataset = grain.MapDataset.source(reader).to_iter_dataset()
    episodes = list(dataset.mp_prefetch(grain.MultiprocessingOptions(num_workers=1)))
    np.testing.assert_equal(episodes, list(reader))
