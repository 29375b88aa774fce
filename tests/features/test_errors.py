"""A record that does not fit its spec: the error names the place, what is stored, and a way on."""

import io
import re
import time

import numpy as np
import pytest
from PIL import Image

import tfrio
from support import frames
from support.wire import example, feature_lists, floats, ints, nest, strings, varint

Ragged = tfrio.RaggedFeature


def image(width, height):
    file = io.BytesIO()
    Image.effect_noise((width, height), 50).save(file, "PNG")
    return file.getvalue()


def tensor(array):
    return example(a=strings(tfrio.serialize_tensor(array)))


def blob(*values):
    return example(a=strings(*values))


def partitioned(name, good, bad):
    spec = Ragged(np.int64, "v", [getattr(Ragged, name)("p")])
    return spec, *(example(v=ints(1, 2, 3), p=ints(*parts)) for parts in (good, bad))


def entries(indices, values):
    return example(i=ints(*indices), v=ints(*values))


def steps(*features):
    return example() + feature_lists(a=features)


PAIR = tfrio.FixedLenFeature([2], np.int64)
SPARSE = tfrio.SparseFeature("i", "v", np.int64, 5)
TENSOR = tfrio.TensorFeature(np.int64, [2])

# A spec, a record that fits it, and one that does not.
MISFITS = {
    "too few": (PAIR, example(a=ints(1, 2)), example(a=ints(1))),
    "too many": (PAIR, example(a=ints(1, 2)), example(a=ints(1, 2, 3))),
    "missing": (PAIR, example(a=ints(1, 2)), example(b=ints(1, 2))),
    "another kind": (PAIR, example(a=ints(1, 2)), example(a=floats(1, 2))),
    "not text": (tfrio.FixedLenFeature([], str), blob(b"a"), blob(b"\xff")),
    "half a step": (
        tfrio.FixedLenSequenceFeature([2], np.int64, True),
        example(a=ints(1, 2)),
        example(a=ints(1)),
    ),
    "no sequence": (
        tfrio.FixedLenSequenceFeature([], np.int64),
        example(a=ints(1)),
        example(b=ints(1)),
    ),
    "more indices": (SPARSE, entries([1], [1]), entries([1, 2], [1])),
    "more values": (SPARSE, entries([1], [1]), entries([1], [1, 2])),
    "index too large": (SPARSE, entries([1], [1]), entries([5], [1])),
    "negative index": (SPARSE, entries([1], [1]), entries([-1], [1])),
    "splits end early": partitioned("RowSplits", [0, 3], [0, 2]),
    "splits start late": partitioned("RowSplits", [0, 3], [1, 3]),
    "splits go back": partitioned("RowSplits", [0, 3], [0, 2, 1, 3]),
    "no splits": partitioned("RowSplits", [0, 3], []),
    "lengths too long": partitioned("RowLengths", [3], [2, 2]),
    "a negative length": partitioned("RowLengths", [3], [4, -1]),
    "lengths that wrap": partitioned("RowLengths", [3], [2**63 - 1, 2**63 - 1, 5]),
    "starts past the end": partitioned("RowStarts", [0], [0, 4]),
    "starts late": partitioned("RowStarts", [0], [1]),
    "limits end early": partitioned("RowLimits", [3], [2]),
    "row ids unsorted": partitioned("ValueRowIds", [0, 0, 1], [1, 0, 1]),
    "too few row ids": partitioned("ValueRowIds", [0, 0, 1], [0, 1]),
    "half a uniform row": (
        Ragged(np.int64, "a", [Ragged.UniformRowLength(2)]),
        example(a=ints(1, 2)),
        example(a=ints(1)),
    ),
    "tensor shape": (TENSOR, tensor(np.arange(2)), tensor(np.arange(2)[None])),
    "tensor dtype": (TENSOR, tensor(np.arange(2)), tensor(np.zeros(2))),
    "not a tensor": (tfrio.TensorFeature(), tensor(np.arange(2)), blob(b"\xff")),
    "raw size": (tfrio.RawFeature(np.int16, [2]), blob(bytes(4)), blob(bytes(6))),
    "half a raw element": (tfrio.RawFeature(np.int16), blob(bytes(4)), blob(bytes(3))),
    "two raw values": (tfrio.RawFeature(np.int16), blob(bytes(4)), blob(bytes(2), bytes(2))),
    "not an image": (tfrio.ImageFeature(), blob(image(2, 2)), blob(b"text")),
    "a cut image": (tfrio.ImageFeature(), blob(image(2, 2)), blob(image(40, 40)[:400])),
    "image shape": (tfrio.ImageFeature([2, 2, 1]), blob(image(2, 2)), blob(image(3, 2))),
    "one frame of three": (
        tfrio.RepeatedFeature(tfrio.ImageFeature()),
        blob(*[image(2, 2)] * 3),
        blob(image(2, 2), b"", image(2, 2)),
    ),
    "one step of three": (
        tfrio.FeatureList(PAIR),
        steps(*[ints(1, 2)] * 3),
        steps(ints(1, 2), ints(1), ints(1, 2, 3)),
    ),
    "no list": (tfrio.FeatureList(PAIR), steps(ints(1, 2)), example(b=ints(1))),
}


@pytest.mark.parametrize(("spec", "good", "bad"), MISFITS.values(), ids=MISFITS)
def test_a_misfit_is_placed(spec, good, bad, tmp_path):
    payloads = [good] * 5 + [bad, good]
    path = frames.write(tmp_path / "data", payloads)
    reader = tfrio.ExampleReader(path, {"a": spec})
    for read in (
        lambda: list(reader),
        lambda: list(reader.batches(4)),
        lambda: reader[5],
        lambda: reader.read([6, 5]),
    ):
        with pytest.raises(tfrio.ParseError) as raised:
            read()
        error = raised.value
        assert (error.path, error.record, error.offset) == (
            str(path),
            5,
            frames.offsets(payloads)[5],
        )
        assert error.key in ("a", "i", "v", "p")
    with pytest.raises(tfrio.ParseError) as raised:
        tfrio.parse_example(payloads, {"a": spec})
    assert raised.value.record == 5


def test_skipping_is_for_damage_and_never_hides_a_wrong_spec(tmp_path):
    spec, good, bad = MISFITS["too few"]
    path = frames.write(tmp_path / "data", [good, bad])
    with pytest.raises(tfrio.ParseError):
        list(tfrio.ExampleReader(path, {"a": spec}, on_error="skip").batches(2))


def test_mismatches_that_cancel_over_a_batch_are_found():
    with pytest.raises(tfrio.ParseError) as raised:
        tfrio.parse_example([entries([1, 2], [1]), entries([1], [1, 2])], {"a": SPARSE})
    assert raised.value.record == 0


SUGGESTING = [
    "too few",
    "too many",
    "another kind",
    "tensor shape",
    "tensor dtype",
    "raw size",
    "two raw values",
    "index too large",
    "one step of three",
    "image shape",
]


@pytest.mark.parametrize("name", SUGGESTING)
def test_the_suggested_spec_fits(name):
    spec, _, bad = MISFITS[name]
    with pytest.raises(tfrio.ParseError) as raised:
        tfrio.parse_example(bad, {"a": spec})
    suggested = re.search(r"(tfrio\.\w+\(.*\)) would fit", str(raised.value))[1]
    fitting = eval(suggested, {"np": np, "tfrio": tfrio})
    assert isinstance(fitting, type(spec) | tfrio.RepeatedFeature)
    assert "a" in tfrio.parse_example(bad, {"a": fitting})


def test_the_error_says_what_is_stored():
    with pytest.raises(tfrio.ParseError, match=r"3 float"):
        tfrio.parse_example(example(a=floats(1, 2, 3)), {"a": PAIR})


def test_the_error_says_what_each_part_stores():
    with pytest.raises(tfrio.ParseError, match=r"2 int64 values in 'i', 1 int64 value in 'v'"):
        tfrio.parse_example(entries([1, 2], [1]), {"a": SPARSE})


def test_a_missing_key_lists_those_present_nearest_first():
    payload = example(age=ints(1), image_label=ints(1), zone=ints(1))
    with pytest.raises(tfrio.ParseError, match=r"'image_label'.*'age'"):
        tfrio.parse_example(payload, {"image/label": PAIR})


def test_a_key_in_the_other_half_of_a_sequence_example():
    payload = example(c=ints(1, 2)) + feature_lists(s=[ints(1, 2)])
    with pytest.raises(tfrio.ParseError, match=r"context"):
        tfrio.parse_example(payload, {"c": tfrio.FeatureList(PAIR)})
    with pytest.raises(tfrio.ParseError, match=r"FeatureList"):
        tfrio.parse_example(payload, {"s": PAIR})
    optional = tfrio.VarLenFeature(np.int64)
    with pytest.raises(tfrio.ParseError, match=r"FeatureList"):
        tfrio.parse_example(payload, {"s": optional})
    with pytest.raises(tfrio.ParseError, match=r"context"):
        tfrio.parse_example([example(c=ints(1))] * 100, {"c": tfrio.FeatureList(optional)})
    context, lists, _ = tfrio.parse_sequence_example(payload, {"s": optional}, {"s": optional})
    assert (context["s"].tolist(), lists["s"].to_list()) == ([], [[1, 2]])


def test_kinds_that_differ_within_a_batch_with_no_spec():
    with pytest.raises(tfrio.ParseError) as raised:
        tfrio.parse_example([example(a=ints(1)), example(a=floats(1))])
    assert (raised.value.key, raised.value.record) == ("a", 1)


@pytest.mark.parametrize("shape", [[2**40], [2**32, 2**32], [2**62, 4], [2**31] * 3])
@pytest.mark.parametrize("enum", [1, 7], ids=["float32", "string"])
def test_a_tiny_record_that_declares_a_huge_tensor(shape, enum):
    value = nest(5, bytes(4)) if enum == 1 else nest(8, b"x")
    data = bytes([8, enum]) + nest(2, *(nest(2, b"\x08" + varint(n)) for n in shape)) + value
    start = time.process_time()
    with pytest.raises(tfrio.LimitError):
        tfrio.parse_tensor(data)
    with pytest.raises(tfrio.LimitError):
        tfrio.parse_example([blob(data)], {"a": tfrio.TensorFeature()})
    assert time.process_time() - start < 5


def test_a_tiny_record_that_declares_a_huge_number_of_rows():
    spec, _, bad = partitioned("ValueRowIds", [], [0, 0, 2**50])
    with pytest.raises(tfrio.LimitError):
        tfrio.parse_example([bad], {"a": spec})


BAD_SPECS = [
    lambda: tfrio.FixedLenFeature([-1], np.int64),
    lambda: tfrio.FixedLenFeature([None], np.int64),
    lambda: tfrio.FixedLenFeature([2], np.int64, [1, 2, 3]),
    lambda: tfrio.FixedLenFeature([], np.int64, 1.5),
    lambda: tfrio.FixedLenFeature([], np.int8, 300),
    lambda: tfrio.FixedLenFeature([], np.int64, "1"),
    lambda: tfrio.FixedLenFeature([], bytes, 0),
    lambda: tfrio.FixedLenFeature([], np.complex64),
    lambda: tfrio.FixedLenFeature([], None),
    lambda: tfrio.FixedLenSequenceFeature([2], np.int64, True, [1, 2]),
    lambda: tfrio.SparseFeature(["i", "j"], "v", np.int64, [5]),
    lambda: tfrio.SparseFeature([], "v", np.int64, []),
    lambda: Ragged(np.int64, partitions=["p"]),
    lambda: Ragged(np.int64, partitions=[Ragged.UniformRowLength(-1)]),
    lambda: tfrio.RawFeature(np.int16, [-1, -1]),
    lambda: tfrio.RawFeature(np.int16, [-1, 0]),
    lambda: tfrio.RawFeature(np.int16, divisor=0),
    lambda: tfrio.RawFeature(object),
    lambda: tfrio.FixedLenFeature([2**40, 2**40], np.int64),
    lambda: tfrio.ImageFeature([2]),
    lambda: tfrio.ImageFeature([2, 2, 1], "RGB"),
    lambda: tfrio.ImageFeature(mode="sepia"),
    lambda: tfrio.RepeatedFeature(PAIR),
    lambda: tfrio.FeatureList(tfrio.FeatureList(PAIR)),
    lambda: np.int64,
]


@pytest.mark.parametrize("make", BAD_SPECS, ids=range(len(BAD_SPECS)))
def test_a_spec_that_makes_no_sense_is_refused_before_any_record(make):
    with pytest.raises((TypeError, ValueError)):
        tfrio.parse_example([], {"a": make()})


def ranking_list(documents):
    """TF-Ranking's ExampleListWithContext."""
    return b"".join(nest(1, document) for document in documents) + nest(2, example(q=ints(1)))


LISTS_OF_EXAMPLES = {
    "ranking": ranking_list([example(a=ints(n)) for n in range(3)]),
    "long documents": ranking_list([example(a=floats(*range(99)), b=strings(b"x" * 300))]),
    "an empty document": ranking_list([example(), example(a=ints(1))]),
    "only a context": ranking_list([]),
    "serving's Input": nest(1, nest(1, example(a=ints(1)))),
}


@pytest.mark.parametrize("payload", LISTS_OF_EXAMPLES.values(), ids=LISTS_OF_EXAMPLES)
@pytest.mark.parametrize(
    "features",
    [None, ["a"], {"a": tfrio.VarLenFeature(np.int64)}, {"a": tfrio.FixedLenFeature([], "i8", 0)}],
    ids=["no spec", "keys", "variable", "default"],
)
def test_a_list_of_examples_is_no_example(payload, features, tmp_path):
    path = frames.write(tmp_path / "data", [example(a=ints(1))] * 20 + [payload])
    reader = tfrio.ExampleReader(path, features)
    for read in (
        lambda: reader[20],
        lambda: list(reader.batches(32)),
        lambda: tfrio.parse_example(payload, features),
        lambda: tfrio.parse_sequence_example(payload),
        lambda: tfrio.infer_features(path),
    ):
        with pytest.raises(tfrio.ParseError, match="RecordReader"):
            read()


HOSTILE = "\x1b[2J\r\x9b"


@pytest.mark.parametrize(
    "use",
    [
        lambda: tfrio.serialize_example({HOSTILE: object()}),
        lambda: tfrio.serialize_example({HOSTILE: 1}, {"a": PAIR}),
        lambda: tfrio.serialize_example({HOSTILE: None}, {HOSTILE: TENSOR}),
        lambda: tfrio.serialize_example({}, {HOSTILE: 1}),
        lambda: tfrio.parse_example([example(**{HOSTILE: one}) for one in (ints(1), floats(1))]),
        lambda: tfrio.parse_example(example(**{HOSTILE: ints(1)}), {"a": PAIR}),
        lambda: tfrio.parse_example(
            example(p=ints(5), **{HOSTILE: ints(1)}),
            {"a": Ragged(np.int64, HOSTILE, [Ragged.RowLengths("p")])},
        ),
    ],
)
def test_a_key_in_a_message_cannot_steer_a_terminal(use):
    with pytest.raises((TypeError, ValueError, tfrio.ParseError)) as raised:
        use()
    assert str(raised.value).isprintable() and "\\x1b[2J" in str(raised.value)
