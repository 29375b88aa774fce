import io
from pathlib import Path

import numpy as np
import pytest

import tfrio
from support.command import report
from support.web_server import WebServer
from tfrio._cli.conversion import Request, run

fsspec = pytest.importorskip("fsspec")


def test_input_over_http(shards):
    pytest.importorskip("aiohttp")
    arrays = io.BytesIO()
    np.savez(arrays, n=[1, 2, 3])
    with WebServer() as server:
        server.files = {
            "/train": Path(shards[0]).read_bytes(),
            "/table": b"x;y\n0,5;1\n",
            "/arrays": arrays.getvalue(),
        }
        assert report("verify", f"{server.url}/train")["records"] == 34
        found = report("info", f"{server.url}/train?token=secret")
        assert (found["records"], found["sampled"]) == (None, 34) and "secret" not in str(found)
        assert report("convert", f"{server.url}/table", "a")["records"] == 1
        assert report("convert", f"{server.url}/arrays", "b")["records"] == 3
    assert tfrio.ExampleReader("a")[0]["x"] == [0.5]


@pytest.mark.parametrize(("name", "options"), [("a", {"shards": 2}), ("a.parquet", {})])
def test_output_to_a_url(name, options, shards, tmp_path):
    url = f"memory://{tmp_path.name}/{name}"
    written = run(Request(shards, url, {}, int, **options))
    with pytest.raises(FileExistsError, match="--overwrite"):
        run(Request(shards, url, {}, int, **options))
    run(Request(written.paths, "back", {}, int))
    assert sorted(tfrio.RecordReader("back")) == sorted(tfrio.RecordReader(shards))
