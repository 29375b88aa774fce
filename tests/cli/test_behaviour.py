"""What holds for every subcommand."""

import contextlib
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import tfrio
from support import frames
from support.command import TFRIO, refusal, run
from tfrio._cli import tfrio as group


@pytest.mark.parametrize("name", group.commands)
def test_help_has_an_example(name):
    assert f"Example:\n    tfrio {name} " in run(name, "--help").stdout


def test_version():
    command = [sys.executable, "-m", "tfrio", "--version"]
    assert subprocess.check_output(command, text=True) == f"tfrio {tfrio.__version__}\n"


def test_bad_usage():
    assert "absent" in refusal("info", "absent", status=2)
    assert "--nonsense" in run("count", "--nonsense", status=2).stderr


def test_a_closed_pipe_ends_it_quietly():
    with tfrio.ExampleWriter("a") as writer:
        writer.write_batch({"id": np.arange(100_000)})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([TFRIO, "cat", "a"], **pipes) as process:
        assert process.stdout.readline() == b"record 0\n"
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 128 + signal.SIGPIPE


def test_all_but_tables_works_without_the_extras(shards):
    script = """
import sys
sys.modules.update(dict.fromkeys(["pyarrow", "PIL", "pandas", "scipy", "fsspec", "torch"]))
from tfrio._cli import tfrio
for line in sys.argv[1:]:
    try:
        tfrio(line.split())
    except SystemExit as end:
        print("status", end.code)
"""
    lines = [f"{name} data" for name in ("info", "head", "stats", "verify", "index")]
    for name in ("a.jsonl", "a.npz"):
        lines += [f"convert data {name}", f"convert {name} {name}.tfrecord --shuffle"]
    command = [sys.executable, "-c", script, *lines, "convert data a.csv"]
    done = subprocess.run(command, capture_output=True, text=True)
    statuses = [line for line in done.stdout.splitlines() if line.startswith("status")]
    assert statuses == ["status 0"] * len(lines) + ["status 2"]
    assert "pip install pyarrow" in done.stderr


def test_long_work_shows_progress_on_a_terminal():
    screen, terminal = pty.openpty()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": terminal}
    with subprocess.Popen(
        [TFRIO, "count", "-"], env=os.environ | {"TERM": "xterm"}, **pipes
    ) as count:
        os.close(terminal)
        shown = b""
        while b"Counting" not in shown:  # It waits for its input, so the work is long.
            shown += os.read(screen, 4096)
        count.stdin.write(frames.framed([b"a"]))
        count.stdin.close()
        with contextlib.suppress(OSError):
            while os.read(screen, 4096):
                pass
        assert count.stdout.read() == b"1\n"
    os.close(screen)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_conversion_leaves_nothing(number):
    with open("a.jsonl", "w") as file:
        file.write('{"x": 1}\n' * 3_000_000)
    with subprocess.Popen(
        [TFRIO, "convert", "a.jsonl", "out/b"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not any(f.stat().st_size for f in Path().glob("out/.*")):
            time.sleep(0.01)
        process.send_signal(number)
        assert process.stderr.read() == b""
    assert (process.returncode, os.listdir("out")) == (128 + number, [])
