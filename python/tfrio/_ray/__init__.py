"""A datasource and a datasink for Ray Data. `tfrio.ray` is the public side."""

from .._extras import require

require("ray.data", "ray")
