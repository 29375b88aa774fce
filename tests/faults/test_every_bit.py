"""Every flipped bit and every cut of a small file, by every way of reading it."""

import bisect
import itertools
import zlib

import pytest

import tfrio
from support import frames
from support.outcomes import IN_ORDER, drain, losses, place

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PAYLOADS = [b"first", b"", b"third record", b"abcabcabcabc", b"z"]
RAW = frames.framed(PAYLOADS)
BOUNDS = frames.offsets(PAYLOADS)
MODES = ["raise", "skip", "salvage"]
COMPRESSED = pytest.mark.parametrize("compression", ["gzip", "zlib"])


@pytest.fixture
def store(tmp_path):
    path = tmp_path / "data"

    def store(data):
        path.unlink(missing_ok=True)
        path.write_bytes(data)
        return str(path)

    return store


def flips(data):
    for offset, bit in itertools.product(range(len(data)), range(8)):
        yield offset, frames.flip_bit(data, offset, bit)


def record_at(offset):
    return bisect.bisect_right(BOUNDS, offset) - 1


def in_order(path, on_error, io="auto"):
    """The records, the error and the reader of one way to read, once all ways have agreed."""
    outcomes = []
    for way in IN_ORDER.values():
        reader = tfrio.RecordReader(path, on_error=on_error, io=io, threads=2)
        got, error = drain(way(reader))
        outcomes.append((got, error and (place(error), str(error)), reader.errors))
    assert outcomes[0] == outcomes[1]
    return got, error, reader


def inflated(data, compression):
    """What the standard library gets before any damage, and whether the stream is whole."""
    stream, output = zlib.decompressobj(31 if compression == "gzip" else 15), b""
    try:
        for byte in data:
            output += stream.decompress(bytes([byte]))
    except zlib.error:
        return output, False
    return output, stream.eof and not stream.unused_data


def leading_records(content):
    return sum(content[:end] == RAW[:end] for end in BOUNDS[1:])


@pytest.mark.parametrize("io", ["mmap", "pread"])
def test_a_flipped_bit_gives_the_records_before_it_and_then_its_place(store, io):
    for offset, data in flips(RAW):
        path, record = store(data), record_at(offset)
        got, error, reader = in_order(path, "raise", io)
        assert got == PAYLOADS[:record]
        assert place(error) == (tfrio.CorruptRecordError, path, record, BOUNDS[record])
        assert "seems to be" not in str(error)
        assert reader.errors == []


@pytest.mark.parametrize("io", ["mmap", "pread"])
@pytest.mark.parametrize("on_error", ["skip", "salvage"])
def test_a_flipped_bit_costs_its_record_at_most(store, on_error, io):
    for offset, data in flips(RAW):
        path, record = store(data), record_at(offset)
        start, end = BOUNDS[record : record + 2]
        got, error, reader = in_order(path, on_error, io)
        assert error is None
        if offset - start < frames.HEADER_BYTES:
            assert (got, losses(reader)) == (PAYLOADS, [(record, start, 0)])
            assert "header" in reader.errors[0].cause
        else:
            assert got == PAYLOADS[:record] + PAYLOADS[record + 1 :]
            assert losses(reader) == [(record, start, end - start)]
            assert "payload" in reader.errors[0].cause
        assert reader.errors[0].path == path


@pytest.mark.parametrize("io", ["mmap", "pread"])
@pytest.mark.parametrize("on_error", MODES)
def test_a_flipped_bit_keeps_the_numbers_or_fails_indexing(store, on_error, io):
    for offset, data in flips(RAW):
        path, record = store(data), record_at(offset)
        start, end = BOUNDS[record : record + 2]
        reader = tfrio.RecordReader(path, on_error=on_error, io=io)
        with pytest.raises(tfrio.CorruptRecordError) as raised:
            reader[record]
        assert place(raised.value) == (tfrio.CorruptRecordError, path, record, start)
        if offset - start < frames.HEADER_BYTES:
            with pytest.raises(tfrio.CorruptRecordError, match="tfrio repair"):
                len(reader)
            continue
        others = [n for n in reversed(range(len(reader))) if n != record]
        assert [reader[n] for n in others] == [PAYLOADS[n] for n in others]
        assert reader.errors == []
        if on_error == "raise":
            with pytest.raises(tfrio.CorruptRecordError):
                reader.read([4, 3, 2, 1, 0])
        else:
            assert reader.read([4, 3, 2, 1, 0]) == [PAYLOADS[n] for n in others]
            assert losses(reader) == [(record, start, end - start)]


@pytest.mark.parametrize("io", ["mmap", "pread"])
@pytest.mark.parametrize("on_error", MODES)
def test_a_cut_gives_the_whole_records_and_then_its_place(store, on_error, io):
    for size in range(len(RAW)):
        path, record = store(RAW[:size]), record_at(size)
        start = BOUNDS[record]
        got, error, reader = in_order(path, on_error, io)
        assert got == PAYLOADS[:record]
        if size == start:  # The format has no end marker, so this is a sound, shorter file.
            assert (error, reader.errors, reader.read(range(len(reader)))) == (None, [], got)
            continue
        expected = (tfrio.TruncatedFileError, path, record, start)
        if on_error == "raise":
            assert place(error) == expected
        else:
            assert (error, losses(reader)) == (None, [(record, start, size - start)])
        with pytest.raises(tfrio.TruncatedFileError, match="tfrio repair") as raised:
            reader[0]
        assert place(raised.value) == expected


@COMPRESSED
@pytest.mark.parametrize("on_error", MODES)
def test_a_flipped_bit_in_a_compressed_file_is_reported_or_harmless(store, compression, on_error):
    for _, data in flips(frames.framed(PAYLOADS, compression)):
        content, whole = inflated(data, compression)
        path, good = store(data), leading_records(content)
        got, error, reader = in_order(path, on_error)
        if whole and content == RAW:  # The bit was in a time stamp, or in padding.
            assert (got, error, reader.errors) == (PAYLOADS, None, [])
        elif on_error == "raise":
            assert got == PAYLOADS[: len(got)]
            assert len(got) >= good
            assert isinstance(error, tfrio.CorruptRecordError)
            assert place(error)[1:] == (path, len(got), BOUNDS[len(got)])
        else:
            assert error is None
            assert set(got) <= set(PAYLOADS)  # A damaged stream can repeat a whole frame.
            assert got[:good] == PAYLOADS[:good]
            assert reader.errors[0].offset >= BOUNDS[good]


@COMPRESSED
@pytest.mark.parametrize("on_error", MODES)
def test_random_access_to_a_damaged_compressed_file_is_exact_or_refused(
    store, tmp_path, compression, on_error
):
    sound = frames.framed(PAYLOADS, compression)
    cuts = [sound[:size] for size in range(1, len(sound))]
    for data in cuts + [data for _, data in flips(sound)]:
        reader = tfrio.RecordReader(store(data), on_error=on_error, cache_dir=tmp_path / "cache")
        if inflated(data, compression) == (RAW, True):
            assert reader.read([4, 0]) == [PAYLOADS[4], PAYLOADS[0]]
        else:
            with pytest.raises(tfrio.CorruptRecordError):
                reader.read([4, 0])


@COMPRESSED
@pytest.mark.parametrize("on_error", MODES)
def test_no_cut_of_a_compressed_file_passes_for_its_end(store, compression, on_error):
    data = frames.framed(PAYLOADS, compression)
    for size in range(1, len(data)):
        content, _ = inflated(data[:size], compression)
        path, record = store(data[:size]), leading_records(content)
        got, error, reader = in_order(path, on_error)
        assert got == PAYLOADS[:record]
        if on_error == "raise":
            assert place(error) == (tfrio.TruncatedFileError, path, record, BOUNDS[record])
        else:
            # Before its magic is whole, the file counts as a raw one.
            lost = size if size < {"gzip": 3, "zlib": 2}[compression] else len(content)
            assert error is None
            assert losses(reader) == [(record, BOUNDS[record], lost - BOUNDS[record])]
