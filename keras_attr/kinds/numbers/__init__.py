"""A number for each image, such as a weight, a count or a gauge's reading."""
