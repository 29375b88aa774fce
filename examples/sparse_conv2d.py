"""Store 12x12x1 sparse matrices, and train a small Conv2d model to tell what line each holds.

python examples/sparse_conv2d.py
"""

import tempfile
from pathlib import Path

import numpy as np
import torch

import tfrio
from tfrio.torch import DataLoader, TFRecordDataset

SIDE, LINE, SPECKS = 12, 6, 5
DIRECTIONS = np.array([(0, 1), (1, 0), (1, 1)])
FEATURES = {
    "matrix": tfrio.SparseFeature(
        ["rows", "cols", "channels"], "values", np.float32, [SIDE, SIDE, 1]
    ),
    "label": tfrio.FixedLenFeature([], np.int64),
}


def write_records(path, count=2000):
    """Each matrix has a short line across, down or diagonal, among some specks."""
    rng = np.random.default_rng(0)
    with tfrio.ExampleWriter(path, FEATURES) as writer:
        for label in rng.integers(len(DIRECTIONS), size=count):
            line = rng.integers(SIDE - LINE + 1, size=2) + np.outer(range(LINE), DIRECTIONS[label])
            cells = np.unique([*line, *rng.integers(SIDE, size=(SPECKS, 2))], axis=0)
            indices = np.column_stack([cells, np.zeros(len(cells), np.int64)])
            values = rng.uniform(0.5, 1.5, len(cells)).astype(np.float32)
            writer.write({"matrix": tfrio.Sparse(indices, values, (SIDE, SIDE, 1)), "label": label})


def to_images(batch):
    """From a sparse COO tensor [B, H, W, C] to a dense one [B, C, H, W]."""
    return batch["matrix"].to_dense().permute(0, 3, 1, 2), batch["label"]


def train(path, epochs=4):
    loader = DataLoader(TFRecordDataset(path, FEATURES), 50, shuffle=True, transform=to_images)
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Conv2d(1, 16, 5, padding=2),
        torch.nn.ReLU(),
        torch.nn.AdaptiveMaxPool2d(1),
        torch.nn.Flatten(),
        torch.nn.Linear(16, len(DIRECTIONS)),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(epochs):
        total = 0.0
        for images, labels in loader:
            loss = torch.nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(loader):.4f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        records = Path(folder) / "matrices.tfrecord"
        write_records(records)
        train(records)
