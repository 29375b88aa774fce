"""Examples read and written by the protobuf library, with TensorFlow's message classes."""

import numpy as np
import tensorflow as tf

from support.arrays import DTYPES, objects

TF_DTYPES = {"bytes": tf.string, "float": tf.float32, "int64": tf.int64}


def to_feature(values):
    """`None` gives a Feature of no kind."""
    feature = tf.train.Feature()
    if values is not None:
        values = np.ravel(values)
        name = {"O": "bytes_list", "f": "float_list"}.get(values.dtype.kind, "int64_list")
        getattr(feature, name).SetInParent()
        getattr(feature, name).value.extend(values.tolist())
    return feature


def serialize(context, lists=None):
    """An Example of arrays, or a SequenceExample if there are `lists` of arrays too."""
    features = tf.train.Features(feature={key: to_feature(value) for key, value in context.items()})
    if lists is None:
        return tf.train.Example(features=features).SerializeToString()
    message = tf.train.SequenceExample(context=features)
    for key, steps in lists.items():
        message.feature_lists.feature_list[key].feature.extend(map(to_feature, steps))
    return message.SerializeToString()


def from_feature(feature):
    """The kind and a 1-D array, or two `None`."""
    name = feature.WhichOneof("kind")
    if name is None:
        return None, None
    kind, values = name.removesuffix("_list"), list(getattr(feature, name).value)
    return kind, objects(values) if kind == "bytes" else np.array(values, DTYPES[kind])


def parse(payload):
    """The context as `{key: (kind, values)}`, and the feature lists with a list of those a key."""
    message = tf.train.SequenceExample.FromString(payload)
    context = {key: from_feature(value) for key, value in message.context.feature.items()}
    lists = message.feature_lists.feature_list
    return context, {key: [from_feature(step) for step in lists[key].feature] for key in lists}


def write_file(path, payloads, compression=None):
    with tf.io.TFRecordWriter(str(path), (compression or "").upper()) as writer:
        for payload in payloads:
            writer.write(payload)
    return path


def read_files(paths, compression=None):
    dataset = tf.data.TFRecordDataset([str(path) for path in paths], (compression or "").upper())
    return list(dataset.as_numpy_iterator())
