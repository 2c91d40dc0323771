"""Teaches a smaller model, the student, what a larger one answers for a pile of images."""
