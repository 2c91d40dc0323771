"""Proposes boxes and masks while a person draws. It fits in closed form, so it answers at once."""
