"""Feature specs: what a record holds, for reading and for writing."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .dtypes import any_dtype, cast, dtype_code, is_bytes, list_dtype, shape_of

# Pillow's modes that have a uint8 for each channel.
IMAGE_CHANNELS = {"L": 1, "LA": 2, "RGB": 3, "RGBA": 4, "CMYK": 4, "YCbCr": 3, "HSV": 3}


class Spec:
    """Compares by value, and prints as Python that makes it again."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def _padding(self) -> Any:
        """What pads rows to the longest of their batch, or `None` if nothing is padded."""
        return None

    @property
    def _splits_exactly(self) -> bool:
        """Whether each row of a batch is what reading its record alone gives."""
        return True

    def _set(self, **fields: Any) -> None:
        self.__dict__.update(fields)

    def __repr__(self) -> str:
        arguments = []
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.default is dataclasses.MISSING:
                arguments.append(_code(value))
            elif _code(value) != _code(field.default):
                arguments.append(f"{field.name}={_code(value)}")
        return f"tfrio.{type(self).__qualname__}({', '.join(arguments)})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(repr(self))


def _code(value: Any) -> str:
    if isinstance(value, np.dtype | type):
        return dtype_code(value)
    if isinstance(value, np.ndarray):
        return _code(value.tolist())
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_code, value))}]"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    return repr(value)


def _default(value: Any, dtype: Any, shape: tuple[Any, ...]) -> Any:
    """A scalar, or an array of `shape`; read-only."""
    if value is None:
        return None
    try:
        array = cast(value, dtype).copy()
    except (TypeError, ValueError) as error:
        raise type(error)(f"the default_value {value!r} does not fit: {error}") from None
    if array.size not in (1, math.prod(shape)):
        raise ValueError(f"a default_value of {array.size} values does not fit {list(shape)}")
    if is_bytes(dtype):  # One form for each value, so that it prints, pickles and compares.
        for place, item in np.ndenumerate(array):
            data = item.encode() if isinstance(item, str) else bytes(item)
            array[place] = data.decode() if dtype is str else data
    array = array.reshape(() if array.size == 1 else shape)
    array.flags.writeable = False
    return array


def _check_key(key: Any) -> None:
    if not isinstance(key, str):
        raise TypeError(f"a key must be a str, got {key!r}")


@dataclass(frozen=True, eq=False, repr=False)
class FixedLenFeature(Spec):
    """The same number of values in every record: `shape`, or `[B, *shape]` in a batch.

    `default_value` stands in for a missing key; a scalar is broadcast.

    >>> spec = {"x": tfrio.FixedLenFeature([3], np.float32)}
    >>> tfrio.ExampleReader("train.tfrecord", spec).read([0, 1])["x"].shape
    (2, 3)
    """

    shape: Any
    dtype: Any
    default_value: Any = None

    def __post_init__(self) -> None:
        self._set(shape=shape_of(self.shape), dtype=list_dtype(self.dtype))
        self._set(default_value=_default(self.default_value, self.dtype, self.shape))


@dataclass(frozen=True, eq=False, repr=False)
class VarLenFeature(Spec):
    """Any number of values: a 1-D array, or a `Ragged` in a batch. A missing key is empty.

    >>> records = [tfrio.serialize_example({"ids": ids}) for ids in ([1, 2], [3])]
    >>> tfrio.parse_example(records, {"ids": tfrio.VarLenFeature(np.int32)})["ids"].to_list()
    [[1, 2], [3]]
    """

    dtype: Any

    def __post_init__(self) -> None:
        self._set(dtype=list_dtype(self.dtype))


@dataclass(frozen=True, eq=False, repr=False)
class FixedLenSequenceFeature(Spec):
    """Any number of elements of `shape`: `[T, *shape]`, padded with `default_value` in a batch.

    >>> records = [tfrio.serialize_example({"ids": ids}) for ids in ([1, 2], [3])]
    >>> spec = {"ids": tfrio.FixedLenSequenceFeature([], np.int64, default_value=-1)}
    >>> tfrio.parse_example(records, spec)["ids"].tolist()
    [[1, 2], [3, -1]]
    """

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None

    def __post_init__(self) -> None:
        self._set(shape=shape_of(self.shape, smallest=1), dtype=list_dtype(self.dtype))
        self._set(default_value=_default(self.default_value, self.dtype, ()))

    @property
    def _padding(self) -> Any:
        if self.default_value is not None:
            return self.default_value
        return "" if self.dtype is str else b"" if is_bytes(self.dtype) else 0

    @property
    def _splits_exactly(self) -> bool:
        return False  # Padding hides a row's length.


@dataclass(frozen=True, eq=False, repr=False)
class StoredPartition(Spec):
    key: str

    def __post_init__(self) -> None:
        _check_key(self.key)


@dataclass(frozen=True, eq=False, repr=False)
class RaggedFeature(Spec):
    """Nested rows of different lengths, stored as flat values and `partitions`, outermost first.

    `row_splits_dtype` and `validate` are accepted as in TensorFlow, and change nothing: row splits
    are int64, and partitions are always checked.

    >>> lengths = tfrio.RaggedFeature.RowLengths("n")
    >>> spec = {"v": tfrio.RaggedFeature(np.int64, partitions=[lengths])}
    >>> record = tfrio.serialize_example({"v": [[1, 2], [], [3]]}, spec)
    >>> tfrio.parse_example(record, spec)["v"].to_list()
    [[1, 2], [], [3]]
    """

    class RowSplits(StoredPartition):
        """`key` holds where each row starts, and where the last one ends."""

    class RowLengths(StoredPartition):
        """`key` holds the length of each row."""

    class RowStarts(StoredPartition):
        """`key` holds where each row starts."""

    class RowLimits(StoredPartition):
        """`key` holds where each row ends."""

    class ValueRowIds(StoredPartition):
        """`key` holds the row of each value. It cannot express empty rows at the end."""

    @dataclass(frozen=True, eq=False, repr=False)
    class UniformRowLength(Spec):
        """Every row has `length` items. Nothing is stored."""

        length: int

        def __post_init__(self) -> None:
            self._set(length=shape_of([self.length], smallest=1)[0])

    dtype: Any
    value_key: str | None = None
    partitions: Sequence[Any] = ()
    row_splits_dtype: dataclasses.InitVar[Any] = None
    validate: dataclasses.InitVar[bool] = True

    def __post_init__(self, row_splits_dtype: Any, validate: bool) -> None:
        self._set(dtype=list_dtype(self.dtype), partitions=tuple(self.partitions))
        if self.value_key is not None:
            _check_key(self.value_key)
        for partition in self.partitions:
            if not isinstance(partition, StoredPartition | self.UniformRowLength):
                raise TypeError(
                    f"{partition!r} is not a partition, such as RaggedFeature.RowSplits"
                )


@dataclass(frozen=True, eq=False, repr=False)
class SparseFeature(Spec):
    """A `Sparse` of shape `size`, stored as a key of indices for each axis and a key of values.

    Entries come sorted row-major, or in the file's order if `already_sorted`.

    >>> spec = {"m": tfrio.SparseFeature(["rows", "cols"], "values", np.float32, [2, 2])}
    >>> record = tfrio.serialize_example({"rows": [1, 0], "cols": [0, 1], "values": [7.0, 5.0]})
    >>> tfrio.parse_example(record, spec)["m"].to_dense().tolist()
    [[0.0, 5.0], [7.0, 0.0]]
    """

    index_key: Any
    value_key: str
    dtype: Any
    size: Any
    already_sorted: bool = False

    def __post_init__(self) -> None:
        keys = (self.index_key,) if isinstance(self.index_key, str) else tuple(self.index_key)
        self._set(
            index_key=keys, dtype=list_dtype(self.dtype), size=shape_of(self.size, dense=False)
        )
        for key in (*keys, self.value_key):
            _check_key(key)
        if not keys or len(keys) != len(self.size):
            raise ValueError(f"the size {list(self.size)} needs one index key an axis, got {keys}")


@dataclass(frozen=True, eq=False, repr=False)
class TensorFeature(Spec):
    """An array of any dtype and shape, stored whole as a serialized TensorProto.

    A given `dtype` or `shape` is checked. A batch is stacked if `shape` is known, else a list.

    >>> spec = {"t": tfrio.TensorFeature(np.float64, [2, 2])}
    >>> tfrio.parse_example(tfrio.serialize_example({"t": np.eye(2) / 3}, spec), spec)["t"].dtype
    dtype('float64')
    """

    dtype: Any = None
    shape: Any = None

    def __post_init__(self) -> None:
        if self.dtype is not None:
            self._set(dtype=list_dtype(self.dtype, complex_too=True))
        if self.shape is not None:
            self._set(shape=shape_of(self.shape, unknown=True))


@dataclass(frozen=True, eq=False, repr=False)
class RawFeature(Spec):
    """An array stored as its bytes. `dtype` gives their byte order; one size may be -1.

    With `divisor` the values are fixed point: they read as float32 `stored / divisor`.

    >>> spec = {"x": tfrio.RawFeature(np.int16, divisor=100)}
    >>> record = tfrio.serialize_example({"x": [0.25, -1.504]}, spec)
    >>> tfrio.parse_example(record, spec)["x"].tolist()
    [0.25, -1.5]
    """

    dtype: Any
    shape: Any = (-1,)
    divisor: float | None = None

    def __post_init__(self) -> None:
        dtype, shape = any_dtype(self.dtype), shape_of(self.shape, unknown=True)
        if is_bytes(dtype) or dtype.hasobject or dtype.subdtype or not dtype.itemsize:
            raise TypeError(f"RawFeature needs elements of one size, such as np.uint8, not {dtype}")
        if shape.count(None) > 1 or (None in shape and 0 in shape):
            raise ValueError(
                f"the byte count cannot tell the shape {list(shape)}; use TensorFeature"
            )
        self._set(dtype=dtype, shape=tuple(-1 if size is None else size for size in shape))
        if self.divisor is None:
            return
        if dtype.kind not in "iu" and dtype.name not in ("float32", "float64"):
            raise TypeError(f"a divisor needs integers, float32 or float64, got {dtype}")
        if not math.isfinite(self.divisor) or self.divisor == 0:
            raise ValueError(f"the divisor must be finite and not zero, got {self.divisor}")
        self._set(divisor=float(self.divisor))


@dataclass(frozen=True, eq=False, repr=False)
class ImageFeature(Spec):
    """A JPEG or PNG file, read as `[H, W, C]`, converted to Pillow's `mode` if one is given.

    A batch is stacked if `shape` is fully known, else a list. Arrays are written as PNG.

    >>> spec = {"image": tfrio.ImageFeature(mode="RGB")}
    >>> record = tfrio.serialize_example({"image": np.zeros((4, 6, 3), np.uint8)}, spec)
    >>> tfrio.parse_example(record, spec)["image"].shape
    (4, 6, 3)
    """

    shape: Any = None
    mode: str | None = None

    def __post_init__(self) -> None:
        if self.mode is not None and self.mode not in IMAGE_CHANNELS:
            raise ValueError(f"mode must be one of {', '.join(IMAGE_CHANNELS)}; got {self.mode!r}")
        if self.shape is None:
            return
        self._set(shape=shape_of(self.shape, unknown=True))
        if len(self.shape) != 3:
            raise ValueError(f"an image's shape is [H, W, C], got {list(self.shape)}")
        if self.mode and self.shape[2] not in (None, IMAGE_CHANNELS[self.mode]):
            raise ValueError(f"mode {self.mode!r} does not have {self.shape[2]} channels")


Encoded = TensorFeature | RawFeature | ImageFeature


@dataclass(frozen=True, eq=False, repr=False)
class RepeatedFeature(Spec):
    """A bytes list whose every value is a tensor, raw array or image: `[T, ...]`, or a `Ragged`.

    >>> spec = {"frames": tfrio.RepeatedFeature(tfrio.RawFeature(np.uint8, [2, 2]))}
    >>> record = tfrio.serialize_example({"frames": np.zeros((5, 2, 2), np.uint8)}, spec)
    >>> tfrio.parse_example(record, spec)["frames"].shape
    (5, 2, 2)
    """

    spec: Encoded

    def __post_init__(self) -> None:
        if not isinstance(self.spec, Encoded):
            raise TypeError(f"only a tensor, raw or image feature can repeat, got {self.spec!r}")

    @property
    def _splits_exactly(self) -> bool:
        """A record's list of arrays is no list in a batch."""
        return not isinstance(self.spec, TensorFeature | ImageFeature | RepeatedFeature)


@dataclass(frozen=True, eq=False, repr=False)
class FeatureList(Spec):
    """`spec` at each step of a SequenceExample: `[T, ...]`, or a `Ragged` over steps in a batch.

    A missing list has no steps if `allow_missing`, or if `spec` is of variable length.

    >>> spec = {"xy": tfrio.FeatureList(tfrio.FixedLenFeature([2], np.float32))}
    >>> record = tfrio.serialize_example({"xy": np.ones((5, 2))}, spec)
    >>> tfrio.parse_example(record, spec)["xy"].shape
    (5, 2)
    """

    spec: Any
    allow_missing: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.spec, Feature) or isinstance(self.spec, FeatureList | SparseFeature):
            raise TypeError(f"a step of a feature list cannot be {self.spec!r}")

    @property
    def _splits_exactly(self) -> bool:
        """A record's list of arrays is no list in a batch."""
        return not isinstance(self.spec, TensorFeature | ImageFeature | RepeatedFeature)


Feature = (
    FixedLenFeature
    | VarLenFeature
    | FixedLenSequenceFeature
    | RaggedFeature
    | SparseFeature
    | Encoded
    | RepeatedFeature
    | FeatureList
)
Features = Mapping[str, Any] | Sequence[str] | None


def checked(features: Features) -> Any:
    """A copy of a `features` argument: a dict of specs, a list of keys, or `None`."""
    if features is None:
        return None
    if isinstance(features, str | bytes | Spec):
        raise TypeError(f"features must be a dict of specs or a list of keys, got {features!r}")
    keys = list(dict.fromkeys(features))
    for key in keys:
        _check_key(key)
    if not isinstance(features, Mapping):
        return keys
    for key, spec in features.items():
        if not isinstance(spec, Feature):
            raise TypeError(
                f"the spec of '{key}' must be one of tfrio's, such as tfrio.FixedLenFeature; "
                f"got {spec!r} from {type(spec).__module__}"
            )
    if hasattr(features, "_sampled"):  # An inferred spec remembers its sample, for errors.
        import copy

        return copy.copy(features)
    return dict(features)
