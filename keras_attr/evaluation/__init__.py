"""Folds, intervals, the promise and the gate, which are the same for every kind of model."""
