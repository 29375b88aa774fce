"""An S3 server on loopback: SeaweedFS if it is installed, otherwise moto's."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KEY = "tfrio-test-key"
SECRET = "tfrio-test-secret/0123456789"
BUCKET = "bucket"


def find_weed():
    """The SeaweedFS program, unless TFRIO_TEST_S3=moto asks for the fall-back."""
    if os.environ.get("TFRIO_TEST_S3") == "moto":
        return None
    installed = Path(__file__).parents[2] / "build" / "seaweedfs" / "bin"
    return shutil.which("weed") or shutil.which("weed", path=installed)


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def storage_options(endpoint):
    return {
        "endpoint_url": endpoint,
        "key": KEY,
        "secret": SECRET,
        "client_kwargs": {"region_name": "us-east-1"},
    }


def _ending_with_us():
    """A prefix for a command that must not outlive a test run that is killed."""
    return ["setpriv", "--pdeathsig", "KILL"] if shutil.which("setpriv") else []


class S3Server:
    """Has one bucket, `BUCKET`. SeaweedFS keeps its objects across `kill` and `start`."""

    def __init__(self):
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        self.weed = find_weed()
        self.name = "SeaweedFS" if self.weed else "moto"
        self.port, *self._other_ports = free_ports(8)
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.options = storage_options(self.endpoint)
        self._folder = Path(tempfile.mkdtemp(prefix="tfrio-s3-"))
        self._process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.kill()
        shutil.rmtree(self._folder)

    @property
    def fs(self):
        import s3fs

        return s3fs.S3FileSystem(**self.options, use_listings_cache=False)

    def start(self):
        with open(self._folder / "log", "ab") as log:
            self._process = subprocess.Popen(
                [*_ending_with_us(), *self._command()],
                cwd=self._folder,
                stdout=log,
                stderr=log,
                stdin=subprocess.DEVNULL,
            )
        deadline = time.monotonic() + 90
        while not self._stores_objects():
            if self._process.poll() is not None or time.monotonic() > deadline:
                log = (self._folder / "log").read_text()[-3000:]
                raise RuntimeError(f"{self.name} did not start:\n{log}")
            time.sleep(0.1)

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def _stores_objects(self):
        try:
            socket.create_connection(("127.0.0.1", self.port), timeout=1).close()
            if not self.fs.exists(BUCKET):
                self.fs.call_s3("create_bucket", Bucket=BUCKET)
            self.fs.pipe_file(f"{BUCKET}/ready", bytes(4096))
        except OSError:
            return False
        return True

    def _command(self):
        if not self.weed:
            return [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(self.port)]
        user = {
            "name": "test",
            "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (self._folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        ports = [
            f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
        ]
        flags = {
            **dict(zip([*ports, "s3.port.grpc"], self._other_ports, strict=True)),
            "dir": self._folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.electionTimeout": "1s",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 32,
            "volume.minFreeSpace": "100MiB",
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "s3.json",
            "s3.port": self.port,
            "s3.port.iceberg": 0,
            "s3.localSocket": "s3.sock",
        }
        return [self.weed, "server", *(f"-{name}={value}" for name, value in flags.items())]
