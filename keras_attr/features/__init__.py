"""Turns images into features, through a cache."""
