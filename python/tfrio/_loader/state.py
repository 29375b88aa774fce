"""A loader's saved state."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from .order import Shuffle
from .sources import Source

VERSION = 1

_OTHER_DATA = {
    "layout": "its records are spread differently over files, or over the sources of a mix",
    "content": "its records are not the same",
}


def identity(source: Source, settings: Shuffle) -> dict[str, Any]:
    """All of a state but its epoch and position: what those have a meaning for."""
    return {
        "version": VERSION,
        **asdict(settings),
        "records": source.records,
        "layout": source.layout(settings),
        "content": source.fingerprint(),
    }


def cursor(state: Mapping[str, Any], expected: Mapping[str, Any]) -> tuple[int, int]:
    """The epoch and position of `state`, which must have the identity `expected`."""
    if not isinstance(state, Mapping):
        raise TypeError(f"a state is the dict from state_dict(), got {type(state).__name__}")
    if state.get("version", VERSION) != VERSION:
        raise ValueError(
            f"the state has version {state['version']!r}, but this tfrio reads version {VERSION}: "
            "upgrade tfrio"
        )
    if missing := [key for key in (*expected, "epoch", "position") if key not in state]:
        raise ValueError(f"this is not a loader's state: it lacks {', '.join(missing)}")
    for key, value in expected.items():
        saved = state[key]
        if saved == value or (key == "content" and None in (saved, value)):
            continue
        if key == "records":
            problem = f"other data: it had {saved} records, and this source has {value}"
        elif key in _OTHER_DATA:
            problem = f"other data: {_OTHER_DATA[key]}"
        else:
            problem = f"other settings: it has {key}={saved!r}, and this loader {key}={value!r}"
        raise ValueError(
            f"the state is from {problem}. Make the loader as it was, or use set_epoch() to begin "
            "an epoch afresh"
        )
    epoch, position = state["epoch"], state["position"]
    whole = all(hasattr(number, "__index__") for number in (epoch, position))
    if not whole or epoch < 0 or not 0 <= position < expected["records"]:
        raise ValueError(
            f"the state is damaged: epoch {epoch!r}, position {position!r} is not a place in "
            f"{expected['records']} records"
        )
    return int(epoch), int(position)
