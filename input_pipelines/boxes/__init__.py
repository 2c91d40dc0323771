"""Reads the boxes, outlines and points that were drawn on photographs."""
