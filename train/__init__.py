"""Joins the data to the models. The commands and `train.api` are public; the rest is internal."""
