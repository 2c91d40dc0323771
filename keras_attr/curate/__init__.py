"""Chooses which images to label, and searches by example. It needs no TensorFlow."""
