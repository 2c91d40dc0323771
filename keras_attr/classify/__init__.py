"""Fits and calibrates classifiers on features, in NumPy."""
