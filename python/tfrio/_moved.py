"""Keeps the names of modules that stored pickles use, now that their contents live elsewhere."""

from __future__ import annotations

import importlib
from importlib.machinery import ModuleSpec
from types import ModuleType

_NEW_HOMES = {
    "tfrio._indexes": "tfrio._records",
    "tfrio._indexes.index": "tfrio._records.index",
    "tfrio._reading.indexing": "tfrio._records.indexing",
    "tfrio._torch": "tfrio.torch",
    "tfrio._torch.records": "tfrio.torch._records",
    "tfrio._torch.tensors": "tfrio.torch._tensors",
}


class MovedModules:
    """A finder and loader for `sys.meta_path`."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _NEW_HOMES:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        contents = vars(importlib.import_module(_NEW_HOMES[module.__name__]))
        vars(module).update({name: contents[name] for name in contents if name[:2] != "__"})
