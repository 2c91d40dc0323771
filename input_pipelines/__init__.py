"""Bytes on disk to tf.data. Knows no model. Internal: `train` and `keras_attr` are the API."""
