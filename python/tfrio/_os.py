"""Tells a forked child from its parent, cheaply enough to ask for every record."""

import os

process = object()  # Each process has its own.


def _renew() -> None:
    global process
    process = object()


os.register_at_fork(after_in_child=_renew)
