"""Paths to bytes: local, compressed and remote files, and the cache."""
