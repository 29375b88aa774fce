"""Read, write and index TFRecord files at native speed, with no TensorFlow."""

import importlib as _importlib
import typing as _typing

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

if _typing.TYPE_CHECKING:
    from ._arrays import Ragged, Sparse
    from ._features.parse import (
        parse_example,
        parse_sequence_example,
        parse_single_example,
        parse_tensor,
        serialize_example,
        serialize_tensor,
    )
    from ._features.spec_files import load_features, save_features
    from ._features.specs import (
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
    from ._indexes.index import Index, build_index
    from ._info import build_info, crc32c
    from ._loader import Loader, mix
    from ._reading.indexing import write_indexes
    from ._reading.infer import infer_features
    from ._reading.readers import ExampleReader, RecordReader
    from ._writing.writers import ExampleWriter, RecordWriter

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

# Each module loads when one of its names is first used, so a process pays only for what it does.
_DEFERRED = {
    "Ragged": "_arrays",
    "Sparse": "_arrays",
    "Index": "_indexes.index",
    "build_index": "_indexes.index",
    "write_indexes": "_reading.indexing",
    "infer_features": "_reading.infer",
    "build_info": "_info",
    "crc32c": "_info",
    "Loader": "_loader",
    "mix": "_loader",
    "parse_example": "_features.parse",
    "parse_sequence_example": "_features.parse",
    "parse_single_example": "_features.parse",
    "parse_tensor": "_features.parse",
    "serialize_example": "_features.parse",
    "serialize_tensor": "_features.parse",
    "ExampleReader": "_reading.readers",
    "RecordReader": "_reading.readers",
    "load_features": "_features.spec_files",
    "save_features": "_features.spec_files",
    "FeatureList": "_features.specs",
    "FixedLenFeature": "_features.specs",
    "FixedLenSequenceFeature": "_features.specs",
    "ImageFeature": "_features.specs",
    "RaggedFeature": "_features.specs",
    "RawFeature": "_features.specs",
    "RepeatedFeature": "_features.specs",
    "SparseFeature": "_features.specs",
    "TensorFeature": "_features.specs",
    "VarLenFeature": "_features.specs",
    "ExampleWriter": "_writing.writers",
    "RecordWriter": "_writing.writers",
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
