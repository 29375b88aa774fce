"""Store a folder of JPEGs, one subfolder a class, as shards, and read decoded batches.

python examples/jpeg_folder.py [FOLDER]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import tfrio

FEATURES = {
    "image": tfrio.ImageFeature(mode="RGB", resize=(32, 32)),  # Only reading resizes.
    "label": tfrio.FixedLenFeature([], np.int64),
}


def draw_pictures(folder):
    for colour in ("red", "green", "blue"):
        (folder / colour).mkdir(parents=True)
        for number in range(20):
            Image.new("RGB", (48 + number, 40), colour).save(folder / colour / f"{number}.jpg")
    return folder


def write_shards(folder, path):
    pictures = sorted(p for p in folder.glob("*/*") if p.suffix.lower() in (".jpg", ".jpeg"))
    classes = sorted({picture.parent.name for picture in pictures})
    with tfrio.ExampleWriter(path, FEATURES, shards=4, index=True) as writer:
        for picture in pictures:
            # Encoded bytes are stored as they are.
            writer.write(
                {"image": picture.read_bytes(), "label": classes.index(picture.parent.name)}
            )
    return classes


with tempfile.TemporaryDirectory() as scratch:
    source = Path(sys.argv[1]) if len(sys.argv) > 1 else draw_pictures(Path(scratch, "pictures"))
    classes = write_shards(source, f"{scratch}/train.tfrecord")

    reader = tfrio.ExampleReader(f"{scratch}/train.tfrecord@4", FEATURES)
    for batch in tfrio.Loader(reader, 16, shuffle=True):
        images, labels = batch["image"], batch["label"]
        colour = images[0].mean(axis=(0, 1)).round().astype(int).tolist()
        print(f"{images.shape}: the first is {classes[labels[0]]}, with the mean colour {colour}")
