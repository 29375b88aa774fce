"""Random values for features, and strict comparison of arrays."""

import numpy as np

DTYPES = {"bytes": bytes, "float": np.float32, "int64": np.int64}
_SPECIAL_FLOATS = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 3.4e38], np.float32)


def objects(values):
    """A 1-D object array, whatever the values are."""
    array = np.empty(len(values), object)
    for place, value in enumerate(values):
        array[place] = value
    return array


def empty(kind):
    return np.empty(0, object if kind == "bytes" else DTYPES[kind])


def random_kind(rng):
    return list(DTYPES)[rng.integers(3)]


def random_values(rng, kind, count):
    """Floats with special values among them, integers of every varint length, or short bytes."""
    if kind == "float":
        values = rng.standard_normal(count, np.float32)
        return np.where(rng.random(count) < 0.1, rng.choice(_SPECIAL_FLOATS, count), values)
    if kind == "int64":
        widest = rng.choice([7, 14, 21, 35, 56, 64])
        bits = rng.integers(2**64, size=count, dtype=np.uint64)
        return (bits >> rng.integers(64 - widest, 64, count, np.uint64)).view(np.int64)
    sizes = rng.choice([0, 1, 3, 10, 130], count)
    return objects([rng.bytes(size) + bytes(int(rng.integers(2))) for size in sizes])


def random_array(rng, dtype, shape):
    dtype, count = np.dtype(dtype), int(np.prod(shape))
    if dtype.kind == "O":
        return random_values(rng, "bytes", count).reshape(shape)
    if dtype.kind == "b":
        return (rng.random(count) < 0.5).reshape(shape)
    return np.frombuffer(rng.bytes(count * dtype.itemsize), dtype).reshape(shape).copy()


def same(actual, expected):
    """Assert one shape, one dtype and the same bits, so that NaN and -0.0 count too."""
    __tracebackhide__ = True
    actual, expected = (
        objects([value]).reshape(()) if isinstance(value, (bytes, str)) else np.asarray(value)
        for value in (actual, expected)
    )
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), (actual, expected)
    if actual.dtype == object:
        assert actual.tolist() == expected.tolist(), (actual, expected)
    else:
        assert actual.tobytes() == expected.tobytes(), (actual, expected)


def flatten(value):
    """The innermost values of an array or a nest of `Ragged`, in one dimension."""
    while hasattr(value, "row_splits"):
        value = value.values
    return np.ravel(value)
