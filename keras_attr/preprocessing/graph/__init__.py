"""What `files.decode` does with Pillow, in stock TensorFlow ops that version 2.20 has."""
