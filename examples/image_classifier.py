"""Train a small PyTorch classifier from ImageNet-style records, with a stop and a resume.

python examples/image_classifier.py [TRAIN VALIDATION CLASSES]

The records hold `image/encoded` and `image/class/label`. With no arguments it draws its own.
"""

import io
import itertools
import sys
import tempfile

import numpy as np
import torch
from PIL import Image

import tfrio
import tfrio.torch

# The images stay encoded, so that only the part that a crop needs is decoded.
FEATURES = {
    "image/encoded": tfrio.FixedLenFeature([], bytes),
    "image/class/label": tfrio.FixedLenFeature([], np.int64),
}
SIZE, BATCH, STEPS = (32, 32), 32, 60


def draw_records(path, count, rng):
    """Stripes that lie flat, stand upright, or cross, in pictures of many sizes."""
    with tfrio.ExampleWriter(path, FEATURES) as writer:
        for label in rng.integers(3, size=count):
            waves = np.sin(np.indices(rng.integers(60, 100, 2)) * rng.uniform(0.4, 0.6))
            stripes = (waves[0], waves[1], waves[0] * waves[1])[label]
            pixels = 128 + stripes[..., None] * rng.uniform(60, 120, 3)
            file = io.BytesIO()
            Image.fromarray(pixels.astype(np.uint8)).save(file, "JPEG")
            writer.write({"image/encoded": file.getvalue(), "image/class/label": label})
    return path


def augment(batch, rng):
    """`rng` depends only on the seed and the place in the order, so a resume repeats its draws."""
    encoded = batch["image/encoded"]
    crops = tfrio.images.random_crops(tfrio.images.sizes(encoded), rng)
    pixels = tfrio.images.decode(encoded, SIZE, crop=crops, flip=rng.random(len(crops)) < 0.5)
    return pixels, batch["image/class/label"]


def centre(batch):
    encoded = batch["image/encoded"]
    crops = tfrio.images.center_crops(tfrio.images.sizes(encoded))
    return tfrio.images.decode(encoded, SIZE, crop=crops), batch["image/class/label"]


def as_input(pixels):
    """From `[N, H, W, C]` bytes. With an accelerator, move the bytes there first."""
    return pixels.permute(0, 3, 1, 2) / 127.5 - 1


def new_run(path, classes):
    nn = torch.nn
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 5, stride=2), nn.ReLU(), nn.Conv2d(8, 16, 3, stride=2), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, classes)),
    )
    reader = tfrio.ExampleReader(path, FEATURES)
    loader = tfrio.torch.DataLoader(
        reader, BATCH, shuffle=True, repeat=True, random_transform=augment
    )
    return model, torch.optim.Adam(model.parameters(), 0.01), loader


def train(model, optimizer, batches, steps):
    for pixels, labels in itertools.islice(batches, steps):
        loss = torch.nn.functional.cross_entropy(model(as_input(pixels)), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


@torch.no_grad()
def accuracy(model, path):
    reader = tfrio.ExampleReader(path, FEATURES)
    loader = tfrio.torch.DataLoader(reader, BATCH, transform=centre)
    right = sum((model(as_input(pixels)).argmax(1) == labels).sum() for pixels, labels in loader)
    return float(right) / len(reader)


def main(scratch):
    torch.manual_seed(0)
    if len(sys.argv) > 1:
        training, validation, classes = sys.argv[1], sys.argv[2], int(sys.argv[3])
    else:
        rng, classes = np.random.default_rng(0), 3
        training = draw_records(f"{scratch}/train.tfrecord", 400, rng)
        validation = draw_records(f"{scratch}/validation.tfrecord", 100, rng)

    model, optimizer, loader = run = new_run(training, classes)
    batches = iter(loader)
    train(model, optimizer, batches, STEPS // 2)
    torch.save([part.state_dict() for part in run], f"{scratch}/checkpoint.pt")
    unbroken, _ = next(batches)
    loader.close()

    model, optimizer, loader = run = new_run(training, classes)
    for part, state in zip(run, torch.load(f"{scratch}/checkpoint.pt"), strict=True):
        part.load_state_dict(state)
    batches = iter(loader)
    resumed = next(batches)
    print("the resumed run sees the same pixels:", torch.equal(resumed[0], unbroken))
    train(model, optimizer, itertools.chain([resumed], batches), STEPS // 2)
    print(f"accuracy on centre crops: {accuracy(model, validation):.0%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
