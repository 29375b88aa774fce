"""Tells a forked child from its parent, cheaply enough to ask for every record."""

import os

token = object()  # Each process has its own.


def _renew() -> None:
    global token
    token = object()


os.register_at_fork(after_in_child=_renew)
