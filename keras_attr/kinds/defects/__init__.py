"""Defects of any kind, from good images alone."""
