"""Read, write and index TFRecord files at native speed, with no TensorFlow."""

import importlib as _importlib
import typing as _typing

from ._arrays import Ragged, Sparse
from ._core import VERSION as __version__
from ._errors import (
    CorruptRecordError,
    FileChangedError,
    LimitError,
    ParseError,
    StaleIndexError,
    TFRecordError,
    TruncatedFileError,
)
from ._index import Index, build_index
from ._info import build_info, crc32c
from ._parse import (
    parse_example,
    parse_sequence_example,
    parse_single_example,
    parse_tensor,
    serialize_example,
    serialize_tensor,
)
from ._readers import ExampleReader, RecordReader
from ._specs import (
    FeatureList,
    FixedLenFeature,
    FixedLenSequenceFeature,
    ImageFeature,
    RaggedFeature,
    RawFeature,
    RepeatedFeature,
    SparseFeature,
    TensorFeature,
    VarLenFeature,
)

if _typing.TYPE_CHECKING:
    from ._indexing import write_indexes
    from ._infer import infer_features
    from ._loader import Loader, mix
    from ._spec_files import load_features, save_features
    from ._writers import ExampleWriter, RecordWriter

__all__ = [
    "CorruptRecordError",
    "ExampleReader",
    "ExampleWriter",
    "FeatureList",
    "FileChangedError",
    "FixedLenFeature",
    "FixedLenSequenceFeature",
    "ImageFeature",
    "Index",
    "LimitError",
    "Loader",
    "ParseError",
    "Ragged",
    "RaggedFeature",
    "RawFeature",
    "RecordReader",
    "RecordWriter",
    "RepeatedFeature",
    "Sparse",
    "SparseFeature",
    "StaleIndexError",
    "TFRecordError",
    "TensorFeature",
    "TruncatedFileError",
    "VarLenFeature",
    "__version__",
    "build_index",
    "build_info",
    "crc32c",
    "infer_features",
    "load_features",
    "mix",
    "parse_example",
    "parse_sequence_example",
    "parse_single_example",
    "parse_tensor",
    "save_features",
    "serialize_example",
    "serialize_tensor",
    "write_indexes",
]

# A process that only reads, such as a dataloader's worker, never loads these.
_DEFERRED = {
    "write_indexes": "_indexing",
    "infer_features": "_infer",
    "Loader": "_loader",
    "mix": "_loader",
    "load_features": "_spec_files",
    "save_features": "_spec_files",
    "ExampleWriter": "_writers",
    "RecordWriter": "_writers",
}

for _name in __all__:
    if isinstance(_class := globals().get(_name), type) and issubclass(_class, Exception):
        _class.__module__ = __name__  # As tracebacks show it.

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _DEFERRED:
            raise AttributeError(f"module 'tfrio' has no attribute '{name}'")
        module = _importlib.import_module(f".{_DEFERRED[name]}", __name__)
        return globals().setdefault(name, getattr(module, name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
