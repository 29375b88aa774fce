"""Helpers that tests share. None of them uses tfrio, so they can judge it."""
