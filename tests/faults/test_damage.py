"""Damage of more than one bit, and what each `on_error` makes of it."""

import gzip
import random
import warnings

import numpy as np
import pytest

import tfrio
from support import frames
from support.outcomes import IN_ORDER, drain, losses, numbered, place

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PAYLOADS = numbered(10, 24)  # So that a frame has 40 bytes.
RAW = frames.framed(PAYLOADS)


@pytest.fixture(params=["mmap", "pread", "gzip"])
def read(request, tmp_path):
    """Reads some content each way in order, and gives the records, the error and the losses."""

    def read(content, on_error="raise", **options):
        path = tmp_path / "data"
        path.write_bytes(gzip.compress(content, 1) if request.param == "gzip" else content)
        io = "auto" if request.param == "gzip" else request.param
        outcomes = []
        for way in IN_ORDER.values():
            reader = tfrio.RecordReader(path, on_error=on_error, io=io, threads=3, **options)
            got, error = drain(way(reader))
            outcomes.append((got, error and (type(error), error.offset), losses(reader)))
        assert outcomes[0] == outcomes[1]
        return outcomes[0]

    return read


@pytest.mark.parametrize("count", [12, 16, 32, 5000])
def test_appended_zeros_are_never_records(read, count):
    content = RAW + bytes(count)
    assert read(content) == (PAYLOADS, (tfrio.CorruptRecordError, 400), [])
    assert read(content, "skip") == read(content, "salvage") == (PAYLOADS, None, [(10, 400, count)])


def test_a_file_of_zeros_has_no_records(read):
    assert read(bytes(4096)) == ([], (tfrio.CorruptRecordError, 0), [])
    assert read(bytes(4096), "salvage") == ([], None, [(0, 0, 4096)])


def test_zeros_in_the_middle(read):
    content = frames.zero(RAW, 120, 70)
    assert read(content) == (PAYLOADS[:3], (tfrio.CorruptRecordError, 120), [])
    assert read(content, "skip") == (PAYLOADS[:3], None, [(3, 120, 280)])
    assert read(content, "salvage") == (PAYLOADS[:3] + PAYLOADS[5:], None, [(3, 120, 80)])


def test_a_bit_in_the_header_is_not_mended_if_the_payload_disagrees(read):
    content = frames.flip_bit(frames.flip_bit(RAW, 80), 100)
    assert read(content, "skip") == (PAYLOADS[:2], None, [(2, 80, 320)])


def test_skip_returns_no_frame_from_inside_a_payload(read):
    payloads = [b"before", b"...." + frames.framed([b"inner 1", b"inner 2"]), b"after"]
    start, end = frames.offsets(payloads)[1:3]
    sound = frames.framed(payloads)
    for offset in range(start, end):
        got, _, lost = read(frames.overwrite(sound, offset, bytes([sound[offset] ^ 0xFF])), "skip")
        in_header = offset < start + frames.HEADER_BYTES
        assert got == ([b"before"] if in_header else [b"before", b"after"])
        assert lost == [(1, start, (len(sound) if in_header else end) - start)]


def test_salvage_may_return_frames_from_inside_a_payload(read):
    content = frames.framed([b"before", frames.framed([b"inner"]), b"after"])
    assert read(frames.zero(content, 22, 12), "salvage")[0] == [b"before", b"inner", b"after"]


def test_salvage_finds_a_file_that_was_appended_after_a_cut(read):
    got, _, lost = read(RAW[:85] + RAW, "salvage")
    assert (got, lost) == (PAYLOADS[:2] + PAYLOADS, [(2, 80, 5)])


def test_salvage_accounts_for_every_byte_of_a_large_file(read):
    rng = random.Random(1)
    payloads = [rng.randbytes(rng.choice([20, 3000, 90_000])) for _ in range(120)]
    content, bounds = frames.framed(payloads), frames.offsets(payloads)
    spans = [(rng.randrange(len(content) - 5000), rng.choice([1, 50, 5000])) for _ in range(15)]
    spans += [(rng.choice(bounds[:-1]), 12) for _ in range(15)]
    damaged = content
    for offset, count in spans:
        damaged = frames.overwrite(damaged, offset, rng.randbytes(count))
    pairs = zip(payloads, bounds, bounds[1:], strict=False)
    intact = [payload for payload, a, b in pairs if content[a:b] == damaged[a:b]]
    got, error, lost = read(damaged, "salvage")
    assert (got, error) == (intact, None)
    assert sum(size for _, _, size in lost) + frames.offsets(got)[-1] == len(content)


def test_without_verify_headers_are_still_checked(read):
    got, error, _ = read(frames.overwrite(RAW, 12, b"R"), verify=False)
    assert (got, error) == ([b"R" + PAYLOADS[0][1:], *PAYLOADS[1:]], None)
    assert read(frames.flip_bit(RAW, 40), verify=False)[1] == (tfrio.CorruptRecordError, 40)


def test_a_record_past_the_limit_is_skipped_by_its_length(read):
    content = frames.framed([b"12345", b"123456", b"1"])
    assert read(content, max_record_bytes=5) == ([b"12345"], (tfrio.LimitError, 21), [])
    assert read(content, "skip", max_record_bytes=5) == ([b"12345", b"1"], None, [(1, 21, 22)])


def test_a_place_is_within_its_own_file_and_skip_goes_on_to_the_next(tmp_path):
    paths = [str(frames.write(tmp_path / name, PAYLOADS)) for name in "abc"]
    (tmp_path / "b").write_bytes(RAW[:130])
    for way in IN_ORDER.values():
        got, error = drain(way(tfrio.RecordReader(paths)))
        assert got == PAYLOADS + PAYLOADS[:3]
        assert place(error) == (tfrio.TruncatedFileError, paths[1], 3, 120)
        reader = tfrio.RecordReader(paths, on_error="skip")
        assert list(way(reader)) == PAYLOADS + PAYLOADS[:3] + PAYLOADS
        assert [loss.path for loss in reader.errors] == [paths[1]]


@pytest.mark.parametrize("content", [RAW[:-3], RAW + bytes(20), RAW + frames.header(2**60)])
def test_list_streams_a_file_that_cannot_be_indexed(tmp_path, content):
    (path := tmp_path / "data").write_bytes(content)
    assert list(tfrio.RecordReader(path, on_error="skip"))[:9] == PAYLOADS[:9]
    with pytest.raises(tfrio.TFRecordError) as raised:
        list(tfrio.RecordReader(path))
    assert not isinstance(raised.value, TypeError)


def test_each_loss_is_listed_once_and_warned_of_at_the_callers_line(tmp_path):
    (path := tmp_path / "data").write_bytes(frames.flip_bit(RAW, 60))
    reader = tfrio.RecordReader(path, on_error="skip")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        list(reader), list(reader.batches(3)), reader.read([1, 1]), list(reader[1:])
    assert losses(reader) == [(1, 40, 40)]
    assert [warning.filename for warning in caught] == [__file__]
    assert f"skipped 40 bytes of {path} at offset 40" in str(caught[0].message)
    reader.errors.clear()
    assert reader.read([1]) == []
    assert losses(reader) == [(1, 40, 40)]


def test_the_list_of_losses_is_capped(tmp_path):
    (path := tmp_path / "data").write_bytes(frames.flip_bit(RAW[:40], 20) * 1200 + RAW)
    reader = tfrio.RecordReader(path, on_error="skip")
    with pytest.warns(UserWarning, match="Further losses are not listed"):
        assert list(reader) == PAYLOADS
    assert len(reader.errors) == 1000


@pytest.mark.parametrize("threads", [1, 3])
def test_the_columns_of_a_short_batch_stay_in_step(tmp_path, threads):
    payloads = [tfrio.serialize_example({"n": n, "v": np.full(n, n)}) for n in range(10)]
    content, bounds = frames.framed(payloads), frames.offsets(payloads)
    for record in 1, 4, 5, 6, 7:
        content = frames.flip_bit(content, bounds[record] + 15)
    (path := tmp_path / "data").write_bytes(content)
    spec = {"n": tfrio.FixedLenFeature([], np.int64), "v": tfrio.VarLenFeature(np.int64)}
    reader = tfrio.ExampleReader(path, spec, on_error="skip", threads=threads)
    batches = [*reader.batches(4), reader.read([5, 6]), reader.read([3, 4, 2])]
    assert [batch["n"].tolist() for batch in batches] == [[0, 2, 3], [8, 9], [], [3, 2]]
    for batch in batches:
        assert batch["v"].lengths.tolist() == batch["n"].tolist()
    assert [int(example["n"]) for example in reader] == [0, 2, 3, 8, 9]


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_a_sound_record_that_does_not_fit_the_spec_is_never_skipped(tmp_path, on_error):
    payloads = [tfrio.serialize_example({"n": n}) for n in (0, 1, 2, 3.5, 4)]
    path = str(frames.write(tmp_path / "data", payloads))
    reader = tfrio.ExampleReader(path, {"n": tfrio.FixedLenFeature([], int)}, on_error=on_error)
    for items in reader, reader.batches(2), map(reader.__getitem__, range(5)), reader[:5]:
        got, error = drain(items)
        assert np.hstack([item["n"] for item in got]).tolist() == [0, 1, 2]
        assert place(error) == (tfrio.ParseError, path, 3, frames.offsets(payloads)[3])
        assert error.key == "n"
