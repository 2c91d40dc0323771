"""Write a SavedModel; load one, predict with it and teach it classes."""
