import shutil

import pytest

from released import cases


@pytest.fixture(autouse=True)
def in_a_copy_of_the_data(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(cases.FIXTURES / "data", tmp_path / "data"))
