"""Folders made by TensorFlow Datasets. `tfrio.tfds` is the public side."""

from __future__ import annotations

import os
from typing import Any

from .._storage.sources import Options
from ._folder import Folder, find_info
from ._schema import Field

__all__ = ["is_dataset_folder", "summary"]


def is_dataset_folder(path: str | os.PathLike[str], storage_options: Options = None) -> bool:
    """Whether `path` is a folder, local or remote, that holds a `dataset_info.json`."""
    return find_info(path, storage_options) is not None


def summary(path: str | os.PathLike[str], storage_options: Options = None) -> dict[str, Any]:
    """What the metadata says, fit for JSON. A shape starts with the lengths of any sequences."""
    folder = Folder(path, storage_options)
    return {
        "name": folder.name,
        "config": folder.config,
        "version": folder.version,
        "format": folder.formats[0],
        "splits": {
            name: {"records": sum(lengths), "shards": len(lengths), "bytes": size}
            for name, (lengths, size, _) in folder.splits.items()
        },
        "features": {field.key: _describe(field) for field in folder.fields},
    }


def _describe(field: Field) -> dict[str, Any]:
    extras = {"classes": field.classes, "problem": field.problem}
    return {
        "kind": field.kind,
        "dtype": field.dtype or None,
        "shape": [*field.lengths, *field.shape],
        **{name: value for name, value in extras.items() if value is not None},
    }
