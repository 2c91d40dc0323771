"""The parts that are fitted after the backbone. They are NumPy arrays, and touch no file."""
