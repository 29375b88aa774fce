"""The error classes, and what they say of files in other formats."""

import bz2
import gzip
import io
import lzma
import pickle
import zipfile

import numpy as np
import pytest

import tfrio
from support import frames
from support.isolation import python
from support.outcomes import numbered

CLASSES = [
    tfrio.TFRecordError,
    tfrio.CorruptRecordError,
    tfrio.TruncatedFileError,
    tfrio.ParseError,
    tfrio.StaleIndexError,
    tfrio.FileChangedError,
    tfrio.LimitError,
]
PLACES = [
    {},
    {"path": "a.tfrecord"},
    {"path": "my [2024], data/é [x].tfrecord", "record": 0, "offset": 0},
    {"path": "s3://bucket/a", "record": 7, "offset": 2**40, "key": "it's [a], key"},
    {"record": 3, "key": "x"},
    {"key": ""},
]


def facts(error):
    return type(error), error.path, error.record, error.offset, error.key


def test_the_hierarchy():
    assert all(issubclass(kind, tfrio.TFRecordError) for kind in CLASSES)
    assert issubclass(tfrio.TruncatedFileError, tfrio.CorruptRecordError)
    assert not any(issubclass(kind, OSError) for kind in CLASSES)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", CLASSES)
def test_an_error_survives_pickling_and_being_rebuilt_from_its_text(kind, place):
    error = kind("expected the shape [3]", **place)
    copy = pickle.loads(pickle.dumps(error))
    assert (facts(copy), str(copy)) == (facts(error), str(error))
    assert facts(kind(f"Caught in a worker.\nTraceback: x [file y]\n{error}\n")) == facts(error)


def test_the_error_of_len_survives_pickling(tmp_path):
    (path := tmp_path / "data").write_bytes(frames.frame(b"a") + b"cut")
    with pytest.raises(tfrio.TruncatedFileError) as raised:
        len(tfrio.RecordReader(path))
    assert facts(pickle.loads(pickle.dumps(raised.value)))[1:] == (str(path), 1, 17, None)


def test_errors_come_whole_out_of_pytorchs_workers(tmp_path):
    pytest.importorskip("torch")
    code = """
        from torch.utils.data import DataLoader
        def error_of(reader):
            try:
                list(DataLoader(reader, num_workers=1))
            except tfrio.TFRecordError as error:
                print(type(error).__name__, error.path, error.record, error.offset, error.key)
        error_of(tfrio.RecordReader("data"))
        error_of(tfrio.ExampleReader("data", {"x": tfrio.FixedLenFeature([], "int64")}))
        reader = tfrio.RecordReader("data")
        reader[0]
        os.truncate("data", 0)  # A worker has PyTorch's handler of SIGBUS.
        error_of(reader)
    """
    (tmp_path / "data").write_bytes(frames.flip_bit(frames.framed([b"", b"payload"]), 30))
    assert python(code, cwd=tmp_path).stdout.splitlines() == [
        "CorruptRecordError data 1 16 None",
        "ParseError data 0 0 x",
        "FileChangedError data None None None",
    ]


def test_errors_of_the_system_stay_os_errors(tmp_path):
    class Failing(io.BytesIO):
        def read(self, size):
            raise OSError(5, "the device failed")

    with pytest.raises(FileNotFoundError):
        tfrio.RecordReader(tmp_path / "absent")
    with pytest.raises(OSError, match="the device failed"):
        list(tfrio.RecordReader(Failing(b"data"), on_error="skip"))


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("train.tfrecord", frames.framed(numbered(3)))


def parquet(path):
    pyarrow, writer = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    writer.write_table(pyarrow.table({"x": [1, 2]}), path)


def npy(path):
    with open(path, "wb") as file:
        np.save(file, np.arange(5))


def holding(content):
    return lambda path: path.write_bytes(content)


LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"ab" * 32 + b"\nsize 12345\n"
RIEGELI = bytes.fromhex("83af70d10d884a3f0000000000000000400000000000000091bac23c9287e1a9")
RECORDS = frames.framed(numbered(50))
OTHER_FORMATS = [
    ("Git LFS", holding(LFS)),
    ("HTML", holding(b"\n<!DOCTYPE html>\n<html><h1>403 Forbidden</h1></html>")),
    ("XML", holding(b'<?xml version="1.0"?><Error><Code>NoSuchKey</Code></Error>')),
    ("text", holding(b"x,y\n1.5,2\n3.5,4\n")),
    ("text", holding(b"404: Not Found")),
    ("zip", zipped),
    ("Parquet", parquet),
    ("Parquet", lambda path: (parquet(path), path.write_bytes(gzip.compress(path.read_bytes())))),
    ("ArrayRecord", holding(RIEGELI)),
    ("NumPy", npy),
    ("bzip2", holding(bz2.compress(RECORDS))),
    ("xz", holding(lzma.compress(RECORDS))),
    ("gzip", holding(gzip.compress(gzip.compress(RECORDS)))),
    ("index", lambda path: tfrio.build_index(io.BytesIO(RECORDS)).save(path)),
]


def assert_named(path, what):
    for call in list, len, lambda reader: reader[0], lambda reader: next(reader.batches(2)):
        for kind in tfrio.RecordReader, tfrio.ExampleReader:
            with pytest.raises(tfrio.CorruptRecordError, match=f"seems to be .*{what}") as raised:
                call(kind(path))
            assert raised.value.path == str(path)
            assert "repair" not in str(raised.value)


@pytest.mark.parametrize(("what", "write"), OTHER_FORMATS)
def test_an_error_says_what_the_file_seems_to_be(tmp_path, what, write):
    write(path := tmp_path / "train.tfrecord")
    assert_named(path, what)


def test_tensorflows_snappy_files_are_recognised(tmp_path):
    tf = pytest.importorskip("tensorflow")
    noise = np.random.default_rng(0).bytes
    contents = [[b""], numbered(3), numbered(40_000), [noise(100_000) for _ in range(4)]]
    for number, payloads in enumerate(contents):
        path = tmp_path / str(number)
        writer = tf.data.experimental.TFRecordWriter(str(path), compression_type="SNAPPY")
        writer.write(tf.data.Dataset.from_tensor_slices(payloads))
        assert_named(path, "Snappy")


@pytest.mark.parametrize("length", [256, 4096, 2**16, 2**16 + 256, 0x203C, 0x0A41])
def test_a_damaged_first_header_is_not_taken_for_another_format(tmp_path, length):
    sound = frames.framed([b"a" * length])
    for bit in range(96):
        (path := tmp_path / "data").write_bytes(frames.flip_bit(sound, *divmod(bit, 8)))
        with pytest.raises(tfrio.CorruptRecordError, match="header does not match"):
            next(iter(tfrio.RecordReader(path)))
