"""Views of every kind of reader, in PyTorch and Grain."""

import pickle

import numpy as np
import pytest

import tfrio
from support import corpus

FEATURES = {"n": tfrio.FixedLenFeature([], np.int64), "ids": tfrio.VarLenFeature(np.int64)}


def doubled(batch):
    return {**batch, "n": batch["n"] * 2}


@pytest.fixture(params=["selection", "map", "concatenation"])
def view(request, tmp_path):
    """A dataset, and its values of "n"."""
    with tfrio.ExampleWriter(tmp_path / "data", FEATURES) as writer:
        writer.write_batch({"n": np.arange(30), "ids": [[n, n] for n in range(30)]})
    reader = tfrio.ExampleReader(tmp_path / "data", FEATURES)
    odd = reader.where(lambda batch: batch["n"] % 2 == 1, keys=["n"])
    if request.param == "selection":
        return odd, list(range(1, 30, 2))
    if request.param == "map":
        return odd.map(doubled)[::-1], list(range(58, 0, -4))
    return tfrio.concatenate([odd[:3], reader.take([8, 0])]), [1, 3, 5, 8, 0]


def test_pytorch(view):
    torch = pytest.importorskip("torch")
    dataset, expected = view
    items = tfrio.torch.TFRecordDataset(dataset)
    assert items[1]["n"] == expected[1]
    loaders = [
        tfrio.torch.DataLoader(dataset, 4),
        tfrio.torch.DataLoader(tfrio.torch.TFRecordDataset(dataset, transform=dict), 4),
        torch.utils.data.DataLoader(items, 4, collate_fn=tfrio.torch.collate, num_workers=1),
    ]
    for batches in map(list, loaders):
        assert torch.cat([batch["n"] for batch in batches]).tolist() == expected
        assert batches[0]["ids"].row_splits.tolist() == [0, 2, 4, 6, 8]


def test_grain(view):
    grain = pytest.importorskip("grain")
    dataset, expected = view
    assert repr(pickle.loads(pickle.dumps(dataset))) == repr(dataset)  # Its checkpoints hold this.
    rows = grain.MapDataset.source(dataset).shuffle(seed=0)
    assert sorted(int(row["n"]) for row in rows) == sorted(expected)


def test_tfds():
    folder = corpus.path("bridge_dataset/1.0.0")
    episodes = tfrio.tfds.DatasetReader(folder, "all", keys=["episode_metadata", "steps/action"])
    first = np.array([episode["steps"]["action"][0, 0] for episode in episodes])
    seen = []

    def moves_far(batch):
        seen.append({name: sorted(inner) for name, inner in batch.items()})
        return batch["steps"]["action"].to_dense()[:, 0, 0] > np.median(first)

    far = episodes.where(moves_far, keys=["steps/action", "steps/reward"])
    assert seen[0] == {"steps": ["action", "reward"]} and type(far) is type(episodes)
    assert far.indices.tolist() == np.flatnonzero(first > np.median(first)).tolist() != []
    (batch,) = tfrio.Loader(far, len(far), shuffle_files=1)
    assert sorted(batch["steps"]["action"].to_dense()[:, 0, 0]) == sorted(first[far.indices])
    by = "episode_metadata/file_path"
    parts, mapped = (one.split([0.5, 0.5], by=by) for one in (episodes, episodes.map(dict)))
    assert [p.indices.tolist() for p in parts] == [p.indices.tolist() for p in mapped]
    assert sum(map(len, parts)) == len(episodes)
