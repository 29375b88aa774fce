import io
import struct
import tarfile

import pytest

import tfrio
from support import frames
from support.payloads import payloads

RECORDS = frames.framed(payloads(300, 1000))


def assert_named(content, what):
    with pytest.raises(tfrio.CorruptRecordError, match=f"seems to be .*{what}"):
        next(iter(tfrio.RecordReader(io.BytesIO(content))))


@pytest.mark.parametrize("mode", ["w", "w:gz"])
@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_tar_archives_are_named(mode, format):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=mode, format=format) as archive:
        archive.addfile(tarfile.TarInfo("train.tfrecord"))
    assert_named(file.getvalue(), "a tar archive")


@pytest.mark.parametrize("size", [20, 200, 16_384, 65_536, 218_422])
def test_hadoops_snappy_is_named(size):
    packed = pytest.importorskip("pyarrow").compress(RECORDS[:size], "snappy", asbytes=True)
    assert_named(struct.pack(">II", size, len(packed)) + packed, "Snappy")


@pytest.mark.parametrize(("codec", "what"), [("lz4", "LZ4"), ("zstd", "Zstandard")])
def test_other_compressions_are_named(codec, what):
    assert_named(pytest.importorskip("pyarrow").compress(RECORDS, codec, asbytes=True), what)
