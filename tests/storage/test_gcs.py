"""Cloud Storage through real gcsfs, against an emulator."""

import pytest

import tfrio
from support.payloads import payloads
from support.s3_server import free_ports


@pytest.fixture
def options(monkeypatch):
    """For an emulator of Cloud Storage on loopback."""
    # With this on, gcsfs asks Google over gRPC what kind of bucket it has.
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    gcsfs = pytest.importorskip("gcsfs")
    emulator = pytest.importorskip("gcp_storage_emulator.server")
    if gcsfs.GCSFileSystem is not gcsfs.core.GCSFileSystem:
        pytest.skip("gcsfs was imported with its gRPC client on")
    (port,) = free_ports(1)
    with emulator.create_server("127.0.0.1", port, in_memory=True, default_bucket="bucket"):
        yield {"endpoint_url": f"http://127.0.0.1:{port}", "token": "anon", "project": "test"}


def test_writing_indexing_and_reading(options, small_blocks, quick_retries):
    def write(records, **keywords):
        url = "gs://bucket/data/train"
        with tfrio.RecordWriter(url, shards=2, storage_options=options, **keywords) as writer:
            writer.write_batch(records)

    records = payloads(400, 1000)
    stored = records[::2] + records[1::2]
    write(records, index=True)
    reader = tfrio.RecordReader("gs://bucket/data/train*", storage_options=options)
    assert list(reader) == stored
    assert (len(reader), reader[201]) == (400, stored[201])
    assert reader.read(range(200)) == stored[:200]
    write(records[::-1])
    with pytest.raises(tfrio.FileChangedError):
        reader[399]
