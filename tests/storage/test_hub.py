"""What is peculiar to the Hugging Face Hub: revisions, and listings that never change."""

import pickle

import pytest

import tfrio
from support import frames
from support.cloud_servers import TOKEN, HubServer
from support.payloads import payloads, shards

huggingface_hub = pytest.importorskip("huggingface_hub")

OLD, NEW = payloads(10), payloads(10, seed=1)


@pytest.fixture
def server(quick_retries):
    with HubServer() as server:
        yield server


def open_reader(server, path=""):
    return tfrio.RecordReader(server.root + path, storage_options=server.options)


def test_huggingface_hub_asks_for_what_we_ask_for(server):
    server.put({"d e/f/a": frames.framed(OLD)})
    fs = huggingface_hub.HfFileSystem(**server.options)
    path = f"{server.root}@{server.branches['main']}/d e/f/a"
    assert fs.cat_file(path, 1, 9) == frames.framed(OLD)[1:9]
    theirs = {exchange.path for exchange in server.log}
    server.log.clear()
    assert list(tfrio.RecordReader(path, storage_options=server.options)) == OLD
    assert {exchange.path for exchange in server.log if ".tfrio" not in exchange.path} <= theirs


def test_a_reader_keeps_to_its_commit_wherever_it_is_sent(server):
    server.put({"a": frames.framed(OLD), "b": frames.framed(OLD[::-1])})
    reader = open_reader(server)
    server.put({"a": frames.framed(NEW), "b": None})
    assert list(reader) == list(pickle.loads(pickle.dumps(reader))) == OLD + OLD[::-1]
    assert list(open_reader(server)) == NEW


def test_the_files_of_a_list_are_of_one_commit(server):
    server.put(dict.fromkeys("abcdefghijkl", frames.framed(OLD)))
    server.tamper = lambda exchange: server.put(dict.fromkeys("abcdefghijkl", frames.framed(NEW)))
    urls = [f"{server.root}/{name}" for name in "abcdefghijkl"]
    assert list(tfrio.RecordReader(urls, storage_options=server.options)) == OLD * 12


def test_the_cache_outlasts_commits_that_change_other_files(server):
    records = payloads(200, 1000)
    server.put({"a": frames.framed(records, "gzip")})
    assert open_reader(server)[3] == records[3]
    server.put({"README.md": b"new"})
    server.log.clear()
    assert open_reader(server)[4] == records[4]
    assert sum(len(exchange.body) for exchange in server.log) < 20_000  # Samples, at most.
    server.put({"a": frames.framed(NEW, "gzip")})
    assert open_reader(server)[4] == NEW[4]


def test_folders_and_revisions(server):
    commit = server.put({"a": frames.framed(OLD), "d/a": frames.framed(NEW)})
    for branch in ("refs/pr/1", "my/branch"):
        server.put({"a": frames.framed(NEW)}, branch)
    for path in ("", "/", "/a*", "@main", f"@{commit}/a"):
        assert list(open_reader(server, path)) == OLD
    for path in ("/d", "/d/", "@refs/pr/1", "@refs/pr/1/a", "@my%2Fbranch/*"):
        assert list(open_reader(server, path)) == NEW
    assert list(tfrio.RecordReader("hf://owner/name/a", storage_options=server.options)) == OLD
    for path in ("@absent/a", "/absent", "/absent/a"):
        with pytest.raises(FileNotFoundError):
            open_reader(server, path)
    with pytest.raises(ValueError, match="OWNER/NAME"):
        tfrio.RecordReader("hf://name", storage_options=server.options)


def test_a_hundred_shards_cost_one_listing(server):
    files, records = shards(100, 1)
    server.put(files)
    server.page = 60
    for paths in (f"{server.root}/train@100", server.root, [f"{server.root}/{n}" for n in files]):
        server.log.clear()
        reader = tfrio.RecordReader(paths, storage_options=server.options)
        assert [exchange.right for exchange in server.log] == ["get", "list", "list"]
    assert list(reader) == records


def test_the_token_goes_only_to_the_hub_and_its_signed_url_is_kept(server):
    server.put({"a": frames.framed(OLD)})
    assert list(open_reader(server)) == OLD
    assert server.log[-1].query == "Signature=a%2Fb%7E"
    assert "authorization" not in server.log[-1].request_headers
    assert server.log[-2].request_headers["authorization"] == f"Bearer {TOKEN}"


def test_offline_means_offline(server, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(OSError, match="HF_HUB_OFFLINE"):
        open_reader(server)
    assert server.log == []
