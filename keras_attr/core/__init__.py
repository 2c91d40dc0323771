"""What every kind of model shares: the data set, the model, and the one way to fit it."""
