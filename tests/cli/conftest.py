import numpy as np
import pytest

import tfrio


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def shards():
    """Three shards of 100 records in all: `id` counts from 0, and is dealt to them in turn."""
    ids = np.arange(100)
    with tfrio.ExampleWriter("data/train", shards=3) as writer:
        writer.write_batch({"id": ids, "x": ids[:, None] / [1, 2], "name": [f"n{i}" for i in ids]})
    return writer.paths
