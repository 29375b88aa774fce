"""From the tree in `features.json` to a flat list of fields. Class names are only compared."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from .._wording import plain
from ._json_values import Malformed, integer, member, untyped_member

Shape = tuple[int | None, ...]

# For each class of TFDS, the member of its node that describes it.
_CONTENT = {
    "FeaturesDict": "featuresDict",
    "Sequence": "sequence",
    "Dataset": "sequence",
    "Tensor": "tensor",
    "Scalar": "tensor",
    "ClassLabel": "classLabel",
    "Image": "image",
    "LabeledImage": "image",
    "Video": "video",
    "Audio": "audio",
    "Text": "text",
    "BBoxFeature": "boundingBox",
    "Translation": "translation",
    "TranslationVariableLanguages": "translation",
}
_DTYPES = {"bool", "string", "bfloat16", "float16", "float32", "float64", "complex64", "complex128"}
_DTYPES |= {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_OTHER_NAMES = {"object": "string", "str": "string", "double": "float64", "half": "float16"}


@dataclass(frozen=True)
class Field:
    """A leaf of the tree. `shape` is that of one item, inside any sequences."""

    path: tuple[str, ...] = ()
    lengths: Shape = ()  # Of the sequences around it, outermost first.
    steps: str | None = None  # The key of the Dataset that is the outermost of those.
    kind: str = ""
    dtype: str = ""
    shape: Shape = ()
    encoding: str = "none"  # Or "bytes", "zlib", "image".
    optional: bool = False
    classes: int | None = None
    problem: str | None = None  # Why it cannot be read, which matters only if it is asked for.

    @property
    def key(self) -> str:
        return "/".join(self.path)


def fields(root: Any) -> list[Field]:
    return sorted(_walk(root, Field()), key=lambda field: field.path)


def choose(fields: list[Field], keys: Iterable[str] | None) -> list[Field]:
    """The fields that `keys` name, themselves or by a dict that holds them."""
    if keys is None:
        return fields
    chosen: set[Field] = set()
    for key in keys:
        if not isinstance(key, str):
            raise TypeError(f"keys must be strings such as 'steps/action', got {key!r}")
        found = [f for f in fields if f"{f.key}/".startswith(key.rstrip("/") + "/")]
        if not found:
            raise ValueError(f"the data set has no field {key!r}; it has {_nearest(key, fields)}")
        chosen.update(found)
    if not chosen:
        raise ValueError("keys is empty; pass None to read every field")
    return [field for field in fields if field in chosen]


def _nearest(key: str, fields: list[Field]) -> str:
    import difflib

    def distance(known: str) -> tuple[bool, float]:
        return not known.endswith(key), -difflib.SequenceMatcher(None, key, known).ratio()

    known = sorted((field.key for field in fields), key=distance)
    return ", ".join(map(repr, known[:20])) + ", ..." * (len(known) > 20)


def _walk(node: Any, place: Field) -> Iterator[Field]:
    try:
        kind, content, is_legacy = _unwrap(node)
        yield from _expand(kind, content, is_legacy, replace(place, kind=kind))
    except (Malformed, json.JSONDecodeError) as error:
        yield replace(place, kind="unknown", problem=str(error))


def _unwrap(node: Any) -> tuple[str, Any, bool]:
    """A node's class, its content, and whether that is in the form from before protobuf."""
    name = member(node, "type", "") or member(node, "pythonClassName", "")
    if name:
        kind = name.rpartition(".")[2] if name.startswith("tensorflow_datasets.") else ""
    else:
        kind = next((k for k in _CONTENT if untyped_member(node, _CONTENT[k]) is not None), "")
    if kind not in _CONTENT:
        raise Malformed(
            f"its class, {plain(name) or 'which is not given'}, is not one that tfrio knows"
        )
    if "type" in node:
        content = node.get("content", {})
        content = json.loads(content) if isinstance(content, str) else content
        return kind, content, not node.get("proto_cls")
    if text := member(member(node, "jsonFeature", {}), "json", ""):
        return kind, json.loads(text), True
    return kind, member(node, _CONTENT[kind], {}), False


def _expand(kind: str, content: Any, is_legacy: bool, place: Field) -> Iterator[Field]:
    if not isinstance(content, dict):
        raise Malformed(f"a {kind} is described by an object, not by {content!r:.60}")
    if kind == "FeaturesDict":
        for name, child in (content if is_legacy else member(content, "features", {})).items():
            yield from _walk(child, replace(place, path=(*place.path, name)))
    elif kind in ("Sequence", "Dataset"):
        if kind == "Dataset" and not place.lengths:
            place = replace(place, steps=place.key)
        # Protobuf leaves out a zero, and a sequence that is always empty has no use.
        length = _dimension(content.get("length")) or None
        yield from _walk(content.get("feature"), _in_sequence(place, length))
    elif kind.startswith("Translation"):
        names: list[Any] = member(content, "languages", [])
        if kind != "Translation" or member(content, "variableLanguagesPerExample", False):
            names, place = ["language", "translation"], _in_sequence(place, None)
        for name in names:
            yield _text(content, replace(place, path=(*place.path, str(name)), kind="Text"))
    elif kind == "Text":
        yield _text(content, place)
    elif kind == "ClassLabel":
        yield replace(place, dtype="int64", classes=_classes(content))
    elif kind == "BBoxFeature":
        yield replace(place, dtype="float32", shape=(4,))
    elif kind == "Video":
        shape = _shape(content) or (None, None, None, 3)
        yield _image(content, shape[1:], _in_sequence(place, shape[0]))
    elif kind in ("Image", "LabeledImage"):
        shape = _shape(content) or (None, None, 3 if kind == "Image" else 1)
        yield _image(content, shape, replace(place, classes=_classes(member(content, "label", {}))))
    elif kind == "Audio" and member(content, "lazyDecode", False):
        yield replace(place, dtype="string")  # A whole audio file.
    elif kind == "Audio":
        yield _tensor(content, _shape(content) or (None,), _dtype(content, "int64"), place)
    else:
        yield _tensor(content, _shape(content), _dtype(content, ""), place)


def _in_sequence(place: Field, length: int | None) -> Field:
    return replace(place, lengths=(*place.lengths, length))


def _text(content: Any, place: Field) -> Field:
    if member(content, "useEncoder", False):
        return _tensor({}, (None,), "int64", place)
    return replace(place, dtype="string")


def _image(content: Any, shape: Shape, place: Field) -> Field:
    dtype = _dtype(content, "uint8")
    channels = {"uint8": (None, 1, 2, 3, 4), "uint16": (None, 1, 2, 3, 4), "float32": (1,)}
    if len(shape) != 3 or shape[2] not in channels.get(dtype, ()):
        raise Malformed(f"no image has the dtype {dtype} and the shape {shape}")
    return replace(place, dtype=dtype, shape=shape, encoding="image")


def _tensor(content: Any, shape: Shape, dtype: str, place: Field) -> Field:
    encoding = member(content, "encoding", "").lower() or "none"
    if encoding not in ("none", "bytes", "zlib"):
        raise Malformed(f"its encoding, {encoding!r}, is not one that tfrio knows")
    if encoding == "none":
        unknown = shape.count(None) + (place.lengths.count(None) if len(place.lengths) < 2 else 1)
        if unknown > 1 or dtype.startswith("complex"):
            raise Malformed(f"a {dtype} tensor of shape {place.lengths + shape} needs an encoding")
    elif dtype == "string":
        raise Malformed("a tensor of strings cannot have an encoding")
    if None in shape and 0 in shape and shape.count(None) == 1:
        raise Malformed(f"the unknown dimension of the shape {shape} cannot be inferred")
    optional = member(content, "optional", False)
    return replace(place, dtype=dtype, shape=shape, encoding=encoding, optional=optional)


def _dtype(content: Any, default: str) -> str:
    name = member(content, "dtype", "") or default
    name = _OTHER_NAMES.get(name, name)
    if name not in _DTYPES:
        raise Malformed(f"its dtype, {name!r}, is not one that tfrio knows")
    return name


def _shape(content: Any) -> Shape:
    shape = content.get("shape") or []
    dimensions: list[Any] = shape if isinstance(shape, list) else member(shape, "dimensions", [])
    return tuple(map(_dimension, dimensions))


def _dimension(value: Any) -> int | None:
    size = -1 if value is None else integer(value, "a dimension", -1)
    return None if size == -1 else size


def _classes(content: Any) -> int | None:
    count = untyped_member(content, "numClasses")
    return None if count is None else integer(count, "numClasses")
