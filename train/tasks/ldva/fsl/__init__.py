"""Few-shot recognition."""
