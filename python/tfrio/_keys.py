"""Digests that saved states and users' splits rest on, so they must never change."""


def derive_key(*parts: int | str) -> int:
    """64 bits that are unrelated for any two lists of parts, such as (0, 1) and (1, 0)."""
    import hashlib  # Slow to load, and reading does not need it.

    text = "/".join(map(str, parts))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


def digest(*parts: int | str) -> str:
    return f"{derive_key(*parts):016x}"
