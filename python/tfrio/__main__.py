"""Starts the `tfrio` command, also as `python -m tfrio`."""

import gc
import os


def _start() -> None:
    # The command does no linear algebra, and NumPy's idle threads for it would spin on its cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Modules stay for good, so looking for garbage among them only slows the start and the exit.
    gc.disable()
    from ._cli import main

    gc.freeze()
    gc.enable()
    main()


if __name__ == "__main__":
    _start()
