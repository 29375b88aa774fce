"""Batches for training.

`steps` cuts an epoch into each rank's places, `order` says which record is at a place, `sources`
and `mixture` read records, and `loader` ties them to threads and to a `state`.
"""

from .loader import Loader
from .mixture import mix

__all__ = ["Loader", "mix"]
