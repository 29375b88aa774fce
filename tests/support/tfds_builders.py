"""Small data sets, built and read back by the real `tensorflow-datasets`."""

import functools
import io
import os

import numpy as np

RECORDS = 7


@functools.cache
def import_tfds():
    os.environ["NO_GCE_CHECK"] = "true"
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True  # It would look for the data set in a bucket.
    tfds.disable_progress_bar()
    return tfds


def build(folder, features, splits, shards=2):
    """Write `splits`, lists of examples by name, and return the data set's folder."""
    tfds = import_tfds()

    with tfds.core.registered.skip_registration():

        class Sample(tfds.core.GeneratorBasedBuilder):
            VERSION = tfds.core.Version("1.2.3")

            def _info(self):
                described = tfds.features.FeaturesDict(features)
                return tfds.core.DatasetInfo(
                    builder=self, features=described, disable_shuffling=True
                )

            def _split_generators(self, _):
                return {name: self._generate_examples(rows) for name, rows in splits.items()}

            def _generate_examples(self, rows):
                yield from enumerate(rows)

    builder = Sample(data_dir=str(folder))
    config = tfds.download.DownloadConfig(try_download_gcs=False, num_shards=shards)
    builder.download_and_prepare(download_config=config)
    return builder.data_path


def read(folder, split="train", decoders=None):
    """What TFDS reads, in stored order: arrays, with lists for what is ragged."""
    tfds = import_tfds()
    config = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    builder = tfds.builder_from_directory(str(folder))
    dataset = builder.as_dataset(split=split, read_config=config, decoders=decoders)
    return [_plain(example) for example in dataset]


def _plain(value):
    import tensorflow as tf

    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tf.data.Dataset):
        return _by_field(value.element_spec, [_plain(step) for step in value])
    if isinstance(value, tf.RaggedTensor):
        return [_plain(row) for row in value]
    return value.numpy()


def _by_field(spec, steps):
    if isinstance(spec, dict):
        return {key: _by_field(spec[key], [step[key] for step in steps]) for key in spec}
    return steps


def _numbers(rng, shape, dtype):
    """Values over the whole range of `dtype`."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return np.asarray(rng.standard_normal(shape), dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    info = np.iinfo(dtype)
    return np.asarray(rng.integers(info.min, info.max, shape, dtype, endpoint=True))


def _picture(rng, height, width, channels=3):
    """Smooth, as a photograph is."""
    ramp = np.add.outer(np.arange(height), np.arange(width))[..., None]
    return (ramp * rng.integers(1, 4, channels) + rng.integers(80)).astype(np.uint8)


def _file(pixels, file_format, mode=None):
    from PIL import Image

    file = io.BytesIO()
    image = Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(file, file_format)
    return file.getvalue()


def kinds():
    """For each way in which TFDS stores a feature: its fields, as `(feature, make(rng, i))`."""
    f = import_tfds().features

    def tensor(shape, dtype, **options):
        def make(rng, i):
            return _numbers(rng, [n or int(rng.integers(1, 4)) for n in shape], dtype)

        return f.Tensor(shape=shape, dtype=dtype, **options), make

    def image(shape, dtype=np.uint8, **options):
        def make(rng, i):
            return _numbers(rng, [n or int(rng.integers(2, 6)) for n in shape], dtype)

        return f.Image(shape=shape, dtype=dtype, **options), make

    def group(**fields):
        feature = f.FeaturesDict({key: field[0] for key, field in fields.items()})
        return feature, lambda rng, i: {key: field[1](rng, i) for key, field in fields.items()}

    def sequence(field, length=None, kind=f.Sequence, least=0):
        def make(rng, i):
            count = length or least + (i + least) % 4
            return [field[1](rng, int(rng.integers(100))) for _ in range(count)]

        return kind(field[0], length=length), make

    def sometimes(field):
        return field[0], lambda rng, i: None if i % 2 else field[1](rng, i)

    def given(shape, *how, dtype=np.uint8):
        feature = f.Image(shape=shape, dtype=dtype)
        return feature, lambda rng, i: _file(_picture(rng, 16, 24), *how)

    integers = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
    dtypes = [*integers, "float16", "float32", "float64"]
    scalar = tensor((), np.int32)
    text = f.Text(), lambda rng, i: "naïve " * (i % 3)
    label = f.ClassLabel(names=["cat", "dog", "small bird"]), lambda rng, i: i % 4 - 1
    box = f.BBoxFeature(), lambda rng, i: f.BBox(0.1, 0.2, 0.5, 0.3 + i / 200)
    jpeg = f.Image(shape=(16, 24, 3), encoding_format="jpeg"), lambda rng, i: _picture(rng, 16, 24)
    words = f.Tensor(shape=(2, None), dtype=np.str_), lambda rng, i: [["a"] * (i + 1)] * 2
    return {
        "dict": {"outer": group(a=scalar, inner=group(b=scalar, **{"c/d": scalar}))},
        "tensor": {name: tensor((2, 3), np.dtype(name)) for name in dtypes}
        | {"scalar": (f.Scalar(np.float32), lambda rng, i: i / 3), "words": words},
        "encoded": {
            f"{encoding}_{name}": tensor((2, 3), np.dtype(name), encoding=encoding)
            for encoding in ["bytes", "zlib"]
            for name in ["bool", "uint8", "int32", "uint64", "float16", "float64"]
        }
        | {"scalar": tensor((), np.float64, encoding="bytes")}
        | {"zlib_scalar": tensor((), np.float64, encoding="zlib")},
        "one_unknown": {
            f"{encoding}_{place}": tensor(shape, np.int16, encoding=encoding)
            for encoding in ["none", "bytes", "zlib"]
            for place, shape in enumerate([(None,), (None, 2, 3), (2, None, 3), (2, 3, None)])
        },
        "many_unknown": {
            "bytes": tensor((None, None), np.float64, encoding="bytes"),
            "zlib": tensor((None, 2, None), np.uint8, encoding="zlib"),
        },
        "optional": {
            "int": sometimes(tensor((), np.int32, optional=True)),
            "float": sometimes(tensor((2,), np.float32, optional=True)),
            "bool": sometimes(tensor((), np.bool_, optional=True)),
            "string": sometimes((f.Tensor(shape=(), dtype=np.str_, optional=True), text[1])),
        },
        "sequence": {
            "scalars": sequence(scalar),
            "matrices": sequence(tensor((2, 3), np.float32)),
            "objects": sequence(group(label=label, box=box, name=text)),
            "raw": sequence(tensor((2,), np.float64, encoding="bytes")),
            "zlib": sequence(tensor((2,), np.float64, encoding="zlib")),
            "images": sequence(image((4, 5, 3))),
            "three": sequence(tensor((2,), np.uint8), 3),
            "three_texts": sequence(text, 3),
            "three_images": sequence(image((4, 5, 3)), 3),
            "three_zlib": sequence(tensor((2,), np.int8, encoding="zlib"), 3),
        },
        "nested": {
            "two": sequence(sequence(scalar)),
            "three": sequence(sequence(sequence(tensor((2,), np.float32)))),
            "texts": sequence(group(title=text, lines=sequence(text))),
            "images": sequence(sequence(image((4, 5, 3)))),
            "raw": sequence(sequence(tensor((2,), np.float64, encoding="bytes"))),
        },
        "image": {f"png_{channels}": image((4, 5, channels)) for channels in [1, 3, 4]}
        | {f"deep_{channels}": image((4, 5, channels), np.uint16) for channels in [1, 3, 4]}
        | {
            "any_size": image((None, None, 3)),
            "any_size_deep": image((None, None, 1), np.uint16),
            "jpeg": jpeg,
            "given_jpeg": given((None, None, 3), "JPEG"),
            "given_gray": given((16, 24, 3), "PNG", "L"),
            "given_palette": given((16, 24, 3), "PNG", "P"),
            "given_alpha": given((16, 24, 3), "PNG", "RGBA"),
            "given_shallow": given((16, 24, 3), "PNG", dtype=np.uint16),
            "mask": (f.LabeledImage(labels=["sky", "road"]), image((4, 5, 1))[1]),
        },
        "float_image": {
            "depth": image((4, 5, 1), np.float32),
            "any_size": image((None, None, 1), np.float32),
            "frames": sequence(image((4, 5, 1), np.float32)),
        },
        "label": {
            "label": label,
            "unnamed": (f.ClassLabel(num_classes=9), lambda rng, i: i),
            "a": group(**{"b/c": label}),
        },
        "text": {"text": text},
        "media": {
            "video": (f.Video((None, 4, 5, 3)), sequence(image((4, 5, 3)), least=1)[1]),
            "clip": (f.Video((2, 4, 5, 1)), sequence(image((4, 5, 1)), 2)[1]),
            "audio": (f.Audio(sample_rate=8000), tensor((None,), np.int64)[1]),
            "stereo": (f.Audio(shape=(None, 2), dtype=np.int16), tensor((None, 2), np.int16)[1]),
            "box": box,
        },
        "translation": {
            "pair": (f.Translation(["de", "en"]), lambda rng, i: {"de": f"Nr. {i}", "en": "no."}),
            "many": (
                f.TranslationVariableLanguages(["de", "en", "fr"]),
                lambda rng, i: {"en": "cat", "fr": ["chat", "chatte"][: 1 + i % 2]},
            ),
        },
        "rlds": {
            "steps": sequence(
                group(
                    action=tensor((7,), np.float32),
                    is_last=tensor((), np.bool_),
                    instruction=text,
                    observation=group(
                        jpeg=jpeg,
                        wrist=image((None, None, 3)),
                        depth=image((4, 5, 1), np.uint16),
                        joints=tensor((3,), np.float64, encoding="zlib"),
                        cloud=tensor((None, 3), np.float32, encoding="bytes"),
                        grid=tensor((None, None), np.uint8, encoding="zlib"),
                        contacts=sequence(tensor((2,), np.float32)),
                    ),
                ),
                kind=f.Dataset,
            ),
            "episode_id": scalar,
        },
    }


def build_kind(folder, kind):
    fields = kinds()[kind]
    rng = np.random.default_rng(0)
    rows = [{key: make(rng, i) for key, (_, make) in fields.items()} for i in range(RECORDS)]
    return build(folder, {key: feature for key, (feature, _) in fields.items()}, {"train": rows})
