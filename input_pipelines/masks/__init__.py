"""Reads pictures of masks, and paints masks from outlines."""
