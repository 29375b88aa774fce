"""Whole files, both ways with TensorFlow."""

import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import tfrio
from support import protos
from support.arrays import objects, same

COMPRESSIONS = [None, "gzip", "zlib"]
COUNT = 20


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def payloads(rng):
    sizes = [376, 0, 1, 40_056, *rng.integers(300, size=200), 700_000, 0]
    return [rng.bytes(size) for size in sizes]


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_tfrio_reads_what_tensorflow_writes(compression, payloads, tmp_path):
    path = protos.write_file(tmp_path / "data", payloads, compression)
    with tfrio.RecordReader(path, cache_dir=tmp_path / "cache") as reader:
        assert [payload for batch in reader.batches(32) for payload in batch] == payloads
        assert [reader[i] for i in range(len(reader))] == payloads


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_tensorflow_reads_what_tfrio_writes(compression, payloads, tmp_path):
    suffix = {None: "", "gzip": ".gz", "zlib": ".zlib"}[compression]
    with tfrio.RecordWriter(tmp_path / f"data{suffix}") as writer:
        writer.flush()
        writer.write(payloads[0])
        writer.flush()
        writer.write_batch(payloads[1:])
    assert protos.read_files(writer.paths, compression) == payloads


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_empty_files(compression, tmp_path):
    assert list(tfrio.RecordReader(protos.write_file(tmp_path / "a", [], compression))) == []
    tfrio.RecordWriter(tmp_path / "b", compression=compression).close()
    assert protos.read_files([tmp_path / "b"], compression) == []


def test_raw_files_are_the_same_bytes(payloads, tmp_path):
    with tfrio.RecordWriter(tmp_path / "ours") as writer:
        writer.write_batch(payloads)
    theirs = protos.write_file(tmp_path / "theirs", payloads)
    assert (tmp_path / "ours").read_bytes() == theirs.read_bytes()


def test_event_files_are_records_but_not_examples(tmp_path):
    writer = tf.summary.create_file_writer(str(tmp_path))
    with writer.as_default():
        tf.summary.write("loss", 0.5, step=1)
    writer.close()
    (path,) = tmp_path.iterdir()
    assert list(tfrio.RecordReader(path)) == protos.read_files([path])
    with pytest.raises(tfrio.ParseError, match="RecordReader"):
        list(tfrio.ExampleReader(path))
    with pytest.raises(tfrio.ParseError, match="RecordReader"):
        list(tfrio.ExampleReader(path).batches(2))


@pytest.fixture(params=COMPRESSIONS)
def exchange(request, tmp_path):
    """Write the same data with each library. Gives the payloads that TensorFlow reads in tfrio's
    files, and tfrio's reader of TensorFlow's."""

    def write_both(features, our_records, their_records, shards=None, read_as=None):
        options = {"compression": request.param, "shards": shards}
        with tfrio.ExampleWriter(tmp_path / "ours", features, **options) as writer:
            for record in our_records:
                writer.write(record)
        step = shards or 1
        assert len(writer.paths) == step
        theirs = [
            protos.write_file(
                tmp_path / f"theirs-{i}",
                map(protos.serialize, their_records[i::step]),
                request.param,
            )
            for i in range(step)
        ]
        reader = tfrio.ExampleReader(theirs, read_as or features, cache_dir=tmp_path / "cache")
        return protos.read_files(writer.paths, request.param), reader

    return write_both


def test_sparse_matrices_with_a_label(exchange, rng):
    dense = rng.random((COUNT, 12, 12, 1), np.float32) * (rng.random((COUNT, 12, 12, 1)) < 0.1)
    dense[3] = 0
    keys = ["rows", "cols", "channels"]

    def spec(module):
        return {
            "matrix": module.SparseFeature(keys, "values", tf.float32, [12, 12, 1]),
            "label": module.FixedLenFeature([], tf.int64),
        }

    ours, theirs = [], []
    for label, matrix in enumerate(dense):
        indices = rng.permutation(np.argwhere(matrix))
        values = matrix[tuple(indices.T)]
        ours.append({"matrix": tfrio.Sparse(indices, values, (12, 12, 1)), "label": label})
        theirs.append({**dict(zip(keys, indices.T, strict=True)), "values": values, "label": label})
    payloads, reader = exchange(spec(tfrio), ours, theirs)
    parsed = tf.io.parse_example(payloads, spec(tf.io))
    same(tf.sparse.to_dense(parsed["matrix"]), dense)
    same(parsed["label"], np.arange(COUNT))
    (batch,) = reader.batches(COUNT)
    same(batch["matrix"].to_dense(), dense)
    same(batch["label"], np.arange(COUNT))
    same(reader[5]["matrix"].to_dense(), dense[5])


def test_a_raw_float_column_beside_its_length(exchange, rng):
    columns = [rng.random((length, 1), np.float32) for length in rng.integers(30, size=COUNT)]
    payloads, reader = exchange(
        {
            "data": tfrio.RawFeature(np.float32, [-1, 1]),
            "length": tfrio.FixedLenFeature([], "int64"),
        },
        [{"data": column, "length": len(column)} for column in columns],
        [{"data": objects([column.tobytes()]), "length": len(column)} for column in columns],
    )
    spec = {
        "data": tf.io.FixedLenFeature([], tf.string),
        "length": tf.io.FixedLenFeature([], tf.int64),
    }
    (batch,) = reader.batches(COUNT)
    same(batch["data"].lengths, batch["length"])
    for i, column in enumerate(columns):
        parsed = tf.io.parse_single_example(payloads[i], spec)
        same(
            tf.reshape(tf.io.decode_raw(parsed["data"], tf.float32), [parsed["length"], 1]), column
        )
        same(reader[i]["data"], column)
        same(batch["data"][i], column)


def test_jpeg_bytes_with_a_label(exchange, rng):
    jpegs = [
        tf.io.encode_jpeg(rng.integers(256, size=(8, 6, 3), dtype="u1")).numpy()
        for _ in range(COUNT)
    ]
    payloads, reader = exchange(
        {"image": tfrio.ImageFeature([8, 6, 3]), "label": tfrio.FixedLenFeature([], np.int64)},
        [{"image": jpeg, "label": label} for label, jpeg in enumerate(jpegs)],
        [{"image": objects([jpeg]), "label": label} for label, jpeg in enumerate(jpegs)],
    )
    spec = {
        "image": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }
    parsed = tf.io.parse_example(payloads, spec)
    same(parsed["image"].numpy(), objects(jpegs))
    same(parsed["label"], np.arange(COUNT))
    (batch,) = reader.batches(COUNT)
    same(batch["image"], np.stack([Image.open(io.BytesIO(jpeg)) for jpeg in jpegs]))
    same(batch["label"], np.arange(COUNT))


def test_float64_tensors_over_two_shards(exchange, rng):
    tensors = rng.random((COUNT, 3, 3))
    payloads, reader = exchange(
        {"tensor": tfrio.TensorFeature(np.float64, [3, 3])},
        [{"tensor": tensor} for tensor in tensors],
        [{"tensor": objects([tf.io.serialize_tensor(tensor).numpy()])} for tensor in tensors],
        shards=2,
    )
    dealt = np.concatenate([tensors[0::2], tensors[1::2]])
    stored = tf.io.parse_example(payloads, {"tensor": tf.io.FixedLenFeature([], tf.string)})
    same(np.stack([tf.io.parse_tensor(data, tf.float64) for data in stored["tensor"]]), dealt)
    same(next(iter(reader.batches(COUNT)))["tensor"], dealt)


@pytest.mark.parametrize("scaled", [False, True], ids=["floats", "integers scaled by 10,000"])
def test_a_column_as_a_list_read_with_varlen(exchange, rng, scaled):
    columns = rng.random((COUNT, 5, 1), np.float32)
    if scaled:
        columns = np.rint(columns * 10_000).astype(np.int64)
    records = [{"column": column} for column in columns]
    read_as = {"column": tfrio.VarLenFeature(columns.dtype)}
    payloads, reader = exchange(None, records, records, read_as=read_as)
    parsed = tf.io.parse_example(payloads, {"column": tf.io.VarLenFeature(columns.dtype)})
    same(tf.sparse.to_dense(parsed["column"]), columns[..., 0])
    same(next(iter(reader.batches(COUNT)))["column"].to_dense(), columns[..., 0])
    same(reader[2]["column"], columns[2, :, 0])
