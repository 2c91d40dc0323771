"""Looks after labels and images: what to label, what is wrong and what is a copy. No TensorFlow."""
