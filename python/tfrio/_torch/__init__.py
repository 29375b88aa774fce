"""The parts of `tfrio.torch`."""

from .._extras import require

require("torch", "torch")
