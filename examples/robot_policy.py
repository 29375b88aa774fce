"""Behaviour cloning on RLDS robot episodes, with PyTorch and no TensorFlow.

    pip install ".[tfds]" torch
    python examples/robot_policy.py path/to/bridge_dataset/1.0.0

The policy predicts each step's action from one camera and the robot's state. The defaults name
BridgeData's fields; `tfrio info FOLDER` lists those of another data set.
"""

import argparse

import torch
from torch import nn

import tfrio
from tfrio.tfds import DatasetReader


class Policy(nn.Module):
    def __init__(self, state_size, action_size):
        super().__init__()
        self.eye = nn.Sequential(
            nn.Conv2d(3, 16, 5, stride=4),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, stride=2),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(2),
            nn.Flatten(),
        )
        self.head = nn.Sequential(
            nn.Linear(128 + state_size, 128), nn.ReLU(), nn.Linear(128, action_size)
        )

    def forward(self, images, states):
        seen = self.eye(images.permute(0, 3, 1, 2) / 127.5 - 1)
        return self.head(torch.cat([seen, states], dim=1))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="a TFDS folder or URL, with dataset_info.json in it")
    parser.add_argument("--camera", default="image_0")
    parser.add_argument("--state", default="state")
    parser.add_argument("--epochs", type=int, default=15)
    options = parser.parse_args()

    # The other cameras are never decoded.
    observed = [options.camera, options.state]
    keys = ["steps/action", *(f"steps/observation/{name}" for name in observed)]
    train = DatasetReader(options.folder, "train[:80%]", keys=keys)
    held_out = DatasetReader(options.folder, "train[80%:]", keys=keys)

    def to_steps(episodes):
        """In a batch each field is a Ragged, whose values are the steps of all its episodes."""
        steps = episodes["steps"]
        fields = [*(steps["observation"][name] for name in observed), steps["action"]]
        return [torch.from_numpy(field.values) for field in fields]

    torch.manual_seed(0)
    _, states, actions = to_steps(train.read([0]))
    policy = Policy(states.shape[1], actions.shape[1])
    optimizer = torch.optim.Adam(policy.parameters(), lr=3e-3)

    def error_on(reader):
        squares = count = 0
        with torch.no_grad():
            for images, states, actions in map(to_steps, reader.batches(8)):
                squares += (policy(images, states) - actions).square().sum().item()
                count += actions.numel()
        return squares / count

    print(f"{len(train)} episodes to learn from, {len(held_out)} held out")
    print(f"untrained: held-out error {error_on(held_out):.4f}")
    loader = tfrio.Loader(train, 4, shuffle=True, transform=to_steps)
    for epoch in range(1, options.epochs + 1):
        for images, states, actions in loader:
            optimizer.zero_grad()
            nn.functional.mse_loss(policy(images, states), actions).backward()
            optimizer.step()
        print(f"epoch {epoch}: held-out error {error_on(held_out):.4f}")


if __name__ == "__main__":
    main()
