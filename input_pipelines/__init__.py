"""Turns files into tf.data, and knows no model. The API is `train` and `keras_attr`."""
