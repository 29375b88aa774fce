"""PyTorch: a map-style dataset, a resumable data loader, and batches as tensors.

Nothing here exposes mapped memory, because PyTorch ignores NumPy's read-only flag.
"""

from .._extras import require as _require

_require("torch")

from ._collation import collate
from ._dataset import TFRecordDataset
from ._loader import DataLoader
from ._tensors import to_torch

__all__ = ["DataLoader", "TFRecordDataset", "collate", "to_torch"]
