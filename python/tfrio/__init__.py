"""Read, write and index TFRecord files at native speed, with no TensorFlow."""

import importlib as _importlib
import os.path as _os_path
import sys as _sys
import typing as _typing

from ._core import VERSION as __version__  # noqa: F401
from ._moved import MovedModules as _MovedModules

_sys.meta_path.append(_MovedModules())

_MODULES = "arrow", "images", "ray", "text", "tfds", "torch"

if _typing.TYPE_CHECKING:
    from ._public import *  # noqa: F403
else:
    # A name's module loads on first use, so that a process pays only for what it does.
    with open(_os_path.join(_os_path.dirname(__file__), "_public.py")) as _file:
        _HOMES = {line.split()[-1]: line.split()[1] for line in _file if line.startswith("from ")}
    __all__ = sorted([*_HOMES, "__version__"])

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return _importlib.import_module(f".{name}", __name__)
        if name not in _HOMES:
            raise AttributeError(f"module 'tfrio' has no attribute '{name}'")
        value = getattr(_importlib.import_module(_HOMES[name], __name__), name)
        return globals().setdefault(name, value)

    def __dir__() -> list[str]:
        return sorted({*__all__, *globals()})
