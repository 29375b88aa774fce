"""TFDS episodes, Arrow batches and Ray Data reads, against the tools made for each."""

import contextlib
import io
import itertools
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from environments import interpreter
from harness import BENCH, Contender, Row, Timed, cache_folder
from workloads import TABULAR

sys.path.append(str(BENCH.parent / "tests"))  # For the set-ups that keep TFDS and Ray offline.
from support import local_ray, tfds_builders


def _in_process(python, function, *arguments):
    """The command that calls a function of this module in another process."""
    call = f"from suites.integrations import *; {function.__name__}(*{arguments!r})"
    return [python, "-c", f"import sys; sys.path.insert(0, {str(BENCH)!r}); {call}"]


class Episodes:
    """BridgeData's layout, written by TFDS: 20 to 60 steps, each with four 128x128 JPEGs."""

    records, batch = 256, 16

    @property
    def path(self):
        return str(cache_folder("episodes") / "sample" / "1.2.3")

    def prepare(self):
        if not os.path.exists(self.path):
            subprocess.run(_in_process(interpreter("tfds"), write_episodes), check=True)


def write_episodes():
    from PIL import Image

    f, rng = tfds_builders.import_tfds().features, np.random.default_rng(0)

    def photograph():
        file = io.BytesIO()
        Image.fromarray(rng.integers(256, size=(16, 16, 3), dtype=np.uint8)).resize(
            (128, 128)
        ).save(file, "JPEG")
        return file.getvalue()

    frames = [photograph() for _ in range(500)]
    cameras = [f"image_{i}" for i in range(4)]
    flags, sizes = ["is_first", "is_last", "is_terminal"], {"action": 7, "language_embedding": 512}

    def step():
        seen = {camera: frames[rng.integers(len(frames))] for camera in cameras}
        return {
            "observation": {**seen, "state": rng.random(7, np.float32)},
            **{key: rng.random(size, np.float32) for key, size in sizes.items()},
            **dict.fromkeys(flags, False),
            **dict.fromkeys(["reward", "discount"], 1.0),
            "language_instruction": "put the spoon in the pot",
        }

    observation = {key: f.Image(shape=(128, 128, 3), encoding_format="jpeg") for key in cameras}
    steps = {
        "observation": {**observation, "state": f.Tensor(shape=(7,), dtype=np.float32)},
        **{key: f.Tensor(shape=(size,), dtype=np.float32) for key, size in sizes.items()},
        **dict.fromkeys(flags, np.bool_),
        **dict.fromkeys(["reward", "discount"], np.float32),
        "language_instruction": f.Text(),
    }
    rows = (
        {"steps": [step() for _ in range(rng.integers(20, 61))], "episode_id": i}
        for i in range(Episodes.records)
    )
    features = {"steps": f.Dataset(steps), "episode_id": np.int32}
    tfds_builders.build(cache_folder("episodes"), features, {"train": rows}, shards=4)


def tfrio_episodes(episodes, batched):
    from tfrio.tfds import DatasetReader

    def one_pass():
        with DatasetReader(episodes.path, decode_images=False) as reader:
            if batched:
                return sum(len(batch["episode_id"]) for batch in reader.batches(episodes.batch))
            return sum(1 for _ in reader)

    return one_pass


def tfds_episodes(episodes, batched):
    """Skipping the decoding of `steps` also spares TFDS a nested data set for each episode."""
    import tensorflow as tf

    tfds = tfds_builders.import_tfds()
    dataset = tfds.builder_from_directory(episodes.path).as_dataset(
        split="train",
        decoders={"steps": tfds.decode.SkipDecoding()},
        read_config=tfds.ReadConfig(try_autocache=False),  # Its cache would replace the reading.
    )
    if batched:
        batches = dataset.ragged_batch(episodes.batch).prefetch(tf.data.AUTOTUNE)
        return lambda: sum(len(batch["episode_id"]) for batch in batches)
    return lambda: sum(1 for _ in dataset)


def tfrio_arrow(workload, with_spec=False):
    import tfrio.arrow

    features = workload.features() if with_spec else None
    return lambda: sum(
        map(len, tfrio.arrow.read(workload.path, features, batch_size=workload.batch))
    )


def tfx_bsl_arrow(workload, threads):
    from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

    # isort: split
    # Loaded before tfx-bsl, TensorFlow makes it crash.
    import tensorflow as tf
    from tensorflow_metadata.proto.v0 import schema_pb2

    schema = schema_pb2.Schema()
    for key, (_, dtype) in workload.columns.items():
        schema.feature.add(name=key, type="FLOAT" if dtype == "float32" else "INT")
    own = threading.local()  # A decoder is not safe among threads.
    records = tf.data.TFRecordDataset(workload.path, buffer_size=8 << 20)
    batches = records.batch(workload.batch).prefetch(tf.data.AUTOTUNE)

    def decode(batch):
        if not hasattr(own, "decoder"):
            own.decoder = ExamplesToRecordBatchDecoder(schema.SerializeToString())
        return len(own.decoder.DecodeBatch(batch.numpy().tolist()))

    with ThreadPoolExecutor(threads) as pool:
        yield lambda: sum((pool.map if threads > 1 else map)(decode, batches))


class TabularShards:
    """The start of `tabular`, in four files. Ray's own reader would need minutes for all of it."""

    records, shards = 8_000, 4

    @property
    def path(self):
        return str(cache_folder("tabular-shards"))

    def prepare(self):
        TABULAR.prepare()
        with open(TABULAR.path, "rb") as whole, open(TABULAR.text_index) as index:
            for shard in range(self.shards):
                lines = itertools.islice(index, self.records // self.shards)
                with open(f"{self.path}/part-{shard}.tfrecords", "wb") as part:
                    part.write(whole.read(sum(int(line.split()[1]) for line in lines)))


def ray_read(workload, module):
    """The cluster has a session of its own, since it would not survive being stopped."""
    with subprocess.Popen(
        _in_process(sys.executable, serve_ray_passes, workload.path, module),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as server:

        def one_pass():
            print(file=server.stdin, flush=True)
            count, seconds = server.stdout.readline().split()
            return Timed(int(count), float(seconds))

        yield one_pass


def serve_ray_passes(path, module):
    import importlib

    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    with answers, contextlib.redirect_stdout(sys.stderr), local_ray.cluster():
        read_tfrecords = importlib.import_module(module).read_tfrecords
        for _ in sys.stdin:
            start = time.perf_counter()
            count = read_tfrecords(path).materialize().count()
            print(count, time.perf_counter() - start, file=answers, flush=True)


EPISODES, SHARDS = Episodes(), TabularShards()

ROWS = [
    *(
        Row(
            name,
            title,
            Contender("tfrio", tfrio_episodes, EPISODES, batched),
            peers=[Contender("TFDS", tfds_episodes, EPISODES, batched, env="tfds")],
            count=EPISODES.records,
            unit="episodes/s",
            must=3,
        )
        for name, title, batched in [
            ("episodes", "RLDS episodes, images left encoded", False),
            ("episode-batches", "RLDS episodes → batches, images left encoded", True),
        ]
    ),
    Row(
        "arrow",
        "tabular → Arrow batches",
        Contender("tfrio", tfrio_arrow, TABULAR),
        peers=[
            Contender("tfx-bsl", tfx_bsl_arrow, TABULAR, 1, env="tfx-bsl"),
            Contender("tfx-bsl on two threads", tfx_bsl_arrow, TABULAR, 2, env="tfx-bsl"),
        ],
        beside=[Contender("tfrio with a spec", tfrio_arrow, TABULAR, with_spec=True)],
        count=TABULAR.records,
        must=8,
    ),
    Row(
        "ray",
        "tabular, 8,000 records in four files → Ray blocks",
        Contender("tfrio", ray_read, SHARDS, "tfrio.ray"),
        peers=[Contender("ray.data.read_tfrecords", ray_read, SHARDS, "ray.data", env="ray")],
        beside=[
            Contender(
                "tfrio, all of tabular", ray_read, TABULAR, "tfrio.ray", count=TABULAR.records
            )
        ],
        count=SHARDS.records,
        must=5,
        max_passes=3,
    ),
]
