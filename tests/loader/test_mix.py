import itertools

import numpy as np
import pytest

import tfrio
from support import frames
from support.training import (
    FEATURES,
    PADDED,
    Numbers,
    all_ranks,
    flat,
    global_steps,
    ids,
    plain,
    write_every_kind,
    write_ids,
)


def drawn(source, epochs, **options):
    loader = tfrio.Loader(source, 64, **options)
    return np.concatenate([batch for _ in range(epochs) for batch in loader])


@pytest.mark.parametrize("seed", range(20))
def test_every_stretch_follows_the_weights_and_every_pass_is_whole(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 60, size=rng.integers(1, 9))
    weights = rng.random(len(sizes)) ** 3 * 10.0 ** rng.integers(-9, 9)
    sources = [Numbers(size // 2, size - size // 2, first=100 * n) for n, size in enumerate(sizes)]
    options = {"shuffle_files": 1} if seed % 2 else {"shuffle": True}
    records = drawn(tfrio.mix(sources, weights, length=101), 12, **options)
    for n, size in enumerate(sizes):
        ideal = np.arange(1, len(records) + 1) * weights[n] / weights.sum()
        assert np.abs(np.cumsum(records // 100 == n) - ideal).max() <= 1.5
        own = records[records // 100 == n] % 100
        for start in range(0, len(own), size):
            assert len(set(own[start : start + size])) == len(own[start : start + size])


def test_a_source_of_low_weight_is_seen_whole_and_then_reshuffled():
    mixed = tfrio.mix([Numbers(1000), Numbers(20, first=5000)], [0.99, 0.01], length=100)
    records = drawn(mixed, 40, shuffle=True)
    first, second = records[records >= 5000].reshape(2, 20).tolist()
    assert sorted(first) == sorted(second) == list(range(5000, 5020))
    assert sorted(first) != first != second


def test_sources_of_one_size_are_shuffled_differently():
    mixed = tfrio.mix([Numbers(50), Numbers(50)], [1, 1], length=100)
    records = drawn(mixed, 1, shuffle=True)
    assert records[::2].tolist() != records[1::2].tolist()


def test_a_weight_of_zero_is_never_drawn():
    sources = [Numbers(0), Numbers(5, first=10), Numbers(5), Numbers(5)]
    mixed = tfrio.mix(sources, [0, 2, 0, 0], length=7)
    assert drawn(mixed, 1).tolist() == [10, 11, 12, 13, 14, 10, 11]


def test_ranks_share_one_order_also_far_into_training():
    mixed = tfrio.mix([Numbers(10**9), Numbers(9, first=-9)], [2, 1], length=600)
    loaders = [tfrio.Loader(mixed, 30, shuffle=True), *all_ranks(mixed, 7, 3, shuffle=True)]
    for loader in loaders:
        loader.set_epoch(10**9)
    order = flat(ids(loaders[0]))
    steps = [sorted(order[start : start + 21]) for start in range(0, 600, 21)]
    assert [sorted(step) for step in global_steps(loaders[1:])] == steps
    assert sum(record < 0 for record in order) == 200


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    ("weights", "ranks", "batch_size"), [([1] * 32, 8, 4), ([1, 1], 2, 1), ([1, 3, 4], 4, 2)]
)
def test_each_rank_sees_every_source_in_its_weight(weights, ranks, batch_size, shuffle):
    sources = [Numbers(100, first=100 * n) for n in range(len(weights))]
    mixed = tfrio.mix(sources, weights, length=500 * ranks * batch_size)
    for loader in all_ranks(mixed, batch_size, ranks, shuffle=shuffle):
        counts = np.bincount(np.concatenate(list(loader)) // 100, minlength=len(weights))
        expected = 500 * batch_size * np.array(weights) / sum(weights)
        assert (abs(counts - expected) < 4.5 * expected**0.5).all()


def test_a_rank_of_a_mix_resumes_with_the_same_records():
    mixed = tfrio.mix([Numbers(50), Numbers(50, first=50)], [1, 1], length=47)
    unbroken, resumed = (tfrio.Loader(mixed, 3, rank=1, world_size=3) for _ in range(2))
    resumed.load_state_dict(resumed.state_dict() | {"position": 18})
    assert ids(resumed) + ids(resumed) == (ids(unbroken) + ids(unbroken))[2:]


@pytest.mark.parametrize("features", [PADDED, ["id", "tags"], None], ids=["spec", "keys", "none"])
def test_a_mixed_batch_equals_one_read_of_the_same_records(tmp_path, features):
    paths = [write_every_kind(tmp_path / str(n), range(10 * n, 10 * n + 10)) for n in range(3)]
    whole = tfrio.ExampleReader(paths, features)
    mixed = tfrio.mix([tfrio.ExampleReader(p, features) for p in paths], [3, 2, 1], length=50)
    for batch in tfrio.Loader(mixed, 5, shuffle=True):
        numbers = getattr(batch["id"], "values", batch["id"])
        assert plain(batch) == plain(whole.read(numbers))


def test_with_no_spec_a_key_of_one_source_is_empty_in_the_other(tmp_path):
    readers = [
        tfrio.ExampleReader(frames.write(tmp_path / key, [tfrio.serialize_example({key: value})]))
        for key, value in {"a": 1.5, "b": b"z"}.items()
    ]
    (batch,) = tfrio.Loader(tfrio.mix(readers, [1, 1], length=2), 2)
    assert batch["a"].values.tolist() == [1.5]
    assert (batch["a"].lengths.tolist(), batch["b"].lengths.tolist()) == ([1, 0], [0, 1])


def test_raw_records_mix_and_a_skipped_one_shortens_its_batch(tmp_path):
    (tmp_path / "a").write_bytes(frames.flip_bit(frames.framed([b"a0", b"a1"]), 12))
    frames.write(tmp_path / "b", [b"b0", b"b1"])
    readers = [tfrio.RecordReader(tmp_path / name, on_error="skip") for name in "ab"]
    loader = tfrio.Loader(tfrio.mix(readers, [1, 1], length=4), 2, repeat=True)
    with pytest.warns(UserWarning), loader:
        assert list(itertools.islice(loader, 2)) == [[b"b0"], [b"a1", b"b1"]]


def test_sources_with_different_specs_are_refused(tmp_path):
    paths = write_ids(tmp_path, 5)
    others = {
        "'id' is tfrio.FixedLenFeature.* in one and tfrio.VarLenFeature": FEATURES
        | {"id": tfrio.VarLenFeature(np.int64)},
        "'x' is .* and absent": {"id": FEATURES["id"]},
        "only one of them has features": None,
        "no spec": ["x", "id"],
    }
    for message, features in others.items():
        readers = [tfrio.ExampleReader(paths, spec) for spec in (FEATURES, FEATURES, features)]
        with pytest.raises(ValueError, match=f"sources 0 and 2 have different specs: .*{message}"):
            tfrio.mix(readers, [1, 1, 1], length=5)
    with pytest.raises(ValueError, match="different specs"):
        tfrio.mix([tfrio.ExampleReader(paths), tfrio.RecordReader(paths)], [1, 1], length=5)
    with pytest.raises(ValueError, match=r"'n' is int64\[\] in one and float64\[\]"):
        tfrio.mix([{"n": np.arange(3)}, {"n": np.zeros(3)}], [1, 1], length=5)


@pytest.mark.parametrize(
    ("sources", "weights", "length", "message"),
    [
        ([Numbers(3)], [1, 2], 5, "1 sources but 2 weights"),
        ([Numbers(3)] * 2, [1, -1], 5, "not negative"),
        ([Numbers(3)] * 2, [1, np.nan], 5, "finite"),
        ([Numbers(3)] * 2, [0, 0], 5, "not all zero"),
        ([], [], 5, "not all zero"),
        ([Numbers(3), Numbers(0)], [1, 1], 5, "source 1 has no records"),
        ([Numbers(3)], [1], 0, "length must be at least 1"),
        ([tfrio.mix([Numbers(3)], [1], length=3)], [1], 5, "source 0 is a mix"),
        (Numbers(3), [1], 5, "a list of sources"),
    ],
)
def test_bad_arguments_are_refused(sources, weights, length, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tfrio.mix(sources, weights, length=length)


def test_groups_are_refused():
    with pytest.raises(ValueError, match="cannot be used with a mix"):
        tfrio.Loader(tfrio.mix([Numbers(8)], [1], length=8), 2, shuffle=True, groups=2)


@pytest.mark.parametrize("seed", range(20))
def test_sources_that_are_read_apart_give_the_rows_of_one_table(seed):
    """The core interleaves plain arrays, and Python the rest."""
    rng = np.random.default_rng(seed)
    n = np.arange(30)
    columns = {
        "name": [b"%d" % i for i in n],
        "byte": n.astype(np.uint8),
        "single": n.astype(np.float32),
        "ragged": tfrio.Ragged(np.arange(60), np.arange(0, 61, 2)),
        "id": n,
        "swapped": n.astype(">i2"),
        "nothing": np.zeros((30, 0)),
        "wide": rng.random((30, 3, 500)),
        "text": n.astype("U2"),
        "objects": n.astype(object),
        "nested": {"odd": n % 2 == 1},
    }
    if seed % 2:
        columns = {key: columns[key] for key in ("id", "single", "wide")}

    def strided(batch):
        return {key: batch[key] for key in reversed(batch)} | {"id": batch["id"].repeat(2)[::2]}

    table = tfrio.concatenate([columns])
    parts = [table[:7].map(dict), table[7:8].map(strided if seed % 3 else dict), table[8:]]
    rows = rng.permutation([0, *rng.integers(30, size=rng.integers(40))])
    batch, expected = tfrio.concatenate(parts).read(rows), table.read(rows)
    if "swapped" in batch:
        expected["swapped"] = expected["swapped"].astype(batch["swapped"].dtype)
    assert (plain(batch), list(batch)) == (plain(expected), list(expected))
    assert batch["wide"].flags.writeable


@pytest.mark.parametrize(
    "other", [{"n": np.zeros(2, np.int32)}, {"n": np.zeros((2, 1))}, {"m": np.zeros(2)}], ids=str
)
def test_maps_that_disagree_are_refused_by_key(other):
    table = tfrio.concatenate([{"n": np.zeros(2)}])
    mixed = tfrio.mix([table.map(dict), table.map(lambda _: other)], [1, 1], length=4)
    with pytest.raises(ValueError, match="the values of 'n' do not match"):
        list(tfrio.Loader(mixed, 4))
