import os
import sys

import pytest

os.environ.update(
    CUDA_VISIBLE_DEVICES="",
    DO_NOT_TRACK="1",
    GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo",
    HF_ENDPOINT="http://127.0.0.1:9",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_OFFLINE="1",
    HF_TOKEN="dummy",
    # Ranks meet through a file, so nothing listens here. Unset, a free port would be looked for.
    MASTER_ADDR="127.0.0.1",
    MASTER_PORT="9",
    OMP_NUM_THREADS="1",
)
sys.modules["datasets"] = None  # transformers would take `tests/datasets` for that library.


@pytest.fixture(autouse=True)
def in_a_folder_with_data(tmp_path, monkeypatch):
    from trainers import jobs

    monkeypatch.chdir(tmp_path)
    jobs.write_data()
