"""Imports of optional packages."""

from __future__ import annotations

import importlib
from typing import Any


def require(module: str, package: str | None = None) -> Any:
    """Import `module`, or say which package to install, if not the one of its name."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = package or module.partition(".")[0].replace("PIL", "pillow")
        message = f"this needs {module}, which is not installed: pip install {package}"
        raise ModuleNotFoundError(message, name=error.name) from error
