"""The protobuf wire format by hand, for encodings that no library would write."""

import struct

KINDS = {"bytes": 1, "float": 2, "int64": 3}


def varint(value, padding=0):
    """`padding` asks for that many needless bytes, as far as the limit of ten allows."""
    value &= 2**64 - 1
    groups = [value >> shift & 127 for shift in range(0, max(value.bit_length(), 1), 7)]
    groups += [0] * min(padding, 10 - len(groups))
    return bytes(group | 128 for group in groups[:-1]) + bytes(groups[-1:])


def tag(number, wire_type, padding=0):
    return varint(number << 3 | wire_type, padding)


def nest(number, *parts):
    body = b"".join(parts)
    return tag(number, 2) + varint(len(body)) + body


def packed_floats(*values):
    return nest(1, struct.pack(f"<{len(values)}f", *values))


def packed_ints(*values):
    return nest(1, *map(varint, values))


def loose_floats(*values):
    return b"".join(tag(1, 5) + struct.pack("<f", value) for value in values)


def loose_ints(*values):
    return b"".join(tag(1, 0) + varint(value) for value in values)


def floats(*values):
    """A Feature, as are `ints` and `strings`."""
    return nest(2, packed_floats(*values) if values else b"")


def ints(*values):
    return nest(3, packed_ints(*values) if values else b"")


def strings(*values):
    return nest(1, *(nest(1, value) for value in values))


def entry(key, value):
    return nest(1, nest(1, key.encode() if isinstance(key, str) else key), nest(2, value))


def example(**features):
    return nest(1, *(entry(key, feature) for key, feature in features.items()))


def feature_lists(**lists):
    """What follows an `example` to make it a SequenceExample. Each value is a list of Features."""
    steps = {key: b"".join(nest(1, step) for step in steps) for key, steps in lists.items()}
    return nest(2, *(entry(key, value) for key, value in steps.items()))
