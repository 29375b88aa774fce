"""Fine-tuning a tiny transformer on packed rows, with a loss mask and attention within documents.

    pip install . torch
    python examples/packed_finetuning.py

Each document is a prompt of random digits, a separator, and an answer that repeats the prompt's
first digit. Only answers count toward the loss.
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import nn

import tfrio
from tfrio.torch import DataLoader

SEPARATOR, EOS, VOCABULARY = 10, 11, 12
LENGTH, WIDTH, HEADS = 48, 32, 2
FEATURES = {"tokens": tfrio.VarLenFeature(np.int64), "is_answer": tfrio.VarLenFeature(bool)}


def write_documents(path):
    rng = np.random.default_rng(0)
    with tfrio.ExampleWriter(path, FEATURES) as writer:
        for _ in range(2000):
            prompt = rng.integers(10, size=rng.integers(1, 12))
            tokens = [*prompt, SEPARATOR, prompt[0], prompt[0]]
            writer.write({"tokens": tokens, "is_answer": np.arange(len(tokens)) > len(prompt)})


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.block = nn.TransformerEncoderLayer(WIDTH, HEADS, 2 * WIDTH, 0, batch_first=True)
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens, positions, segment_ids):
        # Padding attends to padding, so that no token is left with nothing to attend to.
        visible = (segment_ids[:, :, None] == segment_ids[:, None, :]).tril()
        embedded = self.tokens(tokens) + self.positions(positions)
        return self.head(self.block(embedded, ~visible.repeat_interleave(HEADS, 0)))


def loss_of(model, batch):
    ids = batch["segment_ids"]
    logits = model(batch["tokens"], batch["positions"], ids)
    # A token predicts the next, unless that begins another document.
    counts = batch["is_answer"][:, 1:] & (ids[:, 1:] == ids[:, :-1])
    return nn.functional.cross_entropy(logits[:, :-1][counts], batch["tokens"][:, 1:][counts])


def cu_seqlens(batch):
    """For kernels of variable length, which take `tokens[segment_ids > 0]` as one line."""
    positions = batch["positions"][batch["segment_ids"] > 0]
    starts = (positions == 0).nonzero()[:, 0]
    return nn.functional.pad(starts, (0, 1), value=len(positions)).int()


def main():
    torch.manual_seed(0)
    model = Transformer()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    with tempfile.TemporaryDirectory() as folder:
        write_documents(path := Path(folder, "chat.tfrecord"))
        documents = tfrio.ExampleReader(path, FEATURES)
        ends = {"tokens": EOS, "is_answer": True}  # The model must learn to stop, too.
        rows = tfrio.pack(documents, LENGTH, FEATURES, mode="whole", eos=ends)
        print(f"{len(documents)} documents in {len(rows)} rows")

        loader = DataLoader(rows, 8, shuffle=True)
        for epoch in range(1, 4):
            for batch in loader:
                loss = loss_of(model, batch)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            print(f"epoch {epoch}: loss {loss.item():.3f}")
        print("cu_seqlens of the last batch:", cu_seqlens(batch).tolist())


if __name__ == "__main__":
    main()
