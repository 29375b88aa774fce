"""Every example in the docstrings and the manual runs, in a folder with one small file."""

import doctest
import os
import re
import runpy
import subprocess
import sys

import pytest

from support import documented, isolation
from support.documented import ROOT

api = runpy.run_path(str(ROOT / "docs" / "make_api.py"))

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
DOCSTRINGS = {
    member.__doc__: full
    for name, value in api["public_names"]()
    for full, member in [(name, value), *api["members"](name, value)]
    if ">>> " in (member.__doc__ or "")
}


@pytest.fixture
def names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return documented.set_up()


@pytest.mark.parametrize(("text", "name"), DOCSTRINGS.items(), ids=list(DOCSTRINGS.values()))
def test_docstring(text, name, names):
    test = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed == 0


@pytest.mark.parametrize("page", [p for p in PAGES if documented.blocks(p)])
def test_page(page, tmp_path, monkeypatch):
    """In a process of its own, since JAX's threads would stay and spoil later forks."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=os.pathsep)
    code = "support.documented.run_page(sys.argv[1])"
    isolation.python(code, page, cwd=tmp_path, imports="sys, support.documented")


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", (ROOT / page).read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []


def test_the_demo_reads_a_given_file_and_reports_a_bad_one(names):
    demo = [sys.executable, ROOT / "examples" / "demo.py", "train.tfrecord"]
    printed = subprocess.check_output(demo, text=True)
    assert re.search(r"read +100 records", printed)
    assert "'x': tfrio.FixedLenFeature([3], np.float32)" in printed

    os.truncate("train.tfrecord", 100)
    failed = subprocess.run(demo, text=True, capture_output=True)
    assert failed.returncode == 1
    assert "error: the file ends inside a record" in failed.stderr
