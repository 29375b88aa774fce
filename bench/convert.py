"""A workload's values in another format: `convert.py WORKLOAD FORMAT PATH` writes them.

Integers take the narrowest type that holds them, and a record's values lie together unless the
format is one of columns.
"""

from __future__ import annotations

import fcntl
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from environments import interpreter
from workloads import ALL, CHUNK, Workload, random_columns, read_from_disk


def values_of(workload: Workload, records: int) -> dict[str, np.ndarray]:
    """The columns of the first records, drawn as `generate.py` draws them."""
    rng = np.random.default_rng(0)
    chunks = [random_columns(workload, CHUNK, rng) for _ in range(records // CHUNK)]
    return {key: np.concatenate([chunk[key] for chunk in chunks]) for key in workload.columns}


def row_type(workload: Workload) -> np.dtype:
    return np.dtype(
        [
            (key, "uint16" if key == "tokens" else dtype, shape)
            for key, (shape, dtype) in workload.columns.items()
        ]
    )


def write_npy(rows: np.ndarray, folder: Path) -> None:
    np.save(folder / "rows.npy", rows)


def write_npy_columns(rows: np.ndarray, folder: Path) -> None:
    for key in rows.dtype.names:
        np.save(folder / f"{key}.npy", rows[key])


def write_bagz(rows: np.ndarray, folder: Path) -> None:
    import bagz

    with bagz.Writer(str(folder / "rows.bag")) as writer:  # This suffix means no compression.
        for row in rows:
            writer.write(row.tobytes())


def write_array_record(rows: np.ndarray, folder: Path) -> None:
    from array_record.python.array_record_module import ArrayRecordWriter

    writer = ArrayRecordWriter(str(folder / "rows.array_record"), "group_size:1,uncompressed")
    for row in rows:
        writer.write(row.tobytes())
    writer.close()


def packed_table(rows: np.ndarray):
    """One column of fixed-size rows, which a gather reads several times faster than many."""
    import pyarrow as pa

    buffers = [None, pa.py_buffer(rows.view(np.uint8))]
    return pa.table({"row": pa.Array.from_buffers(pa.binary(rows.itemsize), len(rows), buffers)})


def write_lance(rows: np.ndarray, folder: Path) -> None:
    import lance

    lance.write_dataset(packed_table(rows), str(folder / "rows.lance"))


def write_datasets(rows: np.ndarray, folder: Path) -> None:
    """One record batch, as the library would otherwise search among many for each row."""
    import pyarrow as pa

    table = packed_table(rows)
    table = table.cast(pa.schema({"row": pa.large_binary()}))  # It has no fixed-size bytes.
    with pa.ipc.new_stream(str(folder / "rows.arrow"), table.schema) as writer:
        writer.write_table(table)


# Each format's environment, and its writer.
FORMATS = {
    "npy": (None, write_npy),
    "npy-columns": (None, write_npy_columns),
    "bagz": ("bagz", write_bagz),
    "array-record": ("array-record", write_array_record),
    "lance": ("lance", write_lance),
    "datasets": ("datasets", write_datasets),
}


@dataclass(frozen=True)
class Converted:
    """A folder beside the workload's file, made once."""

    workload: Workload
    format: str

    @property
    def env(self) -> str | None:
        return FORMATS[self.format][0]

    @property
    def folder(self) -> Path:
        return Path(self.workload.path).with_suffix(f".{self.format}.d")

    def prepare(self) -> None:
        with open(f"{self.folder}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.folder.exists():
                print(f"generating {self.folder}", file=sys.stderr)
                partial = f"{self.folder}.partial"
                shutil.rmtree(partial, ignore_errors=True)
                arguments = [self.workload.name, self.format, partial]
                subprocess.run([interpreter(self.env), __file__, *arguments], check=True)
                os.rename(partial, self.folder)
        for path in filter(Path.is_file, self.folder.rglob("*")):
            read_from_disk(str(path))


def main(name: str, format: str, path: str) -> None:
    workload = ALL[name]
    rows = np.empty(workload.records, row_type(workload))
    for key, column in values_of(workload, workload.records).items():
        rows[key] = column
    os.mkdir(path)
    FORMATS[format][1](rows, Path(path))


if __name__ == "__main__":
    main(*sys.argv[1:])
