"""Every example in the docstrings and the manual runs, in a folder with one small file."""

import doctest
import io
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tfrio

ROOT = Path(__file__).parents[2]
api = runpy.run_path(str(ROOT / "docs" / "make_api.py"))

BLOCK = re.compile(r"(?P<skipped><!-- not run -->\s*)?```python\n(?P<code>.*?)```", re.DOTALL)
PAGES = [p for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in p.read_text()]
DOCSTRINGS = {
    member.__doc__: full
    for name, value in api["public_names"]()
    for full, member in [(name, value), *api["members"](name, value)]
    if ">>> " in (member.__doc__ or "")
}


@pytest.fixture
def names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    features = {
        "x": tfrio.FixedLenFeature([3], np.float32),
        "label": tfrio.FixedLenFeature([], np.int64),
    }
    with tfrio.ExampleWriter("train.tfrecord", features) as writer:
        writer.write_batch({"x": np.arange(300).reshape(100, 3), "label": np.arange(100)})
    return {"tfrio": tfrio, "np": np, "io": io, "os": os, "features": features}


@pytest.mark.parametrize(("text", "name"), DOCSTRINGS.items(), ids=DOCSTRINGS.values())
def test_docstring(text, name, names):
    test = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, names):
    for block in BLOCK.finditer(page.read_text()):
        code = compile(block["code"], page.name, "exec")
        if not block["skipped"]:
            exec(code, names)


@pytest.mark.parametrize("page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_demo_reads_a_given_file_and_reports_a_bad_one(names):
    demo = [sys.executable, ROOT / "examples" / "demo.py", "train.tfrecord"]
    printed = subprocess.check_output(demo, text=True)
    assert re.search(r"read +100 records", printed)
    assert "'x': tfrio.FixedLenFeature([3], np.float32)" in printed

    os.truncate("train.tfrecord", 100)
    failed = subprocess.run(demo, text=True, capture_output=True)
    assert failed.returncode == 1
    assert "error: the file ends inside a record" in failed.stderr
