"""Classes that are described by their attributes, and need no photographs."""
