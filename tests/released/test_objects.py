"""Pickles and saved specs of the first release load, and work as they did."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import tfrio
from released import cases

RECORDED = cases.recorded("pickled")


def pickle_file(name):
    return cases.FIXTURES / "pickles" / f"{name}.pickle"


@pytest.mark.parametrize("name", RECORDED)
def test_a_pickle_loads_and_can_be_pickled_again(name):
    _, use = cases.PICKLES[name]
    loaded = pickle.loads(pickle_file(name).read_bytes())
    again = pickle.loads(pickle.dumps(loaded))
    assert use(loaded) == use(again) == RECORDED[name]


@pytest.mark.parametrize("name", RECORDED)
def test_a_pickle_loads_before_tfrio_is_imported(name):
    program = """
import json, pickle, sys
folder, name, path = sys.argv[1:]
loaded = pickle.load(open(path, "rb"))
sys.path.append(folder)
import cases
print(json.dumps(cases.PICKLES[name][1](loaded)))
"""
    command = [sys.executable, "-c", program, Path(__file__).parent, name, pickle_file(name)]
    assert json.loads(subprocess.check_output(command)) == RECORDED[name]


def test_pickled_specs_equal_new_ones():
    loaded = pickle.loads(pickle_file("specs").read_bytes())
    assert loaded == cases.specs()
    assert set(loaded.values()) == set(cases.specs().values())


def test_a_pickled_index_saves_as_a_new_one():
    pickle.loads(pickle_file("index").read_bytes()).save("loaded")
    tfrio.build_index(cases.SHARDS[0]).save("new")
    assert Path("loaded").read_bytes() == Path("new").read_bytes()


def test_saved_specs_load():
    loaded = tfrio.load_features("specs.json")
    assert loaded == cases.specs()
    assert cases.use_specs(loaded) == RECORDED["specs"]


def test_specs_are_saved_as_the_release_reads_them():
    tfrio.save_features(cases.specs(), "today.json")
    assert json.loads(Path("today.json").read_text()) == json.loads(Path("specs.json").read_text())
