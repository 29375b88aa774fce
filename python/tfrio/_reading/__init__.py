"""Bytes to records and batches: in order, by number and by key."""
