"""One answer for each of several label columns."""
