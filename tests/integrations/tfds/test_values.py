"""DatasetReader gives what TensorFlow Datasets itself reads."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tfrio
from support import corpus, tfds_builders
from tfrio.tfds import DatasetReader

pytest.importorskip("tensorflow_datasets")

KINDS = [
    *["dict", "tensor", "encoded", "one_unknown", "many_unknown", "optional", "sequence"],
    *["nested", "image", "float_image", "label", "text", "media", "translation", "rlds"],
]
BRIDGE = "bridge_dataset/1.0.0"


def assert_same(ours, theirs, key=""):
    if isinstance(theirs, dict):
        assert sorted(ours) == sorted(theirs), key
        for name in theirs:
            assert_same(ours[name], theirs[name], f"{key}/{name}")
    elif isinstance(theirs, bytes):
        assert type(ours) is bytes and ours == theirs, key
    elif isinstance(theirs, list):
        assert len(ours) == len(theirs), key
        for i, item in enumerate(theirs):
            assert_same(ours[i], item, key)
    else:
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), key
        if "jpeg" in key or "/image_" in key:  # TensorFlow's default is a less exact transform.
            difference = np.abs(ours.astype(int) - theirs)
            assert difference.max() <= 24 and difference.mean() < 2.5, key
        else:
            np.testing.assert_array_equal(ours, theirs, key)


def row(batch, i):
    return {k: row(v, i) for k, v in batch.items()} if isinstance(batch, dict) else batch[i]


def assert_reads_as(reader, expected):
    count = len(expected)
    assert len(reader) == count
    assert_same(list(reader), expected)
    assert_same([reader[i] for i in range(count)], expected)
    order = [*reversed(range(count)), 0]
    batch = reader.read(order)
    assert_same([row(batch, i) for i in range(len(order))], [expected[i] for i in order])
    batches = list(reader.batches(3))
    assert_same([row(batches[i // 3], i % 3) for i in range(count)], expected)


def test_every_kind_that_is_built_is_compared():
    assert sorted(tfds_builders.kinds()) == sorted(KINDS)


@pytest.mark.parametrize("kind", KINDS)
def test_values_dtypes_and_shapes(built, kind):
    reader = DatasetReader(built(kind))
    assert_reads_as(reader, tfds_builders.read(built(kind)))
    assert sorted(reader.read([])) == sorted(reader[0])


def test_real_robot_episodes():
    folder = corpus.path(BRIDGE)
    assert_reads_as(DatasetReader(folder, "val"), tfds_builders.read(folder, "val"))


def test_real_images_left_encoded():
    folder = corpus.path(BRIDGE)
    decoders = {"steps": tfds_builders.import_tfds().decode.SkipDecoding()}
    expected = tfds_builders.read(folder, decoders=decoders)
    for ours, theirs in zip(DatasetReader(folder, decode_images=False), expected, strict=True):
        for camera in range(4):
            key = f"image_{camera}"
            assert list(ours["steps"]["observation"][key]) == list(
                theirs["steps"]["observation"][key]
            )


def test_real_images_equal_tensorflows_exact_decoding():
    import tensorflow as tf

    folder, key = corpus.path(BRIDGE), "steps/observation/image_0"
    readers = (DatasetReader(folder, keys=key, decode_images=decode) for decode in (True, False))
    decoded, encoded = (r.read(range(25))["steps"]["observation"]["image_0"] for r in readers)
    for ours, data in zip(decoded.values, encoded.values, strict=True):
        theirs = tf.io.decode_jpeg(data, dct_method="INTEGER_ACCURATE").numpy()
        assert np.abs(ours.astype(int) - theirs).max() <= 1


def test_an_episode_is_arrays_and_a_batch_is_ragged(built):
    reader = DatasetReader(built("rlds"))
    steps, batch = reader[3]["steps"], reader.read([3, 0, 2])["steps"]
    assert steps["action"].shape == (3, 7)
    assert steps["observation"]["jpeg"].shape == (3, 16, 24, 3)
    assert steps["observation"]["joints"].shape == (3, 3)
    assert reader[0]["steps"]["observation"]["depth"].shape == (0, 4, 5, 1)
    for field in [batch["action"], batch["instruction"], *batch["observation"].values()]:
        assert isinstance(field, tfrio.Ragged)
        assert field.lengths.tolist() == [3, 0, 2]
    assert batch["observation"]["jpeg"].values.shape == (5, 16, 24, 3)


@pytest.mark.parametrize("kind", KINDS)
def test_arrays_are_writable(built, kind):
    def arrays(value):
        if isinstance(value, np.ndarray) and value.dtype != object:
            yield value
        elif isinstance(value, tfrio.Ragged):
            yield from arrays(value.values)
        elif isinstance(value, (dict, list, np.ndarray)):
            for item in (
                value.values()
                if isinstance(value, dict)
                else value.flat
                if hasattr(value, "flat")
                else value
            ):
                yield from arrays(item)

    reader = DatasetReader(built(kind))
    for array in arrays([reader[3], reader.read([1, 2])]):
        assert array.flags.writeable and array.flags.c_contiguous and array.flags.aligned


def test_what_tfds_writes_but_cannot_read(tmp_path):
    f, rng = tfds_builders.import_tfds().features, np.random.default_rng(0)
    features = {
        "pairs": f.Sequence(f.Sequence(np.int32, length=2)),
        "gray_alpha": f.Image(shape=(2, 3, 2)),
        "deep_gray_alpha": f.Image(shape=(2, 3, 2), dtype=np.uint16),
        "sometimes": f.Tensor(shape=(2,), dtype=np.int16, encoding="zlib", optional=True),
    }
    written = {
        "pairs": list(np.arange(6, dtype=np.int32).reshape(3, 2)),
        "gray_alpha": rng.integers(256, size=(2, 3, 2), dtype=np.uint8),
        "deep_gray_alpha": rng.integers(65536, size=(2, 3, 2), dtype=np.uint16),
        "sometimes": np.int16([1, 2]),
    }
    rows = [written, {**written, "sometimes": None}]
    folder = tfds_builders.build(tmp_path, features, {"train": rows})
    expected = [written, {**written, "sometimes": np.int16([-32768, -32768])}]
    assert_reads_as(DatasetReader(folder), expected)


def test_text_with_an_encoder_is_its_ids(tmp_path):
    tfds = tfds_builders.import_tfds()
    encoder = tfds.deprecated.text.ByteTextEncoder()
    features = {"text": tfds.features.Text(encoder=encoder)}
    folder = tfds_builders.build(tmp_path, features, {"train": [{"text": "abc"}]}, shards=1)
    assert DatasetReader(folder)[0]["text"].tolist() == encoder.encode("abc")


def test_class_names(built):
    reader = DatasetReader(built("label"))
    assert (
        reader.class_names("label") == reader.class_names("a/b/c") == ["cat", "dog", "small bird"]
    )
    assert reader.class_names("unnamed") is None
    assert DatasetReader(built("image")).class_names("mask") == ["sky", "road"]
    with pytest.raises(ValueError, match="'a' is no class label"):
        reader.class_names("a")


def test_the_older_form_of_features_json(built, tmp_path):
    def node(name, content, **more):
        return {"type": f"tensorflow_datasets.core.features.{name}", "content": content, **more}

    def sequence(feature, length=None):
        return node("sequence_feature.Sequence", {"feature": feature, "length": length})

    image = {"shape": [4, 5, 3], "dtype": "uint8", "encoding_format": "png"}
    matrix = {"shape": {"dimensions": ["2", "3"]}, "dtype": "float32"}
    label = node("class_label_feature.ClassLabel", {"num_classes": 3})
    features = {
        "scalars": sequence(node("feature.Tensor", {"shape": [], "dtype": "int32"})),
        "three": sequence(node("feature.Tensor", {"shape": [2], "dtype": "uint8"}), 3),
        "images": sequence(node("image_feature.Image", image)),
        "objects": sequence(node("features_dict.FeaturesDict", {"label": label})),
        "matrices": sequence(
            node(
                "tensor_feature.Tensor",
                json.dumps(matrix),
                proto_cls="tensorflow_datasets.TensorFeature",
            )
        ),
    }
    folder = Path(shutil.copytree(built("sequence"), tmp_path / "1.2.3"))
    (folder / "features.json").write_text(json.dumps(node("features_dict.FeaturesDict", features)))
    assert_reads_as(DatasetReader(folder), tfds_builders.read(folder))


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    splits = {"train": [{"n": i} for i in range(50)], "test": [{"n": -i} for i in range(1, 10)]}
    return tfds_builders.build(tmp_path_factory.mktemp("n"), {"n": np.int64}, splits, shards=4)


@pytest.mark.parametrize(
    "split",
    [
        *["train", "all", "test+train", "train[:80%]", "train[80%:]", "train[-25%:]"],
        *["train[1%:5%]", "train[12.5%:77%]", "train[10:30]", "train[-7:-2]", "train[:1_0]"],
        *["train[2shard]", "train[1:3shard]", "train[-1shard:]", "train[:-1shard]"],
        *["train[:10%] + test[2:4] + train[-10%:]", "train[:20]+train[10:30]"],
    ],
)
def test_splits(numbered, split):
    assert_reads_as(DatasetReader(numbered, split), tfds_builders.read(numbered, split))


def test_the_example_learns_with_no_tensorflow():
    pytest.importorskip("torch")
    script = Path(__file__).parents[3] / "examples" / "robot_policy.py"
    absent = dict.fromkeys(["tensorflow", "tensorflow_datasets", "google.protobuf"])
    program = (
        f"import runpy, sys; sys.modules.update({absent}); "
        f"runpy.run_path({str(script)!r}, run_name='__main__')"
    )
    command = [sys.executable, "-c", program, corpus.path(BRIDGE), "--epochs", "5"]
    lines = subprocess.check_output(
        command, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
    ).splitlines()
    errors = [float(line.split()[-1]) for line in lines[1:]]
    assert lines[0] == "20 episodes to learn from, 5 held out"
    assert errors[-1] < errors[0] / 2
