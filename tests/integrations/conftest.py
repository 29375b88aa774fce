import functools

import pytest

from support import tfds_builders


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The folder of the data set that real TFDS builds for a kind of feature."""
    pytest.importorskip("tensorflow_datasets")
    return functools.cache(
        lambda kind: tfds_builders.build_kind(tmp_path_factory.mktemp(kind), kind)
    )
