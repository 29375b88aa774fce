"""The benchmark harness's arithmetic and checks, on contenders whose figures are given."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

BENCH = Path(__file__).resolve().parents[2] / "bench"
SUITE = """
from harness import Contender, Row, Timed

def side(count, seconds):
    return lambda: Timed(count, seconds)

PEERS = [Contender("slow", side, 10, 20), Contender("quick", side, 5, 4, count=5)]
ROWS = [
    Row("rate", "a rate", Contender("tfrio", side, 10, 2), peers=PEERS, count=10, must=3, goal=5),
    Row("time", "a time", Contender("tfrio", side, 1, 0.5), unit="ms", must=400),
    Row("lossy", "a lossy reader", Contender("tfrio", side, 9, 1), count=10),
]
"""


@pytest.fixture
def bench(tmp_path):
    shutil.copytree(BENCH, tmp_path / "bench")
    (tmp_path / "tests").symlink_to(BENCH.parent / "tests")
    (tmp_path / "bench" / "suites" / "given.py").write_text(SUITE)

    def run(script, *arguments):
        command = [sys.executable, tmp_path / "bench" / script, *arguments]
        env = {**os.environ, "TFRIO_BENCH_DIR": str(tmp_path)}
        return subprocess.run(command, env=env, capture_output=True, text=True, check=False)

    return run


def test_ratios_are_to_the_fastest_peer_and_reach_the_report(bench, tmp_path):
    assert bench("run.py", "given.rate", "--passes=1", "--check").returncode == 0
    assert bench("run.py", "given.time", "--passes=1", "--check").returncode == 1
    rate, time = json.loads((tmp_path / "results.json").read_text())["rows"].values()
    assert (rate["ratio"], rate["reaches_must"], rate["reaches_goal"]) == (4, True, False)
    assert (time["subject"]["value"], time["reaches_must"]) == (500, False)

    page = tmp_path / "page.md"
    page.write_text("before <!-- bench:given -->stale<!-- /bench:given --> after")
    assert bench("report.py", "--update", page, "--chart", tmp_path / "chart.svg").returncode == 0
    text = page.read_text("utf-8")
    assert "| a rate | 5 | quick 1.25 |" in text and "**short**" in text and "stale" not in text
    assert "a rate" in ElementTree.parse(tmp_path / "chart.svg").getroot().itertext()


def test_a_contender_that_loses_a_record_fails_the_run(bench):
    result = bench("run.py", "given.lossy")
    assert result.returncode == 1
    assert "produced 9 items, not 10" in result.stderr


def test_every_suite_loads(bench):
    result = bench("run.py", "--list")
    assert result.returncode == 0, result.stderr
    assert "reading.field" in result.stdout
