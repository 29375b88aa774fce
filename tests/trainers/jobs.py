"""What the trainers' tests share: data, a model that notes what it is given, and two ranks."""

import json
import multiprocessing
import os
import uuid
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist

import tfrio
from support import documented
from support.training import flat
from tfrio.torch import DataLoader, TFRecordDataset, collate

RANKS = 2
# With batches of 8, the last step has 2 records for one rank, and 3 for the other.
SIZES = {"train": 53, "validation": 21}
STEPS = 4
FEATURES = {
    "tags": tfrio.VarLenFeature(np.int64),
    "x": tfrio.FixedLenFeature([2], np.float32),
    "labels": tfrio.FixedLenFeature([], np.int64),
}


def write_data():
    """A record's label is its number."""
    for name, size in SIZES.items():
        with tfrio.ExampleWriter(f"{name}.tfrecord", FEATURES) as writer:
            for n in range(size):
                writer.write({"tags": range(1 + n % 5), "x": [n / 50, n % 2], "labels": n})


def dataset(name, **options):
    return TFRecordDataset(f"{name}.tfrecord", FEATURES, **options)


def follow_recipe(word, **names):
    """Run the block of the manual that has this word, and return its names."""
    (block,) = [b for b in documented.blocks("docs/training.md", marked=True) if word in b.co_names]
    given = {"torch": torch, "DataLoader": DataLoader, "collate": collate, "checkpoint": None}
    names = given | {name: dataset(name) for name in SIZES} | names
    exec(block, names)
    return names


class Model(torch.nn.Module):
    """Notes the records of each training step in the files of `run`."""

    def __init__(self, run):
        super().__init__()
        torch.manual_seed(0)
        self.run = run
        self.bag, self.linear = torch.nn.EmbeddingBag(5, 1), torch.nn.Linear(2, 1)

    def forward(self, tags, x, labels):
        if self.training:
            note(self.run, labels.tolist())
        guess = self.bag(tags.values(), tags.offsets()[:-1]) + self.linear(x)
        return {"loss": (guess[:, 0] - labels / 50).square().mean(), "logits": labels.float()}

    def make_optimizer(self):
        return torch.optim.SGD(self.parameters(), 0.1, momentum=0.5)

    def weights(self):
        return [parameter.tolist() for parameter in self.parameters()]


def note(run, value):
    with open(f"{run}.rank-{dist.get_rank() if dist.is_initialized() else 0}", "a") as file:
        print(json.dumps(value), file=file)


def notes(run):
    """For each rank, what it noted."""
    paths = sorted(Path().glob(f"{run}.rank-*"))
    return [[json.loads(line) for line in path.read_text().splitlines()] for path in paths]


def steps_of(run):
    """The records of each step, rank after rank."""
    return [flat(parts) for parts in zip(*notes(run), strict=True)]


def assert_whole_epochs(steps, count):
    """Each record once an epoch, in a new order each time."""
    epochs = [flat(steps[start : start + STEPS]) for start in range(0, len(steps), STEPS)]
    assert [sorted(epoch) for epoch in epochs] == [list(range(SIZES["train"]))] * count
    assert len(set(map(tuple, epochs))) == count


def meeting_place():
    return Path(f"{uuid.uuid4().hex}.ranks").absolute().as_uri()


def on_ranks(function, *arguments):
    """What each rank returns. They are forked, since importing a framework takes seconds."""
    place = meeting_place()
    with ProcessPoolExecutor(RANKS, multiprocessing.get_context("fork")) as pool:
        ranks = [pool.submit(_as_rank, rank, place, function, arguments) for rank in range(RANKS)]
        return [rank.result() for rank in ranks]


def _as_rank(rank, place, function, arguments):
    for prefix in ("", "LOCAL_"):
        os.environ |= {f"{prefix}RANK": str(rank), f"{prefix}WORLD_SIZE": str(RANKS)}
    dist.init_process_group("gloo", place, rank=rank, world_size=RANKS)
    try:
        return function(*arguments)
    finally:
        dist.destroy_process_group()  # After an error, this ends the other rank's wait.
