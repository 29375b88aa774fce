"""Write docs/api.md from the signatures and docstrings of the public names."""

from __future__ import annotations

import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MODULES = [
    "tfrio",
    "tfrio.images",
    "tfrio.torch",
    "tfrio.tfds",
    "tfrio.arrow",
    "tfrio.text",
    "tfrio.ray",
]
PAGE = Path(__file__).with_name("api.md")


def public_names() -> Iterator[tuple[str, Any]]:
    for module in map(importlib.import_module, MODULES):
        for name in sorted(module.__all__, key=str.lower):
            if not name.startswith("_"):
                yield f"{module.__name__}.{name}", getattr(module, name)


def members(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The public methods, properties and nested classes that tfrio's own classes define."""
    ours = [base for base in getattr(value, "__mro__", ()) if base.__module__.startswith("tfrio")]
    for member in sorted({member for base in ours for member in vars(base)}):
        found = getattr(value, member)
        if not member.startswith("_") and (callable(found) or isinstance(found, property)):
            yield f"{name}.{member}", found


def signature(value: Any) -> str:
    """Without annotations, which may be refined without breaking a caller."""
    if isinstance(value, property):
        return ""
    whole = inspect.signature(value)
    given = [p for p in whole.parameters.values() if p.name != "self"]
    bare = [parameter.replace(annotation=parameter.empty) for parameter in given]
    return str(inspect.Signature(bare))


def prose(value: Any) -> str:
    text = inspect.cleandoc(value.__doc__ or "")
    return re.sub(r"^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", text, flags=re.MULTILINE)


def render() -> str:
    lines = ["# API reference", "`python docs/make_api.py` writes this page from the docstrings."]
    module, described = "", set()
    for name, value in public_names():
        if name.rpartition(".")[0] != module:
            module = name.rpartition(".")[0]
            lines.append(f"## {module}")
        short = name.rpartition(".")[2]
        lines += [f"### {short}", f"`{short}{signature(value)}`", prose(value)]
        for full, member in members(name, value):
            lines.append(f"**`{full.removeprefix(module + '.')}{signature(member)}`**")
            if member.__doc__ and member.__doc__ not in described:
                described.add(member.__doc__)
                lines.append(prose(member))
    return "\n\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
