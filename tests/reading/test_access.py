"""Batches, random access and slices."""

import gc
import pickle
import random

import numpy as np
import pytest

import tfrio
from support import frames


@pytest.mark.parametrize("threads", [0, 1, 2, 5])
@pytest.mark.parametrize("size", [1, 7, 25, 60, 61, 2**40])
def test_batches_run_across_file_ends(paths, payloads, spec, threads, size):
    expected = [list(range(60))[start : start + size] for start in range(0, 60, size)]
    for drop_last in False, True:
        kept = [numbers for numbers in expected if len(numbers) == size or not drop_last]
        for part in slice(None), None:
            records = tfrio.RecordReader(paths, threads=threads)
            examples = tfrio.ExampleReader(paths, spec, threads=threads)
            if part:
                records, examples = records[part], examples[part]
            got = list(records.batches(size, drop_last=drop_last))
            assert got == [[payloads[n] for n in numbers] for numbers in kept]
            got = examples.batches(size, drop_last=drop_last)
            assert [batch["n"].tolist() for batch in got] == kept


def test_each_iterator_has_its_own_place(paths, payloads):
    reader = tfrio.RecordReader(paths)
    assert list(zip(reader, reader, strict=True)) == list(zip(payloads, payloads, strict=True))
    assert list(reversed(reader)) == payloads[::-1]
    assert payloads[40] in reader


@pytest.mark.parametrize(
    "indices",
    [
        [59, 0, 30, 30, -1, -60],
        (5,),
        [],
        range(50, 10, -7),
        np.array([3, 40], np.uint8),
        np.array([3, 40], np.uint64),
        np.array([3, -40], ">i2"),
        np.arange(60)[::-9],
    ],
)
@pytest.mark.parametrize("io", ["mmap", "pread"])
def test_read_keeps_the_order_given(paths, payloads, spec, indices, io):
    numbers = [int(n) % 60 for n in indices]
    assert tfrio.RecordReader(paths, io=io).read(indices) == [payloads[n] for n in numbers]
    batch = tfrio.ExampleReader(paths, spec, io=io).read(indices)
    assert (batch["n"].tolist(), batch["x"].shape) == (numbers, (len(numbers), 3))
    assert batch["name"].tolist() == [b"r%d" % n for n in numbers]


@pytest.mark.parametrize("index", [60, -61, 2**31, 2**63 - 1, -(2**63), 2**63, 2**64, -(2**70)])
def test_a_number_out_of_range_is_an_index_error(paths, index):
    for reader in tfrio.RecordReader(paths), tfrio.RecordReader(paths)[::-1]:
        for call in reader.__getitem__, reader.view, reader.locate, lambda n, r=reader: r.read([n]):
            with pytest.raises(IndexError):
                call(index)


@pytest.mark.parametrize("index", [1.0, "1", None, (1, 2), np.array(1.5)])
def test_a_number_must_be_an_integer(paths, index):
    with pytest.raises(TypeError, match="is an integer"):
        tfrio.RecordReader(paths)[index]


@pytest.mark.parametrize("indices", [[1.5], [True, False], ["1"], 3, [[1, 2]]])
def test_read_refuses_what_is_not_a_list_of_numbers(paths, indices):
    with pytest.raises((TypeError, ValueError), match="indices must be"):
        tfrio.RecordReader(paths).read(indices)


@pytest.mark.parametrize(
    "option",
    [
        {"compression": "snappy"},
        {"on_error": "ignore"},
        {"io": "direct"},
        {"threads": -1},
        {"max_record_bytes": -1},
    ],
)
def test_a_bad_option_is_refused_at_once_by_name(paths, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        tfrio.RecordReader(paths, **option)


def test_a_bad_batch_size_is_refused_at_once(paths):
    with pytest.raises(ValueError, match="batch_size"):
        tfrio.RecordReader(paths).batches(0)
    with pytest.raises(TypeError):
        tfrio.RecordReader(paths).batches(2.5)


def test_locate_gives_the_file_and_the_headers_offset(paths, payloads):
    reader = tfrio.RecordReader(paths)
    expected = [
        (paths[file], offset)
        for file, part in [(0, payloads[:25]), (2, payloads[25:36]), (3, payloads[36:])]
        for offset in frames.offsets(part)[:-1]
    ]
    assert [reader.locate(n) for n in range(60)] == expected
    assert reader.locate(np.int8(-1)) == expected[-1]


def test_slices_of_slices_agree_with_lists(paths, payloads):
    rng = random.Random(0)
    whole, examples = tfrio.RecordReader(paths, threads=2), tfrio.ExampleReader(paths)

    def bound():
        return rng.choice([None, None, rng.randint(-70, 70), rng.choice([-(2**70), 2**70])])

    for _ in range(400):
        reader, finder, numbers = whole, examples, list(range(60))
        for _ in range(rng.randint(1, 3)):
            part = slice(bound(), bound(), rng.choice([None, 1, -1, 2, -3, 7, 2**70, -(2**70)]))
            reader, finder, numbers = reader[part], finder[part], numbers[part]
        expected = [payloads[n] for n in numbers]
        assert (type(reader), len(reader), list(reader)) == (type(whole), len(numbers), expected)
        assert [item for batch in reader.batches(8) for item in batch] == expected
        assert finder.find("n", 30).tolist() == [i for i, n in enumerate(numbers) if n == 30]
        places = [rng.randrange(-len(numbers), len(numbers)) for _ in numbers[:3]]
        assert reader.read(places) == [reader[i] for i in places] == [expected[i] for i in places]
        assert [reader.locate(i) for i in places] == [whole.locate(numbers[i]) for i in places]
        with pytest.raises(IndexError):
            reader[len(numbers)]
    assert list(pickle.loads(pickle.dumps(whole[50:5:-4][1:]))) == payloads[50:5:-4][1:]
    with pytest.raises(ValueError, match="zero"):
        whole[::0]


@pytest.mark.parametrize("io", ["mmap", "pread"])
def test_views_are_read_only_and_outlive_the_reader_and_the_file(tmp_path, payloads, spec, io):
    path = frames.write(tmp_path / "data", payloads)
    spec["name"] = tfrio.FixedLenFeature([], memoryview)
    with tfrio.RecordReader(path, io=io) as reader:
        view = reader.view(7)
    with tfrio.ExampleReader(path, spec, copy=False, io=io) as reader:
        picked, streamed, batch = reader[7], list(reader)[7], next(reader.batches(8))
    del reader
    path.unlink()
    gc.collect()
    assert (view, view.readonly) == (payloads[7], True)
    for example in picked, streamed:
        assert (example["x"].tolist(), example["name"]) == ([7, 7, 7], b"r7")
        with pytest.raises(ValueError, match="WRITEABLE"):
            example["x"].flags.writeable = True
    assert batch["name"][7] == b"r7"
    assert all(batch["x"].flags[flag] for flag in ("WRITEABLE", "ALIGNED", "C_CONTIGUOUS"))


def test_a_view_is_the_mapping_itself_and_a_copy_is_not(paths, spec):
    records = tfrio.RecordReader(paths)
    assert np.shares_memory(np.asarray(records.view(3)), np.asarray(records.view(3)))
    viewing, copying = (tfrio.ExampleReader(paths, spec, copy=copy) for copy in (False, True))
    assert np.shares_memory(viewing[3]["x"], viewing[3]["x"])
    copying[3]["x"][:] = 0
    assert copying[3]["x"].tolist() == [3, 3, 3]


def test_a_default_is_not_shared_between_records(paths):
    reader = tfrio.ExampleReader(paths, {"absent": tfrio.FixedLenFeature([2], int, [1, 2])})
    for example in [reader[0], *reader]:
        assert example["absent"].tolist() == [1, 2]
        example["absent"][:] = 0
