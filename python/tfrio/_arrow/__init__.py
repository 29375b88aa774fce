"""Between the core's columns and Arrow's. `tfrio.arrow` is the public side."""

from .._extras import require

require("pyarrow", "arrow")
