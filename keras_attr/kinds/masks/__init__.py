"""Outlines things: a class for each pixel."""
