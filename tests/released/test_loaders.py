"""A checkpoint of the first release resumes with the batches that it would have had."""

import pytest

from released import cases

RECORDED = cases.recorded("loaders")


@pytest.mark.parametrize("name", RECORDED)
def test_a_state_resumes(name):
    with cases.loader(*name.split(", ")) as loader:
        loader.load_state_dict(RECORDED[name]["state"])
        assert cases.ids(loader, 14) == RECORDED[name]["after"]


@pytest.mark.parametrize("name", RECORDED)
def test_the_same_batches_lead_to_the_same_state(name):
    with cases.loader(*name.split(", ")) as loader:
        loader.set_epoch(1)
        assert cases.ids(loader, 2) == RECORDED[name]["before"]
        assert loader.state_dict() == RECORDED[name]["state"]
