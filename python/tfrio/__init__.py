"""Read, write and index TFRecord files at native speed, with no TensorFlow."""

import importlib as _importlib
import sys as _sys
import typing as _typing

from ._core import VERSION as __version__  # noqa: F401
from ._moved import MovedModules as _MovedModules

_sys.meta_path.append(_MovedModules())

_MODULES = "arrow", "images", "ray", "text", "tfds", "torch"

if _typing.TYPE_CHECKING:
    from ._public import *  # noqa: F403
else:
    # Names load on first use, so that the command can start without those it does not need.
    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return _importlib.import_module(f".{name}", __name__)
        if name == "__all__" or not name.startswith("_"):
            contents = vars(_importlib.import_module("._public", __name__))
            public = {key: value for key, value in contents.items() if not key.startswith("_")}
            globals().update(public, __all__=sorted([*public, "__version__"]))
        if name not in globals():
            raise AttributeError(f"module 'tfrio' has no attribute '{name}'")
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*__getattr__("__all__"), *globals()})
