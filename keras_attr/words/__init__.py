"""Makes classes from names and descriptions, with SigLIP."""
