"""Datasets whose rows are made from parts of another's: steps of episodes, and packed tokens."""
