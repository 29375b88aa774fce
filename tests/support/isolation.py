"""Running code in other processes, and seeing what this one holds."""

import os
import pickle
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

needs_proc = pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="needs Linux's /proc")


def python(code, *arguments, cwd=None, returncode=0, imports="os, sys, tfrio"):
    """Run `code` in a new interpreter, after `imports`."""
    script = f"import {imports}\n" + textwrap.dedent(code)
    command = [sys.executable, "-c", script, *map(str, arguments)]
    # Each would reserve address space that a cap on memory counts; the second with no GIL only.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "MIMALLOC_ARENA_RESERVE": "32MiB"}
    done = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == returncode, done.stderr
    return done


def forked(function):
    """What `function` returns or raises in a forked child."""
    readable, writable = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            try:
                outcome = function()
            except Exception as error:
                outcome = error
            with open(writable, "wb") as pipe:
                pickle.dump(outcome, pipe)
        finally:
            os._exit(0)
    os.close(writable)
    with open(readable, "rb") as pipe:
        answer = pipe.read()
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 0
    return pickle.loads(answer)


def threads():
    return set(os.listdir("/proc/self/task"))


def threads_left(before):
    """A joined thread stays listed for a moment."""
    deadline = time.monotonic() + 5
    while (left := threads() - before) and time.monotonic() < deadline:
        time.sleep(0.005)
    return left


def descriptors_under(folder):
    targets = (os.path.realpath(link) for link in Path("/proc/self/fd").iterdir())
    return [target for target in targets if target.startswith(str(folder))]


def mappings_under(folder):
    lines = Path("/proc/self/maps").read_text(errors="replace").splitlines()
    return [line for line in lines if str(folder) in line]
