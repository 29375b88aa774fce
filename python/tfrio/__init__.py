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
    from ._info import build_info, crc32c
    from ._loader import Loader, mix
    from ._reading.infer import infer_features
    from ._reading.readers import ExampleReader, RecordReader
    from ._records.index import Index, build_index
    from ._records.indexing import write_indexes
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
    "_arrays": "Ragged Sparse",
    "_features.parse": "parse_example parse_sequence_example parse_single_example parse_tensor "
    "serialize_example serialize_tensor",
    "_features.spec_files": "load_features save_features",
    "_features.specs": "FeatureList FixedLenFeature FixedLenSequenceFeature ImageFeature "
    "RaggedFeature RawFeature RepeatedFeature SparseFeature TensorFeature VarLenFeature",
    "_records.index": "Index build_index",
    "_info": "build_info crc32c",
    "_loader": "Loader mix",
    "_records.indexing": "write_indexes",
    "_reading.infer": "infer_features",
    "_reading.readers": "ExampleReader RecordReader",
    "_writing.writers": "ExampleWriter RecordWriter",
}
_INTEGRATIONS = "arrow", "ray", "text", "tfds", "torch"

for _name in __all__:
    if isinstance(_class := globals().get(_name), type) and issubclass(_class, Exception):
        _class.__module__ = __name__  # As tracebacks show it.

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _INTEGRATIONS:
            return _importlib.import_module(f".{name}", __name__)
        for module, names in _DEFERRED.items():
            if name in names.split():
                value = getattr(_importlib.import_module(f".{module}", __name__), name)
                return globals().setdefault(name, value)
        raise AttributeError(f"module 'tfrio' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
