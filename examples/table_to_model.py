"""Convert a solver's table of field values to records, and fit a function to them.

python examples/table_to_model.py
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import tfrio

FEATURES = {
    "feature": tfrio.FixedLenFeature([3], np.float32),
    "|E|^2": tfrio.FixedLenFeature([], np.float32),
}


def save_table(path, rows=20_000):
    points = np.random.default_rng(0).uniform(-1, 1, (rows, 3))
    field = np.exp(-(points[:, 0] ** 2) - points[:, 1] ** 2) * np.exp(2j * points[:, 2])
    table = np.column_stack([points, abs(field) ** 2, field.real, field.imag])
    np.savetxt(path, table, "%14.6E", header="x y z |E|^2 Ex.r Ex.i", comments="")


def basis(points, count=200):
    """Random cosines: a weighted sum of enough of them fits any smooth function."""
    rng = np.random.default_rng(1)
    return np.cos(points @ rng.normal(0, 2, (3, count)) + rng.uniform(0, 2 * np.pi, count))


def fit(reader):
    """Least squares, summed batch by batch, so that the data need not fit in memory."""
    gram = moments = 0
    for batch in reader.batches(2048):
        inputs = basis(batch["feature"])
        gram, moments = gram + inputs.T @ inputs, moments + inputs.T @ batch["|E|^2"]
    return np.linalg.lstsq(gram, moments, rcond=None)[0]


with tempfile.TemporaryDirectory() as folder:
    table, records = Path(folder, "field.txt"), Path(folder, "field.tfrecord")
    save_table(table)
    command = ["tfrio", "convert", table, records, "--group", "feature=x,y,z"]
    subprocess.run([sys.executable, "-m", *command], check=True)

    reader = tfrio.ExampleReader(records, FEATURES)
    weights = fit(reader[:-2000])
    unseen = reader.read(range(-2000, 0))
    errors = basis(unseen["feature"]) @ weights - unseen["|E|^2"]
    print(f"RMS error on unseen points: {np.sqrt(np.mean(errors**2)):.5f}")
