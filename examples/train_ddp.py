"""Train a classifier with DistributedDataParallel, with checkpoints that resume exactly.

    python examples/train_ddp.py data --make-data
    torchrun --nproc-per-node 2 examples/train_ddp.py data

Kill it at any time and run it again: it ends with the weights of an unbroken run. The batch size is
for all ranks together, so a run resumed on another number of ranks sees the same batches.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist

import tfrio
from tfrio.torch import DataLoader, TFRecordDataset

INPUTS, CLASSES = 16, 4
FEATURES = {
    "x": tfrio.FixedLenFeature([INPUTS], np.float32),
    "label": tfrio.FixedLenFeature([], np.int64),
}


def make_data(folder, records=10_001):
    rng = np.random.default_rng(0)
    labels = rng.integers(CLASSES, size=records)
    points = rng.normal(size=(CLASSES, INPUTS))[labels] + rng.normal(size=(records, INPUTS))
    folder.mkdir(parents=True, exist_ok=True)
    with tfrio.ExampleWriter(folder / "train.tfrecord", FEATURES, shards=5, index=True) as writer:
        writer.write_batch({"x": points.astype(np.float32), "label": labels})


def add_noise(batch, rng):
    """`rng` depends only on the batch's place in the order, so the noise resumes too."""
    noise = rng.standard_normal(batch["x"].shape, np.float32)
    return {**batch, "x": batch["x"] + 0.1 * torch.from_numpy(noise)}


def save(path, parts):
    """Every rank has the same state, so one writes it; the rename keeps a kill from tearing it."""
    if dist.get_rank() == 0:
        partial = path.with_name(f"{path.name}.partial")
        torch.save({name: part.state_dict() for name, part in parts.items()}, partial)
        partial.replace(path)


def report(event, loader):
    if dist.get_rank() == 0:
        state = loader.state_dict()
        print(f"{event}: epoch {state['epoch']}, position {state['position']}", flush=True)


def train(args):
    on_gpu = torch.cuda.is_available()
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if on_gpu else torch.device("cpu")
    rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    if on_gpu:
        torch.cuda.set_device(device)
    backend = "nccl" if on_gpu else "gloo"
    dist.init_process_group(backend, args.init_method, rank=rank, world_size=world_size)
    if rank == 0:
        print(f"{world_size} ranks; rank 0 is process {os.getpid()}", flush=True)

    loader = DataLoader(
        TFRecordDataset(args.data / "train*", FEATURES),
        args.batch_size // world_size,
        shuffle=True,
        random_transform=add_noise,
        num_workers=args.workers,
        pin_memory=on_gpu,
    )
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Linear(INPUTS, 32), torch.nn.ReLU(), torch.nn.Linear(32, CLASSES)
    ).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    if args.checkpoint.exists():
        for name, state in torch.load(args.checkpoint, map_location=device).items():
            parts[name].load_state_dict(state)
        report("resumed", loader)

    parallel = torch.nn.parallel.DistributedDataParallel(model)
    for _ in range(loader.state_dict()["epoch"], args.epochs):
        for step, batch in enumerate(loader, 1):
            x, labels = (batch[key].to(device, non_blocking=True) for key in ("x", "label"))
            loss = torch.nn.functional.cross_entropy(parallel(x), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if step % args.save_every == 0:
                save(args.checkpoint, parts)
                report(f"loss {loss.item():.4f}, saved", loader)
    save(args.checkpoint, parts)
    report("finished", loader)
    dist.barrier()
    dist.destroy_process_group()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of the records")
    parser.add_argument("--make-data", action="store_true", help="write sample records, and stop")
    parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint.pt"))
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=40, help="for all ranks together")
    parser.add_argument("--save-every", type=int, default=60, help="steps between checkpoints")
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--init-method", default="env://", help="how the ranks find each other")
    args = parser.parse_args()
    if args.make_data:
        make_data(args.data)
    else:
        train(args)


if __name__ == "__main__":
    main()
