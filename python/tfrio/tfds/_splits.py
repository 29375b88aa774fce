"""TFDS's split expressions, such as "train[:80%]+val"."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

_TERM = re.compile(r"(?P<name>[\w-]+)(?:\[(?P<slice>[^\]]+)\])?")
_BOUND = re.compile(r"(?:(?P<number>-?[0-9_.]+)(?P<unit>%|shard)?)?")


class Piece(NamedTuple):
    """Consecutive records of one shard."""

    split: str
    shard: int
    records: range


def select(expression: str, shard_lengths: Mapping[str, Sequence[int]]) -> list[Piece]:
    """The records that `expression` names, in its order. No piece is empty."""
    if not isinstance(expression, str):
        raise TypeError(f"split must be a string such as 'train[:80%]', got {expression!r}")
    pieces: list[Piece] = []
    for text in map(str.strip, expression.split("+")):
        term = _TERM.fullmatch(text)
        if not term:
            raise _not_understood(text)
        names = list(shard_lengths) if text == "all" else [term["name"]]
        for name in names:
            if name not in shard_lengths:
                known = ", ".join(map(repr, shard_lengths)) or "none"
                raise ValueError(f"there is no split {name!r}; the data set has {known}")
            lengths = shard_lengths[name]
            pieces += _by_shard(name, lengths, _records(text, term["slice"] or ":", lengths))
    return pieces


def numbered(pieces: list[Piece], starts: Mapping[tuple[str, int], int]) -> list[range]:
    """The pieces as ranges of record numbers, given each shard's first. Neighbours are joined."""
    ranges: list[range] = []
    for split, shard, records in pieces:
        start, stop = (starts[split, shard] + end for end in (records.start, records.stop))
        joins = ranges and ranges[-1].stop == start
        ranges.append(range(ranges.pop().start if joins else start, stop))
    return ranges


def _records(text: str, selector: str, lengths: Sequence[int]) -> range:
    matches = [_BOUND.fullmatch(part.strip()) for part in selector.split(":")]
    bounds = [match for match in matches if match]
    units = {bound["unit"] for bound in bounds} - {None}
    if len(bounds) != len(matches) or len(bounds) > 2 or len(units) > 1:
        raise _not_understood(text)
    unit = units.pop() if units else ""
    parse = float if unit == "%" else int
    try:
        numbers = [parse(b["number"]) if b["number"] else None for b in bounds]
    except ValueError:
        raise _not_understood(text) from None
    total = sum(lengths)
    most, things = {"%": (100, "%"), "shard": (len(lengths), " shards")}.get(
        unit, (total, " records")
    )
    if len(numbers) == 1:
        if unit != "shard" or numbers[0] is None:
            raise _not_understood(text)
        numbers.append(numbers[0] + 1 or None)
    if any(abs(number or 0) > most for number in numbers):
        raise ValueError(f"the split {text!r} reaches past all {most}{things}")

    def place(number: float | None) -> int | None:
        if number is None:
            return None
        if unit == "shard":
            return sum(lengths[: int(number)])
        return round(number * total / 100) if unit == "%" else int(number)

    return range(total)[place(numbers[0]) : place(numbers[1])]


def _by_shard(split: str, lengths: Sequence[int], records: range) -> Iterator[Piece]:
    first = 0
    for shard, length in enumerate(lengths):
        if part := range(max(records.start - first, 0), min(records.stop - first, length)):
            yield Piece(split, shard, part)
        first += length


def _not_understood(text: str) -> ValueError:
    return ValueError(
        f"cannot understand the split {text!r}; these work: 'train', 'train[:80%]', "
        "'train[100:200]', 'train[:4shard]', 'train[3shard]', 'train+test', 'all'"
    )
