"""Virtual environments for the peers, made on demand from `requirements/NAME.txt`."""

from __future__ import annotations

import fcntl
import os
import subprocess
import sys

from harness import BENCH, cache_folder


def interpreter(name: str | None) -> str:
    """The Python that runs the contenders of this environment.

    To use one that exists, set TFRIO_BENCH_PYTHON_<NAME>, or make `envs/NAME` in the cache folder
    a symbolic link to a virtual environment. Nothing is installed into either.
    """
    if name is None:
        return sys.executable
    if chosen := os.environ.get(f"TFRIO_BENCH_PYTHON_{name.upper().replace('-', '_')}"):
        return chosen
    folder = cache_folder("envs") / name
    python = str(folder / "bin" / "python")
    if folder.is_symlink():
        return python
    requirements = BENCH / "requirements" / f"{name}.txt"
    installed = folder / "installed.txt"
    with open(folder.with_name(f"{name}.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists() or installed.read_text() != requirements.read_text():
            print(f"installing {requirements.name} into {folder}", file=sys.stderr)
            subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
            pip = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
            subprocess.run([*pip, "numpy", "-r", requirements], check=True)
            installed.write_text(requirements.read_text())
    return python
