"""A missing value is refused or left out. It never becomes data, and never changes other values."""

import collections
import copy
import io
import pickle

import numpy as np
import pytest

import tfrio
from support.wire import example, feature_lists, floats, ints, strings

pa, pd, pl = map(pytest.importorskip, ["pyarrow", "pandas", "polars"])

Ragged = tfrio.RaggedFeature
LARGE = 2**53 + 1  # No float holds it.


def masked(values):
    return np.ma.array([value or 0 for value in values], mask=[value is None for value in values])


# Each holds a list of numbers and None.
CONTAINERS = {
    "list": list,
    "objects": lambda values: np.array(values, object),
    "masked": masked,
    "masked items": lambda values: [np.ma.masked if v is None else v for v in values],
    "arrow": pa.array,
    "arrow chunks": lambda values: pa.chunked_array([pa.array(values)]),
    "arrow dictionary": lambda values: pa.array(values).dictionary_encode(),
    "polars": pl.Series,
    "pandas": lambda values: pd.Series(pd.array(values)),
    "pandas array": pd.array,
    "pandas categories": lambda values: pd.Series(pd.array(values), dtype="category"),
    "pandas arrow": lambda values: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values))),
    "pandas objects": lambda values: pd.Series(values, dtype=object),
}
# Each holds two such lists of one length.
NESTED = {
    **{
        f"list of {name}": lambda r, make=make: [*map(make, r)] for name, make in CONTAINERS.items()
    },
    "deque of masked": lambda rows: collections.deque(map(masked, rows)),
    "masked": lambda rows: np.ma.stack([*map(masked, rows)]),
    "arrow": pa.array,
    "arrow fixed": lambda rows: pa.FixedSizeListArray.from_arrays(
        pa.array([*rows[0], *rows[1]]), 3
    ),
    "polars": pl.Series,
    "pandas arrow": lambda rows: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(rows))),
    "arrow table": lambda rows: pa.table([*map(list, zip(*rows, strict=True))], list("abc")),
    "polars frame": lambda rows: pl.DataFrame(rows, orient="row"),
    "pandas frame": lambda rows: pd.DataFrame(rows, dtype="Float32"),
}
SPECS_OF_MATRICES = [
    None,
    tfrio.FixedLenFeature([2, 3], np.float32, 0),
    tfrio.VarLenFeature(np.float32),
    tfrio.FixedLenSequenceFeature([3], np.float32, True),
    Ragged(np.float32, None, [Ragged.RowLengths("n")]),
    tfrio.TensorFeature(),
    tfrio.TensorFeature(np.float32),
    tfrio.RawFeature(np.float32, [2, 3]),
    tfrio.RawFeature(np.int16, [2, 3], divisor=10),
    tfrio.RepeatedFeature(tfrio.RawFeature(np.float32)),
    tfrio.FeatureList(tfrio.VarLenFeature(np.float32)),
    tfrio.FeatureList(tfrio.TensorFeature()),
]


def written(batch, features=None):
    file = io.BytesIO()
    with tfrio.ExampleWriter(file, features) as writer:
        writer.write_batch(batch)
    return list(tfrio.RecordReader(io.BytesIO(file.getvalue())))


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_missing_row_is_left_out_and_its_neighbours_stay(name):
    rng = np.random.default_rng(0)
    for _ in range(20):
        feature, dtype, pool = [
            (ints, np.int64, [LARGE, -3, 7]),
            (floats, np.float32, [0.5, -2.25]),
        ][rng.integers(2)]
        values = [pool[i] for i in rng.integers(len(pool), size=rng.integers(1, 5))]
        for _ in range(rng.integers(1, 3)):
            values.insert(rng.integers(len(values) + 1), None)
        spec = [None, {"k": tfrio.FixedLenFeature([], dtype, 0)}][rng.integers(2)]
        batch = {"k": CONTAINERS[name](values)}
        if name.startswith("masked"):
            with pytest.raises(TypeError, match="'k': a mask"):
                written(batch, spec)
        else:
            expected = [b"" if v is None else example(k=feature(v)) for v in values]
            assert written(batch, spec) == expected
        with pytest.raises((TypeError, ValueError), match="'k'"):
            written(batch, {"k": tfrio.FixedLenFeature([], dtype)})


@pytest.mark.parametrize("name", NESTED)
def test_a_hole_inside_a_value_is_refused(name):
    rng = np.random.default_rng(0)
    for spec in SPECS_OF_MATRICES:
        rows = (rng.integers(1, 9, (2, 3)) + 0.5).tolist()
        rows[rng.integers(2)][rng.integers(3)] = None
        value, features = NESTED[name](rows), spec and {"k": spec}
        with pytest.raises((TypeError, ValueError), match="'k'"):
            tfrio.serialize_example({"k": value}, features)
        with pytest.raises((TypeError, ValueError), match="'k'"):
            written({"k": [value, value]}, features)
    for features in None, {"k": Ragged(np.float32)}, {"k": tfrio.TensorFeature()}:
        with pytest.raises((TypeError, ValueError), match="'k'"):
            written({"k": value}, features)
    with pytest.raises((TypeError, ValueError)):
        tfrio.serialize_tensor(value)


@pytest.mark.parametrize("make", [np.ma.array, pa.array, pl.Series, pd.Series])
def test_a_nan_is_a_value(make):
    value = make([0.5, np.nan])
    assert tfrio.serialize_example({"k": value}) == example(k=floats(0.5, np.nan))
    assert written({"k": value}) == [example(k=floats(0.5)), example(k=floats(np.nan))]


HOLED = masked([0, None, 2])
POINT = np.dtype([("x", "f4"), ("y", "f4")])


@pytest.mark.parametrize(
    "use",
    [
        lambda: tfrio.Loader({"k": HOLED}, 3),
        lambda: tfrio.Loader({"k": pl.Series([1, None])}, 3),
        lambda: tfrio.Ragged([HOLED], [0, 1]),
        lambda: tfrio.Ragged([1, 2], HOLED),
        lambda: tfrio.Sparse(HOLED, [1, 2, 3], [5]),
        lambda: tfrio.Sparse([0, 1], pl.Series([1, None]), [5]),
        lambda: tfrio.FixedLenFeature([2], np.float32, pa.array([1, None])),
        lambda: tfrio.serialize_example({"k": [(1, None)]}, {"k": tfrio.RawFeature(POINT)}),
        lambda: tfrio.serialize_example(
            {"k": np.ma.array(np.zeros(1, POINT), mask=[(0, 1)])}, {"k": tfrio.RawFeature(POINT)}
        ),
    ],
)
def test_other_ways_in_refuse_holes(use):
    with pytest.raises(TypeError, match=r"mask|None"):
        use()


def test_an_empty_array_does_not_make_floats_of_its_neighbours():
    assert written({"k": [np.array([]), [LARGE]]}) == [example(k=ints()), example(k=ints(LARGE))]


@pytest.mark.parametrize("spec", [Ragged(np.int64), tfrio.SparseFeature("i", "k", np.int64, 4)])
def test_none_leaves_out_the_keys_of_a_nested_feature(spec):
    assert tfrio.serialize_example({"k": None}, {"k": spec}) == b""


KEPT = {
    "a": tfrio.VarLenFeature(np.int64),
    "b": Ragged(np.float32),
    "c": tfrio.RepeatedFeature(tfrio.RawFeature(np.uint8, [1])),
    "s": tfrio.FeatureList(tfrio.FixedLenFeature([], np.int64), allow_missing=True),
}


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("features", [None, KEPT], ids=["no spec", "spec"])
def test_an_absent_key_stays_absent_and_an_empty_one_empty(seed, features):
    rng = np.random.default_rng(seed)

    def record(counts):
        makers = {"a": (ints, 1), "b": (floats, 0.5), "c": (strings, b"x")}
        context = {
            k: make(*[v] * n)
            for (k, (make, v)), n in zip(makers.items(), counts, strict=False)
            if n >= 0
        }
        return example(**context) * bool(context) + (
            feature_lists(s=[ints(4)] * counts[3]) * (counts[3] >= 0)
        )

    records = [record([1] * 4), *map(record, rng.integers(-1, 3, (12, 4)).tolist())]
    batch = tfrio.parse_example(records, features)
    for same in batch, copy.deepcopy(batch), pickle.loads(pickle.dumps(batch)):
        assert written(same, features) == records
    for rows in slice(0, None, 2), [0, *rng.integers(13, size=6)]:
        picked = {key: column[rows] for key, column in batch.items()}
        assert written(picked, features) == [records[i] for i in np.arange(13)[rows]]


def test_values_that_are_put_into_an_absent_row_are_written():
    batch = tfrio.parse_example([example(a=ints(1, 2)), example()])
    batch["a"].row_splits[1] = 1
    assert written(batch) == [example(a=ints(1)), example(a=ints(2))]


def test_empty_rows_whose_values_key_is_absent_are_kept():
    features = {"r": Ragged(np.int64, "v", [Ragged.RowLengths("n")])}
    (record,) = written(tfrio.parse_example([example(n=ints(0, 0))], features), features)
    assert tfrio.parse_example(record, features)["r"].to_list() == [[], []]
