"""A real Ray cluster that stays on this machine. Tests and benchmarks start Ray only here."""

import contextlib
import logging
import os
import secrets
import sys
import tempfile
from unittest import mock

SETTINGS = {
    # Otherwise Ray finds its address by a socket towards a public DNS server, and listens on it.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    "NO_GCE_CHECK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
}


@contextlib.contextmanager
def cluster(cpus=2):
    os.environ.update(SETTINGS)
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex())  # Or Ray saves one in ~/.ray.
    import ray
    import ray.data
    from ray._private import node, ray_constants

    with (
        tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder,
        # Ray reads the first setting on import, which may have happened already.
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # This process runs even with no dashboard, and asks the clouds' metadata hosts where it
        # is before it looks at the usage setting. There is no option to leave it out.
        mock.patch.object(node.Node, "start_api_server"),
        mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(filter(None, sys.path))),
    ):
        ray.init(
            address="local",
            num_cpus=cpus,
            num_gpus=0,
            resources={"TPU": 0},  # Finding a TPU would make Ray ask the metadata host about it.
            object_store_memory=1 << 30,
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
            _node_ip_address="127.0.0.1",
            _temp_dir=folder,
        )
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        try:
            yield ray
        finally:
            ray.shutdown()
