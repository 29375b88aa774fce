"""`TFRecordDataset`, `collate` and `to_torch`, in PyTorch's own loader."""

import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader as StockLoader
from torch.utils.data import Subset, default_collate

import tfrio
from support import frames
from support.training import (
    EVERY_KIND,
    FEATURES,
    PADDED,
    double_x,
    flat,
    ids,
    plain,
    write_every_kind,
    write_ids,
)
from tfrio.torch import TFRecordDataset, collate, to_torch

SPECS = {
    "spec": EVERY_KIND,
    "one read": {key: spec for key, spec in EVERY_KIND.items() if key != "clips"},
    "padded": PADDED,
    "keys": ["id", "tags", "words"],
    "none": None,
}
FIXED = {**FEATURES, "name": EVERY_KIND["name"]}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_every_kind(tmp_path_factory.mktemp("torch") / "data", range(30))


@pytest.mark.parametrize("spec", SPECS)
def test_a_batched_read_gives_the_records_of_single_reads(path, spec):
    dataset, reader = TFRecordDataset(path, SPECS[spec]), tfrio.ExampleReader(path, SPECS[spec])
    indices = [7, 0, 29, 7, -2, 12]
    expected = [plain(reader[index]) for index in indices]
    assert [plain(dataset[index]) for index in indices] == expected
    records = dataset.__getitems__(indices)
    assert (len(records), plain(records[0])) == (6, expected[0])
    assert plain(list(records)) == expected
    for record in records[:2]:
        assert {k: type(v) for k, v in record.items()} == {k: type(v) for k, v in reader[7].items()}
    assert list(dataset.__getitems__([])) == []


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("indices", [[5], [1, 13], [0, 12], range(30)], ids=str)
def test_collate_gives_the_readers_batch_whatever_the_lengths(path, spec, indices):
    expected = plain(to_torch(tfrio.ExampleReader(path, SPECS[spec]).read(indices)))
    for transform in (None, dict):
        dataset = TFRecordDataset(path, SPECS[spec], transform=transform)
        assert plain(collate(dataset.__getitems__(indices))) == expected
        records = pickle.loads(pickle.dumps([dataset[index] for index in indices]))
        assert plain(collate(records)) == expected


def test_collate_with_no_spec_fills_in_keys_that_a_record_lacks(tmp_path):
    records = [tfrio.serialize_example(values) for values in ({"a": 1}, {"b": [b"x", b"y"]})]
    path = frames.write(tmp_path / "data", records)
    (batch,) = StockLoader(TFRecordDataset(path), 2, collate_fn=collate)
    assert plain(batch) == plain(to_torch(tfrio.ExampleReader(path).read([0, 1])))


def test_collate_goes_by_shapes_for_what_a_transform_made(path):
    def transform(record):
        n = int(record["id"])
        return {
            "tags": np.resize(record["tags"], 2),
            "uneven": torch.ones(n),
            "images": np.zeros((n, n)),
            "pair": (n, "text"),
            "nested": to_torch(record["nested"]),
        }

    batch = collate(TFRecordDataset(path, EVERY_KIND, transform=transform).__getitems__([1, 2]))
    assert batch["tags"].tolist() == [[1, 1], [2, 3]]
    assert batch["uneven"].row_splits.tolist() == [0, 1, 3]
    assert [image.shape for image in batch["images"]] == [(1, 1), (2, 2)]
    assert (batch["pair"][0].tolist(), batch["pair"][1]) == ([1, 2], ["text", "text"])
    expected = to_torch(tfrio.ExampleReader(path, EVERY_KIND).read([1, 2]))
    assert plain(batch["nested"]) == plain(expected["nested"])
    with pytest.raises(ValueError, match="only 1 of a batch's 2 records have 'b'"):
        collate([{"a": 1}, {"a": 2, "b": 3}])


@pytest.mark.parametrize("transform", [None, double_x])
def test_the_default_collate_gives_what_it_gives_for_plain_dicts(path, transform):
    dataset = TFRecordDataset(path, FIXED, transform=transform)
    expected = default_collate([dict(dataset[index]) for index in (4, 9, 2)])
    (batch,) = StockLoader(Subset(dataset, [4, 9, 2]), 3)
    assert type(batch) is dict
    assert plain(batch) == plain(expected)


def test_a_batch_that_nobody_looks_into_is_not_taken_apart(path):
    records = TFRecordDataset(path, FIXED).__getitems__([1, 2, 3])
    assert np.shares_memory(default_collate(records)["x"].numpy(), records[2]["x"])


@pytest.mark.parametrize("finish", [collate, default_collate])
def test_changes_that_a_collate_function_makes_to_records_are_kept(path, finish):
    def replace_first(records):
        records[0]["id"] = np.array(-1)

    def write_first(records):
        records[0]["x"][0] = -1

    def sort(records):
        records.sort(key=lambda record: -record["id"])

    def replace_all(records):
        for record in records:
            record["id"] += 10

    dataset = TFRecordDataset(path, FIXED)
    for change in (replace_first, write_first, sort, replace_all, lambda records: records.pop()):
        lazy, eager = dataset.__getitems__([1, 2, 3]), [dataset[index] for index in (1, 2, 3)]
        change(lazy)
        change(eager)
        assert plain(finish(lazy)) == plain(finish(eager))


def test_a_subclass_keeps_its_getitem(path):
    class Labels(TFRecordDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)["id"] + 100

    for make_loader in (StockLoader, tfrio.torch.DataLoader):
        assert next(iter(make_loader(Labels(path, FEATURES), 2))).tolist() == [100, 101]


def test_more_workers_than_files(tmp_path):
    dataset = TFRecordDataset(write_ids(tmp_path, 41), FEATURES)
    assert sorted(flat(ids(StockLoader(dataset, 4, True, num_workers=2)))) == list(range(41))


@pytest.mark.parametrize("features", [FEATURES, None])
def test_a_damaged_record_raises_or_is_skipped(tmp_path, features):
    (path,) = write_ids(tmp_path, 4)
    path.write_bytes(frames.flip_bit(path.read_bytes(), 15))
    with pytest.raises(tfrio.CorruptRecordError):
        TFRecordDataset(path, features).__getitems__([1, 0])
    with pytest.warns(UserWarning):
        assert len(TFRecordDataset(path, features, on_error="skip").__getitems__([1, 0, 2])) == 2


def test_mapped_memory_is_never_exposed(path):
    features = {**FEATURES, "name": tfrio.FixedLenFeature([], memoryview)}
    viewing = tfrio.ExampleReader(path, features, copy=False)
    records = [
        to_torch(viewing[3]),
        TFRecordDataset(viewing)[3],
        TFRecordDataset(path, features, copy=False)[3],
    ]
    for record in records:
        torch.as_tensor(record["x"]).zero_()
        assert type(record["name"]) is bytes
    assert viewing[3]["x"].tolist() == [3, 0.5]
    with pytest.raises(TypeError, match="its own features"):
        TFRecordDataset(viewing, features)


def test_to_torch_shares_memory(path):
    batch = tfrio.ExampleReader(path, EVERY_KIND).read(range(8))
    tensors = to_torch(batch)
    assert tensors["x"].data_ptr() == batch["x"].ctypes.data
    assert tensors["tags"].values.data_ptr() == batch["tags"].values.ctypes.data
    assert tensors["cells"]._values().data_ptr() == batch["cells"].values.ctypes.data
    assert tensors["cells"].to_dense().tolist() == batch["cells"].to_dense().tolist()
    assert tensors["name"] == [b"n%d\0" % n for n in range(8)]


def test_to_torch_copies_what_pytorch_cannot_share():
    numbers = np.arange(4, dtype=np.float32)
    unaligned = np.frombuffer(bytearray(b"\0" + numbers.tobytes()), np.float32, offset=1)
    for array in (numbers[::-1], numbers.astype(">f4"), unaligned, np.float32(2)):
        assert to_torch(array).tolist() == array.tolist()
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    assert torch.equal(to_torch(numbers.astype(bfloat16)), torch.arange(4, dtype=torch.bfloat16))


def test_a_sparse_index_outside_its_shape_is_refused():
    with pytest.raises((RuntimeError, ValueError), match=r"size|outside"):
        to_torch(tfrio.Sparse(np.array([[0, 99]]), np.ones(1), (1, 4)))


def test_ragged_feeds_embedding_bag_and_moves(path):
    batch = to_torch(tfrio.ExampleReader(path, EVERY_KIND).read([0, 1, 2, 3]))
    bag = torch.nn.EmbeddingBag.from_pretrained(torch.arange(10.0)[:, None], mode="sum")
    assert bag(batch["tags"].values, batch["tags"].offsets).ravel().tolist() == [0, 1, 5, 12]
    moved = batch["nested"].to("meta", torch.float16)
    assert (moved.values.values.dtype, moved.values.values.device.type) == (torch.float16, "meta")
    assert (moved.row_splits.dtype, moved.row_splits.device.type) == (torch.int64, "meta")
    assert batch["words"].to("meta").values == batch["words"].values
