"""Tunes DINOv2 to a data set, with low-rank adapters."""
