"""Generalised zero-shot recognition."""
