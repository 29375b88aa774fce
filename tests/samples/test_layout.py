"""The layout of packed rows never changes. The oracle is written from docs/formats.md."""

import hashlib
import itertools

import numpy as np
import pytest

import tfrio


def splitmix(state):
    while True:
        x = state = (state + 0x9E3779B97F4A7C15) % 2**64
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        yield x ^ x >> 31


def permuted(items, key):
    """By Fisher-Yates, as the loader shuffles up to 65,536 records."""
    places, random = list(range(len(items))), splitmix(key)
    for left in range(len(items), 1, -1):
        other = (next(random) >> 17) * left >> 47
        places[left - 1], places[other] = places[other], places[left - 1]
    return [item for _, item in sorted(zip(places, items, strict=True))]


def joined(line, sizes, length):
    tokens = [document for document in line for _ in range(sizes[document])]
    rows = (tokens[start : start + length] for start in range(0, len(tokens), length))
    return [[document for document, _ in itertools.groupby(row)] for row in rows]


def fitted(line, sizes, length, key):
    waiting, random, rows = sorted(line, key=sizes.get), splitmix(key + 1), []

    def draw(fitting):
        return fitting[(next(random) >> 32) * len(fitting) >> 32]

    def slack(size, room, fitting):
        others = list(fitting)
        others.remove(size)
        return room - size - max((other for other in others if other <= room - size), default=0)

    def choose(room, fitting):
        best = fitting[-1]
        if room > 2 * sizes[waiting[-1]]:
            return draw(fitting)
        for _ in range(16):
            if least := slack(best, room, fitting):
                drawn = draw(fitting)
                best = drawn if slack(drawn, room, fitting) < least else best
        return best

    while waiting:
        row, room = [], length
        while fitting := [sizes[document] for document in waiting if sizes[document] <= room]:
            size = choose(room, fitting) if row else fitting[-1]
            row.append(waiting.pop(fitting.index(size)))
            room -= size
        rows.append(row)
    return permuted(rows, key + 2)


def described(files, length, mode="split", eos=None, seed=0, overlong=None):
    """The documents of each row."""
    rows, numbers = [], itertools.count()
    for n, lengths in enumerate(filter(len, files)):
        digest = hashlib.blake2b(f"{seed}/pack/{n}".encode(), digest_size=8).digest()
        key = int.from_bytes(digest, "little")
        sizes = {d: size + (eos is not None) for size, d in zip(lengths, numbers) if size}  # noqa: B905
        if mode == "split":
            rows += joined(permuted(list(sizes), key), sizes, length)
        else:
            kept = {
                d: min(s, length) for d, s in sizes.items() if s <= length or overlong != "drop"
            }
            rows += fitted(permuted(list(kept), key), kept, length, key)
    return rows


def found(folder, files, length, **options):
    """Each token is its document's number. An end token alone in a row is of the one before."""
    features, numbers = {"n": tfrio.VarLenFeature(np.int64)}, itertools.count()
    for n, lengths in enumerate(files):
        with tfrio.ExampleWriter(folder / str(n), features) as writer:
            for size in lengths:
                writer.write({"n": np.full(size, next(numbers))})
    reader = tfrio.ExampleReader([folder / str(n) for n in range(len(files))], features)
    rows = []
    for row in tfrio.pack(reader, length, "n", **options):
        firsts = row["n"][(row["positions"] == 0) & (row["segment_ids"] > 0)].tolist()
        rows.append([rows[-1][-1] if first == -1 else first for first in firsts])
    return rows


FILES = [[5, 0, 3, 9, 1, 4, 4, 2, 7, 3, 3, 1, 6], [], [2, 10, 2, 5, 1]]
# The first file's 48 tokens take five rows of 10. With their end tokens they fill five rows of 12.
SPLIT = [[3, 8], [8, 7, 0], [0, 11, 5, 6], [6, 10, 12], [12, 9, 4, 2], [15, 14], [14, 17, 16, 13]]
WHOLE = [[0, 4, 10], [5, 2, 7], [8, 9], [12, 6], [3, 11], [14], [17], [16, 13, 15]]
PINNED = [({"length": 10}, SPLIT), ({"length": 12, "mode": "whole", "eos": -1, "seed": 3}, WHOLE)]


@pytest.mark.parametrize(("arguments", "rows"), PINNED)
def test_a_small_layout_never_changes(tmp_path, arguments, rows):
    assert found(tmp_path, FILES, **arguments) == described(FILES, **arguments) == rows


@pytest.mark.parametrize("seed", range(-2, 14))
def test_the_layout_is_as_described(tmp_path, seed):
    rng = np.random.default_rng(seed + 2)
    length = int(rng.choice([5, 40, 300, 3000]))
    mean = np.log(length / rng.choice([2, 5, 20]))
    files = [rng.lognormal(mean, 1, count).astype(int).tolist() for count in (300, seed % 3, 40)]
    arguments = {
        "mode": "whole" if seed % 4 else "split",
        "eos": rng.choice([None, -1]),
        "overlong": rng.choice(["drop", "truncate"]),
        "seed": seed,
    }
    assert found(tmp_path, files, length, **arguments) == described(files, length, **arguments)


# Each count of rows is the least that holds the 2,151,248 tokens.
LARGE = [
    ("split", 64, 33614, 2747007229, "b72f4a005ed4ba19"),
    ("whole", 64, 33614, 4247969796, "df2a0771f59f99e5"),
    ("whole", 301, 7148, 1204268213, "4250116e864e43e7"),
]


@pytest.mark.parametrize(("mode", "length", "rows", "crc", "content"), LARGE)
def test_a_large_layout_and_its_state_never_change(mode, length, rows, crc, content):
    """Above 65,536 documents, the shuffle is of another kind."""
    lengths = np.arange(70_000) ** 2 % 7919 % 43 + np.arange(70_000) % 11 * 2
    source = {"n": tfrio.Ragged(np.arange(lengths.sum()), np.append(0, lengths.cumsum()))}
    packed = tfrio.pack(source, length, "n", mode=mode, seed=5)
    batch, state = packed.read(np.arange(len(packed))), tfrio.Loader(packed, 1).state_dict()
    assert (np.sort(batch["n"][batch["segment_ids"] > 0]) == np.arange(lengths.sum())).all()
    assert (len(packed), tfrio.crc32c(batch["n"].tobytes()), state["content"]) == (
        rows,
        crc,
        content,
    )
