"""Behaviour cloning on a weighted mix of two robots' episodes.

    pip install ".[image]" torch
    python examples/robot_mixture.py

It first records two small data sets, in which a dot moves to a target. They differ in their keys,
their frames' size and their actions' unit, and a fifth of their episodes fail. For RLDS data, put
`tfrio.tfds.DatasetReader(folder, decode_images=False)` in place of `record`.
"""

import functools
import io
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn

import tfrio
from tfrio.torch import to_torch

SIZE, CHUNK = (16, 16), 4
GOAL = 10**9  # Beyond the end of any episode, so padding gives its last frame.


class Robot(NamedTuple):
    camera: str
    action: str
    success: str
    side: int
    unit: float


ROBOTS = [
    Robot("steps/observation/image", "steps/action", "succeeded", 64, 1),
    Robot("front_rgb", "delta_mm", "reached", 48, 500),
]


def photograph(place, side):
    image, file = Image.new("RGB", (side, side)), io.BytesIO()
    corners = np.concatenate([place - 0.15, place + 0.15]) * side
    ImageDraw.Draw(image).ellipse(corners.tolist(), "white")
    image.save(file, "JPEG")
    return file.getvalue()


def record(path, robot, rng):
    features = {
        robot.camera: tfrio.VarLenFeature(bytes),
        robot.action: tfrio.RepeatedFeature(tfrio.RawFeature(np.float32, [2])),
        robot.success: tfrio.FixedLenFeature([], bool),
    }
    with tfrio.ExampleWriter(path, features) as writer:
        for _ in range(100):
            start, target = rng.uniform(0.2, 0.8, (2, 2))
            places = target + (start - target) * 0.8 ** np.arange(rng.integers(8, 16))[:, None]
            success = rng.random() < 0.8
            actions = 0.2 * (target - places) if success else rng.normal(size=places.shape)
            frames = [photograph(place, robot.side) for place in places]
            values = frames, actions * robot.unit, success
            writer.write(dict(zip(features, values, strict=True)))
    return tfrio.ExampleReader(path, features)


def steps_of(episodes, robot):
    episodes = episodes.where(lambda batch: batch[robot.success], keys=[robot.success])
    # Statistics need the actions alone, so no frame is read for them.
    alone = tfrio.steps(episodes, {robot.action: 0})
    actions = alone.read(range(len(alone)))[robot.action]
    starts = alone.index(range(len(episodes)), 0)
    normal = tfrio.Ragged((actions - actions.mean(0)) / actions.std(0), [*starts, len(alone)])

    windows = {robot.camera: [-1, 0, GOAL], "normal": range(CHUNK)}
    steps = tfrio.steps(episodes, windows, columns={"normal": normal})
    print(f"{robot.camera}: {len(steps)} steps of {len(episodes)} episodes that succeeded")
    return steps.map(functools.partial(renamed, robot))


def renamed(robot, batch):
    return {
        "frames": batch[robot.camera],
        "actions": batch["normal"],
        "is_real": batch["masks"]["normal"],
        "robot": np.full(len(batch["step"]), ROBOTS.index(robot)),
    }


def augment(batch, rng):
    """The frames of a step share one crop."""
    sizes = tfrio.images.sizes(batch["frames"][:, :1])
    crops = tfrio.images.random_crops(sizes, rng, scale=(0.85, 1), ratio=(1, 1))
    return {**batch, "frames": tfrio.images.decode(batch["frames"], SIZE, crop=crops)}


def train(loader):
    policy = nn.Sequential(
        nn.Flatten(),
        nn.Linear(3 * SIZE[0] * SIZE[1] * 3, 64),
        nn.ReLU(),
        nn.Linear(64, CHUNK * 2),
        nn.Unflatten(1, (CHUNK, 2)),
    )
    optimizer = torch.optim.Adam(policy.parameters(), lr=1e-3)
    for epoch in range(1, 5):
        losses, robots = [], []
        for batch in map(to_torch, loader):
            errors = policy(batch["frames"] / 255) - batch["actions"]
            loss = errors[batch["is_real"]].square().mean()  # Padded actions teach nothing.
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            robots += batch["robot"].tolist()
        print(f"epoch {epoch}: steps by robot {np.bincount(robots)}, loss {np.mean(losses):.3f}")


def main():
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        sources = [
            steps_of(record(Path(folder, f"{number}.tfrecord"), robot, rng), robot)
            for number, robot in enumerate(ROBOTS)
        ]
        mixture = tfrio.mix(sources, [3, 1], length=1024)
        train(tfrio.Loader(mixture, 32, shuffle=True, random_transform=augment))


if __name__ == "__main__":
    main()
