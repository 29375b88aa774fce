"""What a reader gives before it ends or fails, by each way of reading."""

import itertools

import tfrio

IN_ORDER = {
    "iteration": iter,
    "batches": lambda reader: itertools.chain.from_iterable(reader.batches(2)),
}


def drain(items):
    """The items, and then the `TFRecordError` that ended them, or `None`."""
    got = []
    try:
        for item in items:
            got.append(item)
    except tfrio.TFRecordError as error:
        return got, error
    return got, None


def place(error):
    return type(error), error.path, error.record, error.offset


def losses(reader):
    return [(loss.record, loss.offset, loss.bytes_lost) for loss in reader.errors]


def numbered(count, size=0):
    """Distinct payloads; with `size`, all of that length."""
    return [(b"record %d" % n).ljust(size, b".") for n in range(count)]
