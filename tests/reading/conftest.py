import numpy as np
import pytest

import tfrio
from support import frames


@pytest.fixture
def payloads():
    """Sixty Examples. Number `n` has `n`, three floats and a name."""
    return [
        tfrio.serialize_example({"n": n, "x": np.full(3, n, np.float32), "name": f"r{n}"})
        for n in range(60)
    ]


@pytest.fixture
def spec():
    return {
        "n": tfrio.FixedLenFeature([], np.int64),
        "x": tfrio.FixedLenFeature([3], np.float32),
        "name": tfrio.FixedLenFeature([], bytes),
    }


@pytest.fixture
def paths(tmp_path, payloads):
    """Those records in four files: raw, empty, gzip and raw."""
    parts = [(payloads[:25], None), ([], None), (payloads[25:36], "gzip"), (payloads[36:], None)]
    return [str(frames.write(tmp_path / f"part-{n}", *part)) for n, part in enumerate(parts)]
