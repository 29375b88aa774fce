"""The one place where a fault of the core becomes a public error."""

from __future__ import annotations

import os
import sys
import warnings
from typing import Any, NamedTuple

from . import _core, _signatures
from ._errors import (
    CorruptRecordError,
    FileChangedError,
    LimitError,
    ParseError,
    StaleIndexError,
    TruncatedFileError,
)

_ERRORS = {
    "corrupt": CorruptRecordError,
    "truncated": TruncatedFileError,
    "parse": ParseError,
    "limit": LimitError,
    "stale": StaleIndexError,
    "changed": FileChangedError,
}


class Loss(NamedTuple):
    """What `on_error` passed over."""

    path: str
    offset: int
    bytes_lost: int
    cause: str
    record: int


def warn(message: str) -> None:
    """Warn at the line of the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("tfrio."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def loss_of(fault: _core.Fault, path: str) -> Loss:
    return Loss(path, fault.offset or 0, fault.bytes_lost, _message(fault), fault.record or 0)


def public_error(fault: _core.Fault, path: str | None = None, features: Any = None) -> Exception:
    if fault.cause == "system":
        return OSError(fault.errno, os.strerror(fault.errno), path)
    message = _message(fault)
    if fault.cause == "parse" and fault.key is not None:
        from ._features.advice import advice

        message = f"{message}. {advice(fault.key, fault.evidence, message, features)}".rstrip()
    if fault.cause == "parse" and (sampled := getattr(features, "_sampled", None)):
        message += (
            f" The spec was inferred from a sample of {sampled} records, which misled it: "
            "call infer_features with a larger sample."
        )
    place = {"record": fault.record, "offset": fault.offset}
    return _ERRORS[fault.cause](message, path=path, key=fault.key, **place)


def _message(fault: _core.Fault) -> str:
    if fault.cause == "corrupt" and (seems := _recognise(fault.evidence)):
        return f"this is not a TFRecord file: it seems to be {seems}"
    return str(fault)


def _recognise(head: bytes) -> str | None:
    """What a file is that does not start with a record."""
    if kind := _signatures.kind_of(head):
        return _signatures.described(kind)
    if head.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] == b"<" and _is_text(head):
        return _signatures.described("html")
    if _is_text(head):
        return f"text, starting {head[:30]!r}; `tfrio convert` turns tables into records"
    # TensorFlow's Snappy has no magic: a big-endian size, and a block that starts with a literal.
    # A damaged record's header has zeros where that block starts.
    if 0 < int.from_bytes(head[:4], "big") < 1 << 24 and head[4:8].count(0) < 3:
        after_length = next((i + 1 for i in range(4, min(len(head), 9)) if head[i] < 0x80), 0)
        if 0 < after_length < len(head) and head[after_length] & 3 == 0:
            return _signatures.described("snappy")
    return None


def _is_text(head: bytes) -> bool:
    text = head.decode(errors="replace")[:-1]
    return (
        bool(text) and "\ufffd" not in text and "".join(text.lstrip("\ufeff").split()).isprintable()
    )
