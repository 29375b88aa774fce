"""What records hold, summed up. It sees payloads and batches, never files or a terminal."""
