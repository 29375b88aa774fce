"""Specs, and the way from records to values and back."""
