"""The local web servers. They need the `serve` extra."""
