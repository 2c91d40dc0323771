"""Finds and counts things, with a box around each."""
