"""PyTorch: a map-style dataset, a resumable data loader, and batches as tensors.

Nothing here exposes mapped memory, because PyTorch ignores NumPy's read-only flag.
"""

from ._torch.collation import collate
from ._torch.dataset import TFRecordDataset
from ._torch.loader import DataLoader
from ._torch.tensors import to_torch

__all__ = ["DataLoader", "TFRecordDataset", "collate", "to_torch"]
