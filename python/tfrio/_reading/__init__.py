"""The public readers."""
