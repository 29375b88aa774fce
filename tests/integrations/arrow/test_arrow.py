"""tfrio.arrow against protobuf's reading of the records, and with the libraries that take Arrow."""

import datetime
import decimal
import io
import os
import subprocess
import sys

import numpy as np
import pytest

import tfrio
from support import corpus
from tfrio import (
    FeatureList,
    FixedLenFeature,
    FixedLenSequenceFeature,
    ImageFeature,
    RaggedFeature,
    RawFeature,
    RepeatedFeature,
    SparseFeature,
    TensorFeature,
    VarLenFeature,
)

pa = pytest.importorskip("pyarrow")
from tfrio import arrow  # noqa: E402


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "data.tfrecord")


@pytest.fixture(scope="module")
def train():
    return pytest.importorskip("tensorflow").train


def write(path, records, features=None):
    with tfrio.ExampleWriter(path, features) as writer:
        for record in records:
            writer.write(record)
    return path


def rows(paths, features=None, **options):
    table = arrow.read(paths, features, **options).read_all()
    table.validate(full=True)
    return table.to_pylist()


def by_protobuf(train, path):
    """Each record's keys that have a kind, with their values."""

    def values(feature):
        kind = feature.WhichOneof("kind")
        return kind and list(getattr(feature, kind).value)

    records = []
    for payload in tfrio.RecordReader(path):
        example = train.SequenceExample.FromString(payload)
        record = {key: values(feature) for key, feature in example.context.feature.items()}
        for key, steps in example.feature_lists.feature_list.items():
            record[key] = [values(step) or [] for step in steps.feature]
        records.append(record)
    return without_nulls(records)


def without_nulls(records):
    return [{key: value for key, value in r.items() if value is not None} for r in records]


@pytest.mark.parametrize("name", [n for n in corpus.names() if not n.startswith("genomics")])
def test_real_files_there_and_back(train, name, path):
    expected = by_protobuf(train, corpus.path(name))
    assert without_nulls(rows(corpus.path(name))) == expected
    arrow.write(arrow.read(corpus.path(name)), path)
    assert by_protobuf(train, path) == expected


@pytest.mark.parametrize("batch_size", [1, 2, None])
@pytest.mark.parametrize("features", [None, ["n"], {"n": VarLenFeature(np.int64)}])
def test_missing_is_null_and_empty_is_empty(train, path, features, batch_size):
    def ints(*values):
        return {"n": train.Feature(int64_list=train.Int64List(value=values))}

    with tfrio.RecordWriter(path) as writer:
        for record in [{"n": train.Feature()}, {}, ints(), ints(1, 2), {"n": train.Feature()}]:
            example = train.Example(features=train.Features(feature=record))
            writer.write(example.SerializeToString())
    found = rows(path, features, batch_size=batch_size)
    assert [row["n"] for row in found] == [None, None, [], [1, 2], None]


def tensor(data, *shape):
    return {"data": data, "shape": list(shape)}


LENGTHS, PAIRS = RaggedFeature.RowLengths("lengths"), RaggedFeature.UniformRowLength(2)
SPECS = [
    (FixedLenFeature([], np.int8), [1, None, -3]),
    (FixedLenFeature([], np.uint64), [2**64 - 1, 0, None]),
    (FixedLenFeature([], np.bool_), [True, None, False]),
    (FixedLenFeature([], np.float32), [0.5, 1.0, 2.0]),
    (FixedLenFeature([], bytes), [None, b"a\0", b""]),
    (FixedLenFeature([], str), ["naïve", None, ""]),
    (FixedLenFeature([2, 1], np.float32), [[[1.0], [2.0]], None, [[3.0], [4.0]]]),
    (FixedLenFeature([2], bytes), [None, [b"a", b"bc"], [b"", b"d"]]),
    (FixedLenFeature([1, 2], str, ""), [[["a", "b"]]] * 3),
    (VarLenFeature(str), [["a", "b"], [], None]),
    (FixedLenSequenceFeature([2], np.int32), [[[1, 2], [3, 4]], [], None]),
    (FixedLenSequenceFeature([2], bytes), [[[b"a", b"b"]], None, []]),
    (RaggedFeature(np.int64, partitions=[LENGTHS]), [[[1], [], [2, 3]], [], None]),
    (RaggedFeature(bytes, partitions=[LENGTHS, PAIRS]), [[[[b"a", b"b"]], []], [], [[]]]),
    (
        SparseFeature(["i", "j"], "v", np.float32, [4, 4]),
        [{"indices": [[0, 1], [3, 3]], "values": [1.0, 2.0]}, *[{"indices": [], "values": []}] * 2],
    ),
    (TensorFeature(np.float64, []), [0.1, 0.2, 0.3]),
    (TensorFeature(None, [2]), [[1, 2], [3, 4], [5, 6]]),
    (TensorFeature(bytes, [2]), [[b"a", b""]] * 3),
    (TensorFeature(np.float64), [tensor([0.1, 0.2], 2, 1), tensor([], 0), tensor([3.0])]),
    (TensorFeature(bytes), [tensor([b"a", b"b"], 1, 2), tensor([b"c"]), tensor([], 0)]),
    (RawFeature(np.int16, [2]), [[1, 2], [3, 4], [5, 6]]),
    (RawFeature(np.int16, [-1, 2]), [[[1, 2], [3, 4]], [], [[5, 6]]]),
    (RawFeature(np.int16, [2, -1]), [[[1], [2]], [[1, 2], [3, 4]], [[5], [6]]]),
    (ImageFeature([1, 2, 1]), [[[[1], [2]]]] * 3),
    (ImageFeature(), [tensor([1, 2, 3], 1, 1, 3), tensor([4, 5], 2, 1, 1), tensor([6], 1, 1, 1)]),
    (RepeatedFeature(RawFeature(np.uint8, [2])), [[[1, 2], [3, 4]], [], [[5, 6]]]),
    (RepeatedFeature(TensorFeature(np.int64)), [[], [tensor([1], 1), tensor([2, 3], 2)], []]),
    (FeatureList(FixedLenFeature([], bytes)), [[b"a", b"b"], [], [b"c"]]),
    (FeatureList(FixedLenFeature([2], np.int64)), [[[1, 2]], [], [[3, 4], [5, 6]]]),
    (FeatureList(VarLenFeature(np.int64)), [[[1], []], [], None]),
    (FeatureList(FixedLenSequenceFeature([2], np.int64)), [[[[1, 2]], []], [], [[[3, 4]]]]),
    (FeatureList(TensorFeature(np.int64, [2])), [[[1, 2]], [], [[3, 4], [5, 6]]]),
]
PIXELS = {
    (1, 2, 1): pa.list_(pa.list_(pa.list_(pa.uint8()))),
    None: pa.struct({"data": pa.list_(pa.uint8()), "shape": pa.list_(pa.int64())}),
}


@pytest.mark.parametrize(("spec", "values"), SPECS, ids=[repr(spec) for spec, _ in SPECS])
def test_every_spec_there_and_back(path, spec, values):
    kind = PIXELS[spec.shape] if isinstance(spec, ImageFeature) else None
    kind = pa.uint64() if values[0] == 2**64 - 1 else kind
    features = {"k": spec}
    arrow.write(pa.table({"k": pa.array(values, kind)}), path, features)
    for batch_size in 1, 3:
        assert [row["k"] for row in rows(path, features, batch_size=batch_size)] == values
    table = arrow.read(path, features).read_all()
    arrow.write([table[:1], table[1:]], path + "2", features)
    assert list(tfrio.RecordReader(path + "2")) == list(tfrio.RecordReader(path))
    assert arrow.read(io.BytesIO(), features).read_all().schema.names == ["k"]


def test_a_default_fills_what_is_missing(path):
    write(path, [{"n": 1}, {"m": 2}])
    assert rows(path, {"n": FixedLenFeature([], np.int64, -1)}) == [{"n": 1}, {"n": -1}]


@pytest.mark.parametrize("features", [None, {"x": FixedLenFeature([500], np.float32)}])
def test_arrow_allocates_nothing(path, features):
    write(path, [{"x": np.ones(500), "b": bytes(1000)}] * 200)
    reader = arrow.read(path, features)
    before = pa.total_allocated_bytes()
    table = reader.read_all()
    assert pa.total_allocated_bytes() == before and table.nbytes >= 400_000


def test_batches_outlive_their_file(path):
    table = arrow.read(write(path, [{"b": b"abc", "x": 0.5}])).read_all()
    os.truncate(path, 0)
    assert table.to_pylist() == [{"b": [b"abc"], "x": [0.5]}]


def test_the_default_batch_fits_the_records(path):
    write(path, [{"b": bytes(1 << 20)}] * 9)
    assert max(batch.nbytes for batch in arrow.read(path)) < 5 << 20


def test_a_late_key_is_never_dropped(path):
    write(path, [{"a": 1}] * 5 + [{"a": 1, "late": 2}])
    with pytest.raises(tfrio.ParseError, match="sample=None") as caught:
        rows(path, sample=2)
    assert (caught.value.key, caught.value.record, caught.value.path) == ("late", 5, path)
    assert rows(path, sample=None)[-2:] == [{"a": [1], "late": None}, {"a": [1], "late": [2]}]


def test_the_sample_covers_several_files_and_passes_empty_ones(tmp_path):
    first, last = (write(tmp_path / key, [{key: 1}] * 50) for key in "ab")
    assert arrow.read([first, last], sample=4).schema.names == ["a", "b"]
    empty = [write(tmp_path / f"empty{i}", []) for i in range(19)]
    assert arrow.read([*empty, last]).schema.names == ["b"]


def test_a_key_that_changes_its_kind(path):
    write(path, [{"a": 1}, {"a": 1.5}])
    for batch_size in 1, 2:
        with pytest.raises(tfrio.ParseError) as caught:
            rows(path, batch_size=batch_size)
        assert (caught.value.key, caught.value.record) == ("a", 1)


@pytest.mark.parametrize("wrong", [[1, 2], np.zeros(0, int)])
def test_a_wrong_count(path, wrong):
    write(path, [{"a": 1}, {"a": wrong}, {"b": 1}, {"a": 3}])
    features = {"a": FixedLenFeature([], np.int64)}
    with pytest.raises(tfrio.ParseError, match=f"found {len(wrong)} values") as caught:
        rows(path, features)
    assert (caught.value.key, caught.value.record, caught.value.path) == ("a", 1, path)


def test_damage_comes_after_the_good_records(path):
    write(path, [{"a": i} for i in range(10)])
    os.truncate(path, os.path.getsize(path) - 1)
    reader = arrow.read(path)
    assert len(reader.read_next_batch()) == 9
    with pytest.raises(tfrio.TruncatedFileError):
        reader.read_next_batch()
    with pytest.warns(UserWarning, match="skipped") as warned:
        assert len(rows(path, on_error="skip")) == 9
    assert len(warned) == 1


def test_a_pipe(path):
    write(path, [{"a": i} for i in range(10)])
    for features in None, ["a"]:
        with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
            found = rows(cat.stdout, features, batch_size=3, sample=4)
        assert found == [{"a": [i]} for i in range(10)]


def test_records_with_no_keys_are_rows(path):
    assert arrow.read(write(path, [{}] * 3)).read_all().num_rows == 3


def test_a_dtype_that_arrow_lacks(path):
    with pytest.raises(TypeError, match=r"'z'.*complex64"):
        arrow.read(write(path, []), {"z": RawFeature(np.complex64, [])})


@pytest.mark.parametrize(
    ("array", "stored"),
    [
        (pa.array([True, None, False]), [[1], None, [0]]),
        (pa.array([0.1, 2.0, None]), [[float(np.float32(0.1))], [2.0], None]),
        (pa.array(["a", None, "bc"]).dictionary_encode(), [[b"a"], None, [b"bc"]]),
        (pa.array(["a", None, "bc"], pa.string_view()), [[b"a"], None, [b"bc"]]),
        (pa.array([["a"], None, []], pa.list_(pa.string_view())), [[b"a"], None, []]),
        (pa.array([b"ab", b"c\0", None], pa.binary(2)), [[b"ab"], [b"c\0"], None]),
        (pa.array([datetime.date(1970, 1, 3)] * 3), [[2]] * 3),
        (pa.array([1, 2, None], pa.timestamp("ms")), [[1], [2], None]),
        (pa.array([[1], None, [2, 3]], pa.list_view(pa.int8())), [[1], None, [2, 3]]),
        (pa.array([[1, 2], None, [3, 4]], pa.list_(pa.int8(), 2)), [[1, 2], None, [3, 4]]),
        (pa.array([[[1], []], None, []]), [[[1], []], None, []]),
        (pa.nulls(3), [None] * 3),
        (
            pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(12).reshape(3, 2, 2)),
            np.arange(12).reshape(3, 4).tolist(),
        ),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
@pytest.mark.parametrize("start", [0, 1])
def test_arrow_types_with_no_spec(train, path, array, stored, start):
    arrow.write(pa.table({"k": array})[start:], path)
    assert [record.get("k") for record in by_protobuf(train, path)] == stored[start:]


def test_structs_become_keys(train, path):
    table = pa.table({"a": [{"b": 1, "c": None}, None], "d": [[{"e": 1.0}, {"e": 2.0}], []]})
    arrow.write(table, path)
    assert by_protobuf(train, path) == [{"a/b": [1], "d/e": [1.0, 2.0]}, {"d/e": []}]


@pytest.mark.filterwarnings("ignore:a writer was left")
@pytest.mark.parametrize(
    ("values", "spec", "cause"),
    [
        ([[1, None]], None, "holds a null"),
        ([decimal.Decimal(2**63)], None, "cast it"),
        ([decimal.Decimal("1234567.89")], None, "cast it"),
        ([decimal.Decimal("1.5")], FixedLenFeature([], np.int64), "cast it"),
        ([{"data": [1, None], "shape": [2]}], TensorFeature(np.int64), "holds a null"),
        ([[[[1]]]], None, "three deep"),
        ([[]], None, "all empty"),
        (pa.array([2**63], pa.uint64()), FixedLenFeature([], np.int64), "9223372036854775808"),
        ([[1, 2, 3]], FixedLenFeature([2], np.int64), "3"),
        ([[[1, 2, 3], [4]]], FixedLenFeature([2, 2], np.int64), "shape"),
        ([[[1], [2]]], VarLenFeature(np.int64), "nested"),
        ([1], SparseFeature("i", "v", np.int64, 3), "struct"),
    ],
)
def test_what_cannot_be_written(path, values, spec, cause):
    with pytest.raises((TypeError, ValueError), match=f"cannot write 'k'.*{cause}"):
        arrow.write(pa.table({"k": values}), path, spec and {"k": spec})
    assert not os.path.exists(path)


def test_writer_options(tmp_path):
    paths = arrow.write({"n": range(10)}, tmp_path / "n.gz", shards=2)
    assert [os.path.basename(p) for p in paths] == ["n-00000-of-00002.gz", "n-00001-of-00002.gz"]
    assert sorted(row["n"][0] for row in rows(paths)) == list(range(10))


PEOPLE = {"id": [1, 2, 3], "name": ["a", None, "c"], "tags": [[1, 2], [], None]}
PEOPLE_SPEC = {
    "id": FixedLenFeature([], np.int64),
    "name": FixedLenFeature([], str),
    "tags": VarLenFeature(np.int64),
}


def test_pandas(path):
    pd = pytest.importorskip("pandas")
    for frame in pd.DataFrame(PEOPLE, index=[7, 5, 9]), pd.DataFrame(PEOPLE).set_index("id"):
        arrow.write(frame, path)
        assert arrow.read(path).schema.names == list(PEOPLE)
        read = arrow.read(path, PEOPLE_SPEC).read_pandas()
        assert read["id"].tolist() == [1, 2, 3] and read["name"].isna().tolist() == [0, 1, 0]


def test_polars(path):
    pl = pytest.importorskip("polars")
    arrow.write(pl.DataFrame(PEOPLE), path)
    assert pl.DataFrame(arrow.read(path, PEOPLE_SPEC)).to_dict(as_series=False) == PEOPLE


def test_duckdb(path):
    duckdb = pytest.importorskip("duckdb")
    arrow.write(PEOPLE, path)
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.register("people", arrow.read(path, PEOPLE_SPEC))
    arrow.write(database.sql("select id * 2 as id from people where tags is not null"), path + "2")
    assert rows(path + "2") == [{"id": [2]}, {"id": [4]}]


def test_imports(path):
    """Pandas takes longer to import than most files take to convert."""
    write(path, [{"a": 1, "b": b"x"}, {"c": 0.5}])
    program = (
        "import sys, tfrio; assert not {'pyarrow', 'ray', 'PIL'} & set(sys.modules); "
        f"import tfrio.arrow as a; a.write(a.read({path!r}), {path!r} + '2'); "
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("seed", range(20))
def test_rows_that_are_alike_until_one_is_not(train, path, seed):
    """The decoder bets that every row is as long as the first."""
    rng = np.random.default_rng(seed)
    usual = {"f": (np.float32, 1), "g": (np.float32, 3), "i": (np.int64, 1), "j": (np.int64, 1)}

    def record():
        values = {}
        for key, (dtype, count) in usual.items():
            count = rng.integers(-1, 40) if rng.random() < 0.03 else count
            if count >= 0:
                values[key] = (rng.integers(-1, 99, count) << rng.integers(50)).astype(dtype)
        return values

    # Of two entries with one key, as in two messages end to end, the last counts.
    with tfrio.RecordWriter(path) as writer:
        for _ in range(100):
            parts = range(1 + (rng.random() < 0.05))
            writer.write(b"".join(tfrio.serialize_example(record()) for _ in parts))
    for features in None, list(usual):
        assert without_nulls(rows(path, features, batch_size=32)) == by_protobuf(train, path)
