"""What a reader has seen of its files goes with it."""

import copy
import os
import pickle

import pytest

import tfrio
from support import frames
from support.isolation import forked


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("first", [list, len])
@pytest.mark.parametrize(
    "send", [copy.copy, copy.deepcopy, lambda r: pickle.loads(pickle.dumps(r))]
)
def test_a_copy_notices_a_replaced_file(tmp_path, compression, first, send):
    reader = tfrio.RecordReader(path := frames.write(tmp_path / "a", [b"old"], compression))
    first(reader)
    sent = send(reader)
    os.replace(frames.write(tmp_path / "b", [b"new"], compression), path)
    assert "changed or replaced" in str(forked(lambda: list(sent)))
    with pytest.raises(tfrio.FileChangedError):
        list(sent)


def test_a_file_listed_twice_may_not_change_between_its_readings(tmp_path):
    path = frames.write(tmp_path / "a", [b"old"])
    reader = tfrio.RecordReader([path, path])
    next(iter(reader))
    first, second = reader._files.sources
    os.replace(frames.write(tmp_path / "b", [b"new"]), path)
    for source in first, second:
        with pytest.raises(tfrio.FileChangedError):
            source.check_unchanged()
