"""Runs the `tfrio` command that is installed beside this interpreter."""

import json
import subprocess
import sys
from pathlib import Path

TFRIO = str(Path(sys.executable).with_name("tfrio"))


def run(*arguments, status=0, input=None, env=None):
    """The result, with its output as text. No run may print a traceback."""
    done = subprocess.run([TFRIO, *map(str, arguments)], capture_output=True, input=input, env=env)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def report(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)


def refusal(*arguments, status=1, **options):
    """The one line of a run that fails."""
    (line,) = run(*arguments, status=status, **options).stderr.splitlines()
    assert line.startswith("error: ")
    return line
