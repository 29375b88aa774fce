"""From robot episodes to shuffled batches of 64 steps.

A step has two frames from each of two cameras (256 by 256, JPEG quality 55) and eight actions.
There are 120 short episodes of 30 to 200 steps, or 14 long ones of 1,000. A pass is one epoch, from
opening the file. tfrio's includes building its list tables, and its shuffle is of all steps.
tf.data shuffles windows of encoded frames in a buffer of 10,000, and only then decodes them, with
its less exact inverse DCT. The figure for a cold page cache is with saved tables.
"""

from __future__ import annotations

import tempfile
from pathlib import Path

from harness import Contender, Row, cache_folder
from suites.storage import from_cold
from workloads import Workload

_GENERATOR = ("scikit-image", "generate_episodes.py")
SHORT = Workload("episodes-short", 120, 64, generator=_GENERATOR)
LONG = Workload("episodes-long", 14, 64, generator=_GENERATOR)

CAMERAS, ACTION = ["steps/observation/image_0", "steps/observation/image_1"], "steps/action"
WINDOWS = dict.fromkeys(CAMERAS, (-1, 0)) | {ACTION: tuple(range(8))}
SIDE = 256
STEPS = {SHORT.name: 13_965, LONG.name: 14_000}


def count_steps(batches):
    return sum(len(batch[ACTION]) for batch in batches)


def tfrio_steps(workload, index=None):
    import tfrio

    frames = tfrio.RepeatedFeature(tfrio.ImageFeature([SIDE, SIDE, 3]))
    features = dict.fromkeys(CAMERAS, frames)
    features[ACTION] = tfrio.FixedLenSequenceFeature([7], "float32", allow_missing=True)

    def one_pass():
        with tfrio.ExampleReader(workload.path, features, index=index) as reader:
            steps = tfrio.steps(reader, WINDOWS)
            with tfrio.Loader(steps, workload.batch, shuffle=True) as loader:
                return count_steps(loader)

    return one_pass


def tfrio_cold(workload):
    import tfrio

    with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
        tfrio.write_indexes(workload.path, lists=list(WINDOWS), directory=folder)
        yield from_cold([workload.path, *Path(folder).iterdir()], tfrio_steps(workload, folder))


def tfdata_steps(workload):
    import tensorflow as tf

    features = dict.fromkeys(CAMERAS, tf.io.FixedLenSequenceFeature([], "string", True))
    features[ACTION] = tf.io.FixedLenSequenceFeature([7], "float32", True)

    def windows(record):
        episode = tf.io.parse_single_example(record, features)
        length = tf.shape(episode[ACTION])[0]
        steps = {"masks": {}}
        for key, offsets in WINDOWS.items():
            wanted = tf.range(length)[:, None] + offsets
            nearest = tf.clip_by_value(wanted, 0, length - 1)
            steps[key], steps["masks"][key] = tf.gather(episode[key], nearest), wanted == nearest
        return steps

    def decode(step):
        pixels = {
            key: tf.stack([tf.io.decode_jpeg(step[key][n], channels=3) for n in range(2)])
            for key in CAMERAS
        }
        return {**step, **pixels}

    tuned = tf.data.AUTOTUNE
    dataset = (
        tf.data.TFRecordDataset(workload.path, buffer_size=8 << 20)
        .map(windows, tuned)
        .flat_map(tf.data.Dataset.from_tensor_slices)
        .shuffle(10_000)
        .map(decode, tuned, deterministic=False)
        .batch(workload.batch)
        .prefetch(tuned)
    )
    return lambda: count_steps(dataset)


def rows(name, workload, headline=""):
    def row(suffix, title, heap, **options):
        ours = Contender("tfrio", tfrio_steps, workload, heap=heap)
        peer = Contender("tf.data", tfdata_steps, workload, env="tensorflow", heap=heap)
        title, steps = f"{name} episodes{title}", STEPS[workload.name]
        return Row(name + suffix, title, ours, [peer], count=steps, **options)

    cold = Contender("cold page cache", tfrio_cold, workload)
    timing = {"unit": "steps/s", "warm_up": False, "max_passes": 3}
    yield row("", "", False, beside=[cold], must=1.5, goal=2.5, headline=headline, **timing)
    yield row("-memory", ", peak heap", True, unit="MiB", must=4)


ROWS = [*rows("short", SHORT, "robot episodes → shuffled steps"), *rows("long", LONG)]
