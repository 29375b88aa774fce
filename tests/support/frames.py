"""TFRecord framing in plain Python, and ways to damage the result."""

import gzip
import itertools
import struct
import zlib

import crc32c

HEADER_BYTES = 12
OVERHEAD = 16
CODECS = {None: bytes, "gzip": lambda data: gzip.compress(data, mtime=0), "zlib": zlib.compress}


def masked_crc(data):
    crc = crc32c.crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def header(length):
    """A valid header, whatever follows it."""
    packed = struct.pack("<Q", length)
    return packed + masked_crc(packed)


def frame(payload):
    return header(len(payload)) + payload + masked_crc(payload)


def framed(payloads, compression=None):
    """The bytes of a file of these payloads."""
    return CODECS[compression](b"".join(map(frame, payloads)))


def write(path, payloads, compression=None):
    """Write such a file, and return its path."""
    with open(path, "wb") as file:
        file.write(framed(payloads, compression))
    return path


def offsets(payloads):
    """Where each record's header starts, and then where the file ends."""
    return [0, *itertools.accumulate(len(payload) + OVERHEAD for payload in payloads)]


def unframe(data):
    """The payloads in a raw file's bytes. Raises `ValueError` unless all of it is sound."""
    payloads, offset = [], 0
    while offset < len(data):
        start = offset + HEADER_BYTES
        length = int.from_bytes(data[offset : offset + 8], "little")
        payload = bytes(data[start : start + length])
        end = offset + length + OVERHEAD
        if data[offset:end] != frame(payload):
            raise ValueError(f"record {len(payloads)}, at offset {offset}, is damaged")
        payloads.append(payload)
        offset = end
    return payloads


def flip_bit(data, offset, bit=0):
    return overwrite(data, offset, bytes([data[offset] ^ 1 << bit]))


def overwrite(data, offset, replacement):
    return data[:offset] + replacement + data[offset + len(replacement) :]


def zero(data, offset, count):
    return overwrite(data, offset, bytes(count))
