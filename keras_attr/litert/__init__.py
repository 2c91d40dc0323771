"""Makes and runs LiteRT models. Only `convert` needs TensorFlow."""
